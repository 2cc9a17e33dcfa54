"""`show --registers`: live registers beside nvdisasm's count, and the lines whose values spill."""

import re

import pytest

import sassprobe
from sassprobe.analysis.body import Body
from sassprobe.analysis.liveness import live_registers

COUNTED = re.compile(r"^\s*/\*([0-9a-f]{4})\*/.*// \|\s*(\d+)\s*\|", re.M)


@pytest.mark.slow
def test_the_counts_are_nvdisasms(cubin, tool):
    path = cubin("warp_forms.cu")
    sections = tool("nvdisasm", "-c", "-plr", "-lrm", "count", path).split("\n.text.")[1:]
    theirs = {text.partition(":")[0]: COUNTED.findall(text) for text in sections}
    pairs = [
        (counts[int(address, 16) // 16], int(count))
        for function in sassprobe.load(path).functions
        # Here nvdisasm counts a register before its first write, which has a guard.
        if function.symbol != "quiet__reserved_ranges"
        for counts in [live_registers(Body(function._function))]
        for address, count in theirs[function.symbol]
        if int(address, 16) // 16 in counts
    ]
    assert len(pairs) > 800
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


@pytest.mark.parametrize(("guard", "live"), [("@P0", 2), ("@P1", 3)])
def test_a_guarded_write_ends_a_life_only_for_reads_under_its_guard(body, guard, live):
    code = f"MOV R2, RZ; MOV R4, RZ; MOV R3, RZ; @P0 MOV R4, 0x1; {guard} STG.E [R2.64], R4; EXIT"
    assert live_registers(body(code))[2] == live


@pytest.mark.slow
def test_show_names_the_peak_and_the_lines_whose_values_spill(cli, nvcc, data):
    path = nvcc("source_forms.cubin", f"-cubin -lineinfo -arch=sm_90 {data}/source_forms.cu")
    arguments = "show", path, "--kernel", "spilling", "--registers"
    (function,) = cli(*arguments, "--format", "json").json["functions"]
    use, source = function["live_registers"], (data / "source_forms.cu").read_text().split("\n")
    spilling = [line["source"] for line in use["lines"] if line["spilled"]]
    texts = [source[int(line.rpartition(":")[2]) - 1] for line in spilling]
    assert ["v[j] = x[" in texts[0], "each = each * each" in texts[1], len(texts)] == [1, 1, 2]
    assert 56 < use["peak"]["live"] <= function["registers"] == 64
    assert use["peak"]["live"] == max(line["live"] or 0 for line in function["listing"])
    assert f"at most {use['peak']['live']} live registers" in cli(*arguments).out


def test_unknown_effects_give_no_figures(cli, write, listing):
    done = cli("show", write("a.sass", listing({"f": "ZZMMA R4, R6; EXIT"})), "--registers")
    assert "the live registers are not known" in done.out
