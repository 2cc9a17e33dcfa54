"""What each instruction reads and writes, and its control bits, against nvdisasm."""

import runpy

import pytest

import sassprobe
from sassprobe.analysis.body import Body
from sassprobe.isa.control import Control
from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.grammar import parse_rule
from sassprobe.sass.listing import parse_listing


@pytest.mark.parametrize(
    ("text", "writes", "reads"),
    [
        ("ATOMS.CAST.SPIN.64 R10, [R15], R8, R12", "R10 R11", "R15 R8 R9 R12 R13"),
        ("UBLKCP.S.G [UR8], [UR6], UR4", "", "UR4 UR6 UR7 UR8 UR9"),
        ("LDG.E.ENL2.256 R10, R8, [R2.64], 0x33", "R8 R9 R10 R11", "R2 R3"),
        ("UGETNEXTWORKID.BROADCAST [UR4], [UR5]", "", "UR4 UR5"),
        (
            "UTCOMMA gdesc[UR8], gdesc[UR10], tmem[UR12], tmem[UR14], idesc[UR15], tmem[UR6], UP1",
            "",
            "UP1 UR6 UR7 UR8 UR9 UR10 UR11 UR12 UR14 UR15",
        ),
        ("UTMACCTL.IV [UR20]", "", "UR20 UR21"),
        ("UTMALDG.2D.MULTICAST [UR16], [UR20], UR25", "", "UR16 UR17 UR18 UR19 UR20 UR21 UR25"),
        ("UTMASTG.3D [UR12], [UR10]", "", "UR10 UR11 UR12 UR13 UR14 UR15"),
    ],
)
def test_forms_that_pytorch_has(oracle, text, writes, reads):
    rows = [(text, set(writes.split()), set(reads.split()))]
    assert list(oracle["disagreements"](rows)) == []
    assert list(oracle["disagreements"]([(text, {"R99"}, rows[0][2])])) != []


@pytest.fixture(scope="module")
def oracle(root):
    return runpy.run_path(str(root / "benchmarks/effects.py"))


def test_unknown_effects_are_an_error(cli, write, listing):
    write("sassprobe.toml", 'opcodes = ["ZZMMA"]')
    code = "LDG.E R0, [R2]; ZZMMA R4, R6; FADD R0, R0, R0; EXIT"
    done = cli("check", write("a.sass", listing({"f": code})), "--rule", "expect LDG[feeds FADD]")
    assert (done.code, "which registers ZZMMA at 0x0010" in done.text) == (2, True)


def test_control_bits_are_unpacked():
    bits = 4 | 1 << 4 | 2 << 5 | 7 << 8 | 0b100001 << 11 | 0b101 << 17
    assert str(Control.of(bits, "FFMA")) == "stall 4 wait 0,5 write 2 reuse AC"


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_a_cubin_and_its_listings_have_the_same_control_bits(cubin, tool, arch):
    path = cubin("kernels.cu", arch)
    read = {each.symbol: each._function for each in sassprobe.load(path).functions}
    listings = tool("cuobjdump", "-sass", path), tool("nvdisasm", "-c", "-hex", path)
    for listed in (each for text in listings for each in parse_listing(text, "listing")):
        assert list(listed.code.controls()) == list(read[listed.symbol].code.controls())


def test_reuse_flags_are_those_that_nvdisasm_prints(cubin, tool):
    path = cubin("cases/operand-reuse-lost/good.cu", "sm_80")
    (function,) = sassprobe.load(path).functions
    printed = [line for line in tool("nvdisasm", "-c", path).splitlines() if ".reuse" in line]
    assert len(printed) > 8
    assert evaluate(parse_rule("expect *[reused]"), Body(function._function)).found == len(printed)


def test_a_listing_without_hex_has_no_stall_counts(cli, write, listing):
    done = cli("check", write("a.sass", listing({"f": "EXIT"})), "--rule", "forbid *[stall > 4]")
    assert (done.code, "no control bits" in done.text) == (2, True)
