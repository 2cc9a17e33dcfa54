"""A LAUNCH, and a block that is tied to a template argument."""

import re
import shlex

import pytest

PROBLEMS = """\
import numpy as np

def _view(step):
    x = np.zeros(4096, np.float32)
    return {"arguments": (x, (x, np.int16(7), np.int16(step))), "grid": 1, "block": 64}

def dense():
    return _view(1)

def strided():
    return _view(32)

def both():
    return [_view(1), _view(32)]
"""


@pytest.fixture
def kernels(cubin):
    return cubin("lint_launches.cu", "sm_90")


def verdict(run):
    (result,) = run.results(rule="lint uncoalesced")
    return result["status"]


def spelled(numbers):
    return "--grid", "64", "--block", "128", "--args", f"f32[8192], f32[1<<30], {numbers}"


@pytest.mark.parametrize(
    ("kernel", "launch", "status"),
    [
        ("column", ("--block", "128"), "skipped"),
        ("column", spelled("1"), "pass"),
        ("column", spelled("4096"), "fail"),
        ("flattened", ("--block", "128"), "pass"),
        pytest.param("flattened", spelled("1000, 1024, 1"), "pass", marks=pytest.mark.slow),
        pytest.param("flattened", spelled("1000, 1, 1024"), "fail", marks=pytest.mark.slow),
    ],
)
def test_a_launch_gives_strides_their_values(cli, kernels, kernel, launch, status):
    assert verdict(cli("lint", kernels, "--kernel", kernel, *launch, "--format", "json")) == status


def test_a_plain_number_takes_its_parameters_type(cli, write):
    source = write(
        "k.cu", "__global__ void k(float* y, float* x, int n) { *y = x[threadIdx.x * n]; }"
    )
    options = "lint", source, "--arch", "sm_90"
    assert verdict(cli(*options, *spelled("1.0"), "--format", "json")) == "pass"
    misfit = cli(*options, *spelled("0.5"))
    assert (misfit.code, "argument 3: it is an integer" in misfit.out) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("dense", "pass"), ("both", "fail")])
def test_the_worst_launch_of_a_problem_function_stands(cli, kernels, tmp_path, name, status):
    (tmp_path / "p.py").write_text(PROBLEMS)
    launch = "--with", f"{tmp_path}/p.py:{name}"
    assert (
        verdict(cli("lint", kernels, "--kernel", "viewed", *launch, "--format", "json")) == status
    )


@pytest.mark.parametrize(
    ("launch", "statuses"),
    [
        (("--block", "128"), ["skipped", "skipped", "skipped"]),
        (spelled("1"), ["pass", "pass", "pass"]),
        (spelled("0"), ["found", "pass", "pass"]),
        (spelled("32"), ["pass", "pass", "found"]),
        (spelled("33"), ["pass", "found", "pass"]),
    ],
)
@pytest.mark.slow
def test_a_launch_settles_shared_strides(cli, kernels, launch, statuses):
    run = cli("lint", kernels, "--kernel", "staged", *launch, "--format", "json")
    checks = "shared-race", "shared-bounds", "bank-conflict"
    results = [run.results(rule=f"lint {check}")[0] for check in checks]
    assert ["found" if result["found"] else result["status"] for result in results] == statuses


def test_show_has_the_launch_s_figures(cli, kernels):
    assert (
        "sectors 8" in cli("show", kernels, "--kernel", "column", "--annotate", *spelled("2")).out
    )


@pytest.mark.parametrize("command", ["lint", "show"])
def test_a_launch_that_does_not_fit_is_an_error(cli, kernels, command):
    run = cli(command, kernels, "--kernel", "flattened", *spelled("1"))
    assert run.code == 2
    assert "flattened takes 5 arguments, not 3" in run.text


def gate(cli, folder, kernels, glob, key):
    config = folder / "sassprobe.toml"
    rule = "forbid @global[sectors > 4]"
    config.write_text(
        f'[[gate]]\ntargets = "{kernels}"\nkernels = "{glob}"\nrules = "{rule}"\n{key}'
    )
    return cli("check", "--config", config, "--format", "json")


@pytest.mark.parametrize(("pitch", "status"), [(1, 0), (2, 1)])
def test_a_gate_s_launch(cli, kernels, tmp_path, pitch, status):
    key = f"launch = \"--grid 1 --block 32 --args 'f32[32], f32[64], {pitch}'\""
    assert gate(cli, tmp_path, kernels, "column", key).code == status


@pytest.mark.parametrize(("block", "status"), [("32,2", 0), ("1,64", 1)])
def test_lint_takes_the_block_of_a_kernel_s_gate(cli, kernels, write, block, status):
    keys = f'targets = "{kernels}"\nkernels = "tile<*1, 64>"\nrules = "forbid F2I"'
    write("sassprobe.toml", f'[[gate]]\n{keys}\nblock = "{block}"')
    done = cli("lint", "--kernel", "tile<*1, 64>")
    assert (done.code, "assumed" in done.out) == (status, False)


@pytest.mark.parametrize(
    ("kernel", "launch"),
    [("column", spelled("i32(4096)")), ("viewed", ("--with", "problems.py:strided"))],
)
def test_the_show_command_of_a_finding_has_its_launch(cli, nvcc, write, kernel, launch):
    write("problems.py", PROBLEMS)
    kernels = nvcc("no_lines.cubin", "-cubin -arch=sm_90 lint_launches.cu")
    printed = cli("lint", kernels, "--kernel", kernel, *launch).out
    shown = cli(*shlex.split(re.search(r": sassprobe (show .*)", printed)[1]), "--annotate")
    assert (shown.code, "sectors 32" in shown.out) == (0, True)


def test_a_gate_ties_the_block_to_template_arguments(cli, kernels, tmp_path):
    results = gate(cli, tmp_path, kernels, "tile<*", 'block = "$2, $3 / $2"').results()
    found = {result["kernel"]: result["status"] for result in results}
    assert found == {"tile<float, 32, 256>": "pass", "tile<float, 1, 64>": "fail"}


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("$1", "no number as template argument 1"),
        ("$4", "no number as template argument 4"),
        ("$3 * 32", "no GPU runs a block of"),
        ("$N", "is not a block's shape"),
    ],
)
def test_a_tied_block_that_does_not_fit(cli, kernels, tmp_path, block, message):
    run = gate(cli, tmp_path, kernels, "tile<*", f'block = "{block}"')
    assert run.code == 2
    assert message in run.text
