"""The fast path against full disassembly, function by function."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sassprobe.analysis.body import Body
from sassprobe.binary import scan as scanning
from sassprobe.binary.code import OpenCubin
from sassprobe.binary.containers import Image
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.decoding import Decoded
from sassprobe.binary.scan import Demand, scan
from sassprobe.isa.opcodes import OpcodeSet

RULES = [
    "forbid F2I",
    "forbid @fp64 in loop",
    "forbid MUFU outside loop",
    "forbid STG before LDG",
    "forbid LDG between MUFU and EXIT",
    "every LDG is LDG.128",
    "forbid CALL(*div*)",
    "forbid IMAD.WIDE(*, *, 0x4)",
    "limit instructions <= 100",
    "limit spills <= 0",
    "expect @move <= 0.5 per @fp32 in main loop",
    "forbid @local in loop with @load",
    "forbid STG after LDG until BAR",
    "forbid LDG.!CONSTANT[lead < 8, not predicated]",
    "forbid IMAD(..., UR*)[stall > 2]|FFMA[reused]",
    "forbid @convert[fed by @load]|MUFU[feeds FMUL]",
    "forbid STG[divergent]",
    "limit chain <= 20",
]
LANE_RULES = ["forbid LDS*[conflicts > 1]", "forbid STG[sectors > 4]"]


def as_if_large(patch, sampled=True):
    patch.setattr(scanning, "TINY_WAVE_WORDS", 0)
    if sampled:
        patch.setattr(scanning, "FEW_WORDS", 0)


@pytest.fixture(params=["tiny", "whole", "sampled"])
def either_way(request, monkeypatch):
    """How words are chosen for decoding depends on how many there are."""
    if request.param != "tiny":
        as_if_large(monkeypatch, sampled=request.param == "sampled")


def test_one_mnemonic_in_several_forms_is_counted_whole():
    """The fast path tells a product of RZ from others, which matters only for some opcodes."""
    texts = [
        "IMAD.X R0, RZ, RZ, R1, P0",
        "IMAD.X R0, R2, R3, R1, P0",
        "HFMA2 R0, -RZ, RZ, 0, 0",
        "HFMA2 R0, R1, R2, R3",
    ]
    decoded = Decoded(["\n".join(texts)], b"")
    first, second, move, product = decoded.numbers
    assert (first == second, move == product) == (True, False)


@pytest.mark.slow
def test_rules_agree(check, fatbin, nvcc, copy, either_way):
    copy(fatbin, "all/kernels.fatbin")
    copy(nvcc("relocatable.o", "-dc kernels.cu -gencode arch=compute_90,code=sm_90"), "all/r.o")
    fast, exact = (check("all", *RULES, options=options).results() for options in ("", "--exact"))
    assert fast == exact
    assert {result["status"] for result in fast} == {"pass", "fail"}
    assert (
        check("all", *LANE_RULES).results()
        == check("all", *LANE_RULES, options="--exact").results()
    )


def test_baselines_agree(cli, cubin, copy, tmp_path, either_way):
    copy(cubin("kernels.cu"), "all/kernels.cubin")
    copy(cubin("evolving.cu", "sm_90a", "-DPIPELINES"), "all/pipelines.cubin")
    copy(cubin("evolving.cu", "sm_90", "-DSPILLS"), "all/spills.cubin")
    cli("baseline", "all", "-o", "fast.json")
    cli("baseline", "all", "-o", "exact.json", "--exact")
    fast = (tmp_path / "fast.json").read_text()
    assert fast == (tmp_path / "exact.json").read_text()
    assert all(f'"{fact}": ' in fast for fact in ("calls", "flight", "waits", "spills"))


@pytest.mark.slow
def test_a_real_library_agrees(check, curand, monkeypatch):
    as_if_large(monkeypatch)
    fast, exact = (
        check(curand, *RULES[:-4], LANE_RULES[0], options=f"--arch sm_90 {options}").results()
        for options in ("", "--exact")
    )
    assert len(fast) > 20 * len(RULES)
    assert fast == exact


@pytest.mark.slow
def test_a_real_library_from_init_to_show(cli, curand, tool):
    arch = ("--arch", "sm_100")
    assert cli("init", curand, *arch).code == 0
    assert cli("baseline", "-o", "b.json").code == 0
    assert cli("check", "--baseline", "b.json").code == 0
    shown = cli("show", curand, "--format", "json").json["functions"]
    expected = []
    for part in tool("cuobjdump", "-sass", "-arch", "sm_100", curand).split("Function : ")[1:]:
        opcodes = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(\w+)", part)
        while opcodes.pop() == "NOP":  # which also takes the closing branch
            pass
        expected.append((part.split()[0], sorted(Counter(opcodes).items())))
    assert len(expected) > 20
    assert sorted((f["symbol"], sorted(f["opcodes"].items())) for f in shown) == sorted(expected)


@pytest.mark.slow
@settings(max_examples=4)
@given(st.randoms(use_true_random=False))
def test_a_planted_instruction_is_always_found(toolkit, cubin, random):
    """One F2I is written over some instruction of each function."""
    data = bytearray(cubin("kernels.cu").read_bytes())

    def conversions():
        with pytest.MonkeyPatch.context() as patch:
            as_if_large(patch)
            [[scanned]] = scan([Image.of_cubin(bytes(data))], toolkit, Demand(OpcodeSet(["F2I"])))
        return [[i.address for i in f.code.select(OpcodeSet(["F2I"]))] for f in scanned.functions]

    entries, expected = Cubin(bytes(data)).functions(), conversions()
    start = next(e.offset + own[0] for e, own in zip(entries, expected, strict=True) if own)
    word = data[start : start + 16]
    for entry, own in zip(entries, expected, strict=True):
        address = random.randrange(0, entry.size, 16)
        word[2] = random.randrange(8)  # its destination register
        data[entry.offset + address : entry.offset + address + 16] = word
        own[:] = sorted({*own, address})
    assert conversions() == expected


def test_resource_rules_need_no_disassembler(check, fatbin):
    done = check(fatbin, "limit registers <= 255", "limit shared <= 0", "limit spills <= 0")
    assert [r["kernel"] for r in done.results(status="fail")] == ["staged"] * 2
    assert done.json["tools"] == {}


@pytest.mark.parametrize("flags", [(), ("-G",)])
@pytest.mark.parametrize("decoded", ["*", "F2I"])
def test_mnemonics_are_those_of_the_listing(toolkit, cubin, either_way, decoded, flags):
    image = Image.of_cubin(cubin("kernels.cu", "sm_90", *flags).read_bytes())
    ((scanned,),) = scan([image], toolkit, Demand(OpcodeSet([decoded])))
    assert len(scanned.functions) > 1
    for function in scanned.functions:
        code = Body(function).with_callees.code
        assert dict(code.mnemonics()) == {i.address: i.mnemonic for i in code.listing()}


@pytest.mark.slow
def test_a_later_copy_of_a_linked_helper_is_disassembled_alone(nvcc, write, toolkit):
    """Each source brings its own 64-bit division, and nvdisasm renames all but the first."""
    sources = [write(f"{n}.cu", f"__global__ void {n}(long* x) {{ x[0] /= x[1]; }}") for n in "ab"]
    linked = nvcc("ab.cubin", f"-arch=sm_90 -rdc=true -dlink -cubin {sources[0]} {sources[1]}")
    image, cubin = Image.of_cubin(linked.read_bytes()), Cubin(linked.read_bytes())
    first, second = cubin.functions(lambda symbol: "div_s64" in symbol)
    alone = OpenCubin(image, cubin.arch, [second], toolkit).listing_of(second)
    assert alone.size() == OpenCubin(image, cubin.arch, [first], toolkit).listing_of(first).size()
