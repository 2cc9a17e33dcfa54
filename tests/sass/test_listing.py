import re

import pytest

from sassprobe.errors import InputError
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.listing import parse_listing


def essentials(function):
    """Only nvdisasm names a callee, or knows the targets of a BRX."""
    return [
        (i.address, i.predicate, i.mnemonic, i.operands[: -1 if i.callees else None])
        + (() if i.opcode == "BRX" else i.targets)
        for i in function.code.listing()
    ]


def by_symbol(text):
    return {function.symbol: function for function in parse_listing(text, "listing")}


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"])
def test_both_tools_give_one_model(arch, cubin, tool):
    path = cubin("kernels.cu", arch)
    ours, theirs = by_symbol(tool("nvdisasm", path)), by_symbol(tool("cuobjdump", "-sass", path))
    assert len(ours) == 7
    assert ours.keys() == theirs.keys()
    for symbol, function in ours.items():
        assert str(function.arch) == str(theirs[symbol].arch) == arch
        assert essentials(function) == essentials(theirs[symbol])
        assert {i.opcode for i in function.code.listing()} <= known_opcodes()


def test_source_lines_and_padding(cubin, tool, data):
    listing = by_symbol(tool("nvdisasm", "-gi", cubin("kernels.cu")))["copy4"].code.listing()
    (load,) = (i for i in listing if i.opcode == "LDG")
    assert "copy4" in (data / "kernels.cu").read_text().split("\n")[load.source.line - 1]
    assert listing[-1].opcode == "EXIT"


@pytest.mark.parametrize(
    ("text", "predicate", "mnemonic", "operands"),
    [
        ("@!UP1 F2I.NTZ R4, -R2.reuse", "!UP1", "F2I.NTZ", ("R4", "-R2")),
        (
            "FSETP.NEU.AND P0, PT, |R2|, +INF , PT",
            None,
            "FSETP.NEU.AND",
            ("P0", "PT", "|R2|", "+INF", "PT"),
        ),
        ("MOV R1, c[0x0] [0x160]", None, "MOV", ("R1", "c[0x0][0x160]")),
        ("LDC R1, c[0x0][0x37c] &wr=0x0 ?trans1", None, "LDC", ("R1", "c[0x0][0x37c]")),
        ("HGMMA.64x256x16.F32 R24, gdesc[UR4]", None, "HGMMA.64x256x16.F32", ("R24", "gdesc[UR4]")),
        ("DEPBAR.LE SB0, 0x0, {2,1}", None, "DEPBAR.LE", ("SB0", "0x0", "{2,1}")),
    ],
)
def test_awkward_instructions(text, predicate, mnemonic, operands):
    found = parse_text(text)
    assert (found[0], str(found[1]), found[2]) == (predicate, mnemonic, operands)


def test_addresses_past_four_digits(function):
    assert function(["FADD R0, R0, R0"] * 5000 + ["EXIT"]).code.listing()[-1].address == 0x13880


@pytest.fixture(params=["nvdisasm", "cuobjdump"])
def text(request, cubin, tool):
    return tool(request.param, *["-sass"] * (request.param == "cuobjdump"), cubin("kernels.cu"))


def test_lost_indentation_changes_nothing(text):
    pasted = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    assert [essentials(f) for f in by_symbol(pasted).values()] == [
        essentials(f) for f in by_symbol(text).values()
    ]


def test_a_line_that_does_not_parse_is_an_error(text):
    line = text[: text.index("F2I.NTZ")].count("\n") + 1
    with pytest.raises(InputError, match=f"listing:{line}: cannot read"):
        by_symbol(text.replace("F2I.NTZ", "f2i?"))


def test_a_missing_line_is_an_error(text):
    with pytest.raises(InputError, match="is missing"):
        by_symbol(re.sub(r".*F2I\.NTZ.*\n", "", text))


@pytest.mark.slow
def test_no_cut_within_a_function_goes_unnoticed(text):
    whole = {symbol: essentials(function) for symbol, function in by_symbol(text).items()}
    refusals = 0
    for cut in re.finditer(r"/\*[0-9a-f]{4}\*/", text):
        try:
            kept = by_symbol(text[: cut.start()])
        except InputError:
            refusals += 1
        else:
            assert all(essentials(function) == whole[symbol] for symbol, function in kept.items())
    assert refusals > 200
