"""`diff` sees all that a kernel's behaviour depends on, and nothing else."""

import re

import pytest

from sassprobe.binary.cubin import Cubin


@pytest.fixture
def builds(cubin):
    return lambda *how: (cubin("behaviour.cu", *how), cubin("behaviour.cu", *how, "-DNEW"))


@pytest.mark.parametrize(
    "how",
    [
        ("sm_90",),
        ("sm_90", "-rdc=true"),
        pytest.param(("sm_80",), marks=pytest.mark.slow),
        pytest.param(("sm_120",), marks=pytest.mark.slow),
    ],
    ids="".join,
)
@pytest.mark.slow
def test_exactly_the_kernels_that_behave_differently_have_changed(cli, builds, how):
    old, new = builds(*how)
    kernels = Cubin(old.read_bytes()).kernels()
    changes = cli("diff", old, new, "--format", "json").json["changes"]
    changed = {change["kernel"] for change in changes} & kernels
    assert changed ^ {kernel for kernel in kernels if kernel.startswith("changed_")} == set()


def test_what_changed_is_named(cli, builds):
    done = cli("diff", *builds("sm_90"), "--format", "json")
    changes = {change["kernel"]: change for change in done.json["changes"]}
    for kernel, said in {
        "changed_constant": "the initial value of coef changed",
        "changed_through_pointers": "the initial value of lut changed",
        "changed_cluster": "cluster 2,1,1 -> 1,2,1",
        "changed_parameter": "bytes of parameters (4 at 0, 8 at 8) -> (8 at 0, 8 at 8)",
    }.items():
        assert (changes[kernel]["state"], changes[kernel]["context"]) == ("changed", [said])
    assert changes["changed_string"]["context"] == [
        "it no longer uses 'yes'",
        "it now uses 'no!'",
    ]
    (row,) = (row for row in changes["changed_nan"]["instructions"] if not row["rewired"])
    assert "0x7fc00000" in row["old"]["text"] and "0x7fffffff" in row["new"]["text"]
    assert "__syncwarp 1 -> 0" in changes["changed_syncwarp"]["worse"]["barrier"]
    # An index could leave its array, and that is not known.
    reasons = {skip["kernel"]: skip["reason"] for skip in done.json["skipped"]}
    assert "coef" in reasons["same_indexed"] and "same_moved_constant" not in reasons


def test_a_caller_changes_with_a_callee_that_was_not_selected(cli, builds):
    done = cli("diff", *builds("sm_90", "-rdc=true"), "--kernel", "changed_callee", "--strict")
    assert (done.code, "it calls helper(float), which changed" in done.out) == (1, True)


def test_a_listing_has_no_data_and_diff_says_so(cli, builds, tool, write):
    old, _ = builds("sm_90")
    listing = write("old.sass", tool("cuobjdump", "-sass", old))
    for form in ("text", "markdown", "html"):
        options = "--kernel", "changed_constant", "--strict", "--format", form
        done = cli("diff", listing, old, *options)
        assert done.code == 0
        assert re.search("SKIP changed.{1,2}constant.*a listing does not hold", done.out)


def test_the_path_in_an_assertion_is_no_change(cli, write):
    source = '#include <cassert>\nextern "C" __global__ void k(int n) { assert(n); }'
    old, new = write("before.cu", source), write("moved/after.cu", source)
    assert cli("diff", old, new, "--arch", "sm_90", "--strict").code == 0


@pytest.mark.slow
def test_a_probe_is_compared_with_its_data(cli, write):
    def probe(name, value):
        table = f"__constant__ int table[2] = {{1, {value}}};"
        return write(
            name, f"{table}\n// sass: expect EXIT\n__device__ int f(int i) {{ return table[i]; }}"
        )

    done = cli("diff", probe("old.cu", 2), probe("new.cu", 3), "--arch", "sm_90", "--strict")
    assert (done.code, "CHANGED f " in done.out, "table changed" in done.out) == (1, True, True)
