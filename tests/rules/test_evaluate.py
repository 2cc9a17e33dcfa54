import pytest

from sassprobe.errors import InputError
from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.evidence import evidence_for
from sassprobe.rules.grammar import parse_rule

MIXED = """F2IP.S8.F32.NTZ R0, R1, R2, RZ; @P0 F2I.NTZ R4, -R2; LDG.E.128.CONSTANT R4, [R2.64];
    LDG.E R8, [R2.64]; ATOMG.E.ADD.STRONG.SYS PT, R0, [R2], R3; STL [R1], R0;
    DEPBAR.LE SB0, 0x0; HFMA2.MMA R3, -RZ, RZ, 0, 0; F2F.F32.F64 R0, R2; EXIT"""
LOOP = "LDG.E R0, [R2]; FADD R0, R0, R0; @P0 BRA 0x10; STG.E [R2], R0; EXIT"
# Each arm has a load, and only one waits for it.
FORKED = "@P0 BRA 0x40; BAR.SYNC 0x0; LDS R0, [R1]; BRA 0x50; LDS R2, [R1]; STS [R1], R0; EXIT"
TWO_CALLS = """MOV R4, 0x20; CALL.REL.NOINC 0x50; MOV R4, 0x40; CALL.REL.NOINC 0x50; EXIT;
    MUFU.RCP R0, R0; RET.REL.NODEC R4 0x0"""
CALL_IN_LOOP = """MOV R4, 0x20; CALL.REL.NOINC 0x40; @P0 BRA 0x0; EXIT;
    MUFU.RCP R0, R0; RET.REL.NODEC R4 0x0"""


@pytest.mark.parametrize(
    ("code", "rule", "holds", "found"),
    [
        (MIXED, "expect F2I == 1", True, 1),
        (MIXED, "forbid F2I", False, 1),
        (MIXED, "forbid I2F", True, 0),
        (MIXED, "expect f2ip.s8.f32", True, 1),
        (MIXED, "expect F2IP.F32.S8", False, 0),
        (MIXED, "expect F2IP.S", False, 0),
        (MIXED, "expect LDG.128", True, 1),
        (MIXED, "expect LDG.12", False, 0),
        (MIXED, "expect ATOM*.SYS", True, 1),
        (MIXED, "expect ATOM.SYS", False, 0),
        (MIXED, "expect LDL|STL|@local == 1", True, 1),
        (MIXED, "forbid @fp64", False, 1),
        (MIXED, "expect @fp16", False, 0),
        (MIXED, "expect DEPBAR.LE(SB0, 0)", True, 1),
        (MIXED, "expect DEPBAR.LE(SB*)", True, 1),
        (MIXED, "expect DEPBAR.LE(SB0, 0x1)", False, 0),
        (MIXED, "every LDG is LDG.E", True, 0),
        (MIXED, "every LDG is LDG.128", False, 1),
        (MIXED, "every LDG is LDG(R4)", False, 1),
        (MIXED, "every LDS is LDS.128", False, 0),
        (MIXED, "limit instructions == 10", True, 10),
        (MIXED, "limit instructions < 10", False, 10),
        (MIXED, "expect LDG != 2", False, 2),
        (MIXED, "forbid NOP|BRA", True, 0),
        (MIXED, "forbid F2I in loop", True, 0),
        (MIXED, "expect F2I in loop", False, 0),
        (LOOP, "expect FADD in loop", True, 1),
        (LOOP, "forbid LDG|STG in loop", True, 0),
        (LOOP, "forbid LDG|STG outside loop", False, 2),
        (LOOP, "every FADD|LDG is FADD in loop", True, 0),
        (LOOP, "forbid STG before LDG", True, 0),
        (LOOP, "forbid STG after LDG", False, 1),
        (LOOP, "expect FADD between LDG and STG", True, 1),
        (LOOP, "forbid FADD between STG and LDG", True, 0),
        (LOOP, "forbid MUFU before BAR", False, 0),
        (LOOP, "forbid MUFU between LDG and BAR", False, 0),
        (FORKED, "forbid LDS before BAR", False, 1),
        (FORKED, "expect LDS == 1 after BAR", True, 1),
        (FORKED, "expect LDS == 1 between BAR and STS", True, 1),
        ("@P0 BAR.SYNC 0x0; LDS R0, [R1]; EXIT", "forbid LDS before BAR", False, 1),
        ("@P0 EXIT; LDS R0, [R1]; BAR.SYNC 0x0; EXIT", "forbid LDS before BAR", False, 1),
        (TWO_CALLS, "forbid MUFU in loop", True, 0),
        (CALL_IN_LOOP, "forbid MUFU in loop", False, 1),
    ],
)
def test_verdicts(body, code, rule, holds, found):
    assert evaluate(parse_rule(rule), body(code))[:2] == (holds, found)


@pytest.mark.parametrize(
    ("code", "rule", "complaint"),
    [
        (MIXED, "limit registers <= 255", "does not give its registers"),
        (MIXED, "limit spills <= 0", "mark which accesses are spills"),
        ("BRX R4 -0x10; FADD R0, R0, R0; EXIT", "forbid FADD in loop", "targets of BRX"),
        (TWO_CALLS, "forbid CALL(*div*)", "does not name callees"),
    ],
)
def test_what_a_listing_cannot_answer_is_an_error(body, code, rule, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate(parse_rule(rule), body(code))


def test_a_pass_that_means_little_carries_a_caution(body):
    assert "just move a value" in evaluate(parse_rule("expect HFMA2"), body(MIXED)).caution
    assert "is called REDG" in evaluate(parse_rule("forbid RED"), body(MIXED)).caution
    assert not evaluate(parse_rule("forbid RED"), body(MIXED, "sm_86")).caution


@pytest.mark.parametrize(
    ("code", "rule", "remark"),
    [
        (
            "I2IP.S8.S32.SAT R0, R1, R2, RZ; EXIT",
            "expect F2IP.S8.F32",
            "; nearest: I2IP.S8.S32.SAT (1)",
        ),
        (LOOP, "expect LDG.128", "; nearest: LDG.E (1)"),
        (LOOP, "expect LDG in loop", "; 1 outside that scope"),
        (LOOP, "forbid FADD", ", in a loop"),
    ],
)
def test_evidence(body, code, rule, remark):
    assert evidence_for(parse_rule(rule), body(code)).remark == remark


@pytest.mark.parametrize(
    ("rule", "code", "said"),
    [
        ("forbid LDG.CONSTANT.128", 2, "another order"),
        ("forbid LDG.E.32", 2, "a default is never printed"),
        ("forbid LDG.CONSTNAT", 2, "did you mean CONSTANT"),
        ("forbid LDG.64.CONSTANT", 0, "1 passed"),
    ],
)
def test_a_ban_that_misses_what_it_seems_to_name(cli, write, listing, rule, code, said):
    path = write("a.sass", listing({"f": "LDG.E.128.CONSTANT R4, [R2]; EXIT"}))
    done = cli("check", path, "--rule", rule)
    assert (done.code, said in done.text) == (code, True)


@pytest.mark.parametrize("condition", ["on sm_900", "cuda 130"])
def test_a_condition_that_nothing_can_meet(condition):
    with pytest.raises(InputError, match="is not a"):
        parse_rule(f"forbid F2I {condition}")
