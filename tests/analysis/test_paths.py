"""`limit cycles` takes the costliest ordinary path, and names the slow paths that it leaves out."""

import subprocess

import pytest

LAUNCH = "--block 256 --warps 16"


@pytest.fixture
def loops(cli, cubin):
    def main_loops(*flags, arch="sm_90"):
        done = cli("cycles", cubin("paths.cu", arch, *flags), *LAUNCH.split(), "--format", "json")
        return {f["kernel"]: f["loops"][0] for f in done.json["functions"] if f["loops"]}

    return main_loops


def left_out(loop):
    return [branch["left_out"] for branch in loop["branches"] if branch["left_out"]]


@pytest.mark.parametrize(
    ("arch", "flags"),
    [("sm_90", ()), pytest.param("sm_120", ("-rdc=true",), marks=pytest.mark.slow)],
)
def test_a_loop_costs_as_much_as_its_costly_side(loops, arch, flags):
    cycles = {kernel: loop["cycles"] for kernel, loop in loops(*flags, arch=arch).items()}
    pairs = [kernel for kernel in cycles if "__like__" in kernel]
    assert len(pairs) == 10
    ratios = {kernel: cycles[kernel] / cycles[kernel.split("__like__")[1]] for kernel in pairs}
    assert ratios == pytest.approx(dict.fromkeys(pairs, 1.1), abs=0.2)


def test_only_true_slow_paths_are_left_out(loops):
    found = loops()
    for kernel, words, most_instructions in (
        ("division", "div_rn_noftz_f32_slowpath", 16),
        ("double_division", "div_rn_f64_full", 24),
        ("exact_sine", "huge argument", 32),
        ("prints", "printf", 12),
    ):
        (reason,) = left_out(found[kernel])
        assert words in reason and found[kernel]["instructions"] <= most_instructions
        assert any(text.startswith(f"left out: {reason}") for text in found[kernel]["assumptions"])
    assert not left_out(found["no_slowpath__like__power"])


def test_an_inner_loop_that_leaves_from_its_middle_runs_whole(cli, cubin, loops):
    options = "--kernel", "leaves_from_the_middle", *LAUNCH.split(), "--format", "json"
    (function,) = cli("cycles", cubin("paths.cu"), *options).json["functions"]
    inner, outer = (loop["cycles"] for loop in function["loops"])
    assert min(inner, outer) >= 0.95 * loops()["sines_and_cosines"]["cycles"]


def test_the_rule_says_what_it_left_out(check, cubin):
    done = check(cubin("paths.cu"), "limit cycles <= 500", options=f"--kernel prints {LAUNCH}")
    (result,) = done.results(kernel="prints")
    assert (result["status"], result["cycles"]["left_out"]) == ("pass", ["a printf"])
    assert any("leave out a printf" in warning for warning in done.json["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("gathers_on_one_side", "bank conflicts"),
        ("sleeps_on_one_side", "NANOSLEEP"),
        ("calls_elsewhere", "not in this file"),
    ],
)
def test_a_side_whose_cost_is_not_known_does_not_pass(check, cubin, kernel, words):
    binary = cubin("paths.cu", "sm_120", "-rdc=true")
    done = check(binary, "limit cycles <= 1500", options=f"--kernel {kernel} {LAUNCH}")
    (result,) = done.results(kernel=kernel)
    assert result["status"] == "error" and words in result["message"]


def test_a_subroutine_with_no_name_may_be_either(check, cubin, toolkit, write):
    command = [
        toolkit.cuobjdump.path,
        "-sass",
        "-fun",
        "no_slowpath__like__power",
        cubin("paths.cu"),
    ]
    listing = write("a.sass", subprocess.run(command, capture_output=True, text=True).stdout)
    statuses = [
        check(listing, f"limit cycles <= {limit}", options=LAUNCH).json["results"][0]["status"]
        for limit in (10, 500, 5000)
    ]
    assert statuses == ["fail", "error", "pass"]
