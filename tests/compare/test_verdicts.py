"""What is worse and what is not, whatever the unrolling, for `diff` and for both baselines."""

import json

import pytest

from sassprobe.binary.cubin import Cubin
from sassprobe.compare.baseline_file import read_baseline, write_baseline
from sassprobe.compare.deep import deep_regressions, not_compared
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.isa.arch import Arch


@pytest.fixture
def builds(cubin):
    return lambda arch="sm_90": (cubin("verdicts.cu", arch), cubin("verdicts.cu", arch, "-DNEW"))


def misjudged(kernels, worse):
    """`worse` has the kinds of regression of each kernel that has any."""

    def is_right(kernel):
        verdict, kind, *_ = kernel.split("_")
        return kind in worse.get(kernel, ()) if verdict == "worse" else not worse.get(kernel)

    return {kernel: worse.get(kernel) for kernel in kernels if not is_right(kernel)}


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_diff(cli, builds, arch):
    old, new = builds(arch)
    report = cli("diff", old, new, "--format", "json").json
    changes = {change["kernel"]: change for change in report["changes"]}
    worse = {kernel: change["worse"] for kernel, change in changes.items()}
    assert misjudged(Cubin(old.read_bytes()).kernels(), worse) == {}
    for kernel in (kernel for kernel in changes if kernel.startswith("fine_skip")):
        assert changes[kernel]["skipped"] and changes[kernel]["slowdown"] is None, kernel
        assert "cycles" not in changes[kernel]["better"]
    assert not changes["fine_hoisted"]["skipped"]
    assert "by shuffles" in changes["fine_looped_tree_to_shuffles"]["trades"]["barrier"]


@pytest.mark.parametrize("depth", [[], ["--deep"]], ids=["plain", "deep"])
@pytest.mark.slow
def test_a_baseline(cli, check, builds, copy, depth):
    old, new = builds()
    assert cli("baseline", copy(old, "k.cubin"), "-o", "b.json", *depth).code == 0
    assert {r["status"] for r in check("k.cubin", options="--baseline b.json").results()} == {
        "pass"
    }
    done, worse = check(copy(new, "k.cubin"), options="--baseline b.json"), {}
    for result in done.results(status="fail"):
        worse.setdefault(result["kernel"], {})[result["rule"].split()[1]] = result["message"]
    kernels = Cubin(old.read_bytes()).kernels()
    assert misjudged({k for k in kernels if depth or "cycles" not in k}, worse) == {}
    skipped = {result["kernel"] for result in done.results(status="skipped")}
    assert skipped >= {k for k in kernels if k.startswith("fine_skip")} if depth else not skipped


def test_a_skip_neither_fails_the_gate_nor_reads_as_a_pass(cli, builds, copy):
    old, new = builds()
    only = "--kernel", "fine_skip_texture"
    cli("baseline", copy(old, "k.cubin"), "-o", "b.json", "--deep", *only)
    done = cli("check", copy(new, "k.cubin"), "--baseline", "b.json", *only)
    assert (done.code, "PASS" in done.out) == (0, False)
    assert "SKIP" in done.out and "cannot be predicted" in done.out


@pytest.fixture
def released(data, cubin, copy, tmp_path):
    """The second release's baseline of its ops.cu, for a cubin of that source."""
    document = json.loads((data / "released-2/sassprobe-baseline.json").read_text())
    document["targets"] = {"ops.cubin": document["targets"]["ops.cu"]}
    (tmp_path / "b.json").write_text(json.dumps(document))
    return lambda *flags: copy(cubin("released-2/ops.cu", "sm_90a", *flags), "ops.cubin")


def test_format_2_says_what_it_lacks_only_of_code_that_changed(check, released):
    def skips(target):
        done = check(target, options="--baseline b.json --kernel other --kernel work")
        assert done.code == 0
        return [result["message"] for result in done.results(status="skipped")]

    assert skips(released()) == []
    (message,) = skips(released("-DHARMLESS"))
    assert "format 2, without grid-dependency waits" in message


def test_entries_of_format_2_stay_so_in_a_newer_file(data, tmp_path):
    stored = read_baseline(data / "released-2/sassprobe-baseline.json")
    functions = next(iter(stored.values()))
    functions["new()"] = {Arch(90): [Profile(8, deep=True, checks=("a-newer-check",))]}
    write_baseline(stored, tmp_path / "b.json")
    assert read_baseline(tmp_path / "b.json") == stored
    ((entry,),) = functions["decay(float*, int)"].values()
    assert (entry.format, entry.deep, "shared-race" in entry.checks) == (2, True, True)


@pytest.mark.parametrize(
    ("old", "new", "fails", "skips"),
    [
        ({}, {"findings": {"division": 1}}, True, False),
        ({"checks": ("shared-race",)}, {"findings": {"division": 1}}, False, True),
        ({"undecided": ["division"]}, {"findings": {"division": 1}}, False, True),
        ({"undecided": ["shared-race"]}, {"findings": {"shared-race": 1}}, True, False),
        ({}, {"undecided": ["shared-race"]}, False, True),
        ({"undecided": ["shared-race"]}, {"undecided": ["shared-race"]}, False, False),
    ],
)
def test_what_lint_did_not_decide_is_a_skip(old, new, fails, skips):
    deep = {"deep": True, "checks": ("division", "shared-race")}
    sides = Profile(**deep | old), Profile(**deep | new), Tolerance()
    assert (any(deep_regressions(*sides)), any(not_compared(*sides))) == (fails, skips)
