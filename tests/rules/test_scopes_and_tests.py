"""The forms that rest on loops and data flow."""

import pytest

from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.grammar import parse_rule

HMMA = "HMMA.16816.F32 R8, R12, R16, R8"
# The K loop waits out of line, and a remainder loop follows it. Both are in a loop over tiles.
GEMM = f"""MOV R0, RZ;
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R2; @!P0 BRA 0xd0; {HMMA}; MOV R12, R13; {HMMA};
    @P1 BRA 0x10;
    {HMMA}; STL [R1], R0; @P2 BRA 0x70;
    STG.E [R2], R8; @P3 BRA 0x0; EXIT;
    SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R2; @!P0 BRA 0xd0; BRA 0x30"""
# The wait is longer than the work.
WAITING = """LDG.E.STRONG.GPU R0, [R2]; ISETP.NE.AND P0, PT, R0, RZ, PT; NOP; YIELD; @P0 BRA 0x0;
    FADD R4, R4, R4; @P1 BRA 0x50; EXIT"""
PREFETCHING = """FADD R6, R6, R4; LDG.E R4, [R2]; IADD3 R2, R2, 0x4, RZ; FMUL R6, R6, R6;
    @P0 BRA 0x0; MOV R8, R6; STG.E [R2], R8; EXIT"""
FENCED = "STS [R1], R0; @P0 FENCE.VIEW.ASYNC; UBLKCP.G.S [UR6], [UR4], UR5; EXIT"
OPERANDS = """IMAD R0, R1, UR4, R2; IMAD R0, R1, -0x4, R2; FMUL R0, R1, 0.5; LDS R0, [R1+0x10];
    LDG.E.CONSTANT R0, [R2]; LDG.E R0, [R2]; VIMNMX3 R0, R1, R2, R3, PT; EXIT"""


@pytest.mark.parametrize(
    ("code", "rule", "holds", "found"),
    [
        (GEMM, "expect HMMA == 2 in main loop", True, 2),
        (GEMM, "expect HMMA == 2 in loop with HMMA", False, 1),
        (GEMM, "expect SYNCS == 2 in main loop", True, 2),
        (GEMM, "expect HMMA == 2 in loop with SYNCS", True, 2),
        (GEMM, "forbid STL|STG in main loop", True, 0),
        (GEMM, "forbid STL in loop with @tensor", False, 1),
        (GEMM, "forbid STL in loop with LDG", False, 0),
        (GEMM, "expect @move <= 0.5 per HMMA in main loop", True, 0.5),
        (GEMM, "expect @move < 0.5 per HMMA in main loop", False, 0.5),
        (GEMM, "expect @move <= 1 per IMMA in main loop", False, 0),
        (GEMM, "limit instructions <= 8 in main loop", False, 9),
        (GEMM, "expect HMMA == 1 in loop after STG until MOV", False, 0),
        (WAITING, "expect FADD in main loop", True, 1),
        (OPERANDS, "forbid STL in main loop", False, 0),
        (PREFETCHING, "expect LDG[lead == 3]", True, 1),
        (PREFETCHING, "forbid LDG[lead < 4] in main loop", False, 1),
        (PREFETCHING, "expect FADD[fed by LDG]", True, 1),
        (PREFETCHING, "expect FMUL[feeds STG]", True, 1),
        (PREFETCHING, "expect FADD[feeds STG]", False, 0),
        (PREFETCHING, "expect FADD[feeds FMUL[feeds STG], not predicated]", True, 1),
        (PREFETCHING, "limit chain <= 3", False, 4),
        (PREFETCHING, "limit chain <= 2 in main loop", True, 2),
        (FENCED, "forbid UBLKCP after STS until FENCE", False, 1),
        (FENCED.replace("@P0", ""), "forbid UBLKCP after STS until FENCE", True, 0),
        (FENCED, "forbid UBLKCP after STS until BAR", False, 1),
        (FENCED, "expect FENCE[predicated]|STS[predicated] == 1", True, 1),
        (OPERANDS, "expect IMAD(..., UR*, ...) == 1", True, 1),
        (OPERANDS, "expect IMAD(*, *, -4) == 1", True, 1),
        (OPERANDS, "expect FMUL(..., 5e-1)", True, 1),
        (OPERANDS, "expect LDS(*, [R1+16])", True, 1),
        (OPERANDS, "forbid LDG.!CONSTANT", False, 1),
        (OPERANDS, "expect VIMNMX3.!*", True, 1),
        (OPERANDS, "expect LDG.!*", False, 0),
    ],
)
def test_verdicts(body, code, rule, holds, found):
    assert evaluate(parse_rule(rule), body(code))[:2] == (holds, found)


def test_show_names_and_nests_the_loops(cli, write, listing):
    path = write("a.sass", listing({"f": GEMM}))
    (function,) = cli("show", path, "--format", "json").json["functions"]
    assert [(loop["name"], loop["kind"], loop["main"]) for loop in function["loops"]] == [
        ("1", "loop", False),
        ("1.1", "loop", True),
        ("1.1.1", "wait", False),
        ("1.2", "loop", False),
    ]
    assert "loop 1.1 (main loop) at 0x0010: 9 instructions" in cli("show", path).out


def test_a_failure_names_its_loop_by_source_line(cli, data):
    path = data / "cases/mma-operand-copies/bad.cu"
    lines = [n for n, line in enumerate(path.read_text().splitlines(), 1) if "for (" in line]
    done = cli("check", path, "--arch", "sm_80", "--rule", "forbid @move in main loop")
    assert any(f"bad.cu:{line}" in done.out.partition("the main loop")[2][:200] for line in lines)
