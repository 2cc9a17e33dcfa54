"""`lint wrong` and `lint slow`, stubs as hints, and the warnings that a run prints once."""

import pytest

KERNELS = """\
    __global__ void lost(float* x) {}
    __global__ void widened(float* x) { x[threadIdx.x] *= 0.1; }
    __global__ void stub(float* x) { __trap(); }
    __global__ void plain(float* x) { x[threadIdx.x] = 1; }
    """
GATE = '[[gate]]\ntargets = ["k.cubin"]\n'


@pytest.fixture
def kernels(made_once, nvcc, copy):
    source = made_once("k.cu", KERNELS, lambda path: path.write_text(KERNELS))
    return copy(nvcc("k.cubin", f"-cubin -arch=sm_90 {source}"), "k.cubin")


def failing(done):
    return {result["kernel"] for result in done.results(status="fail")}


@pytest.mark.parametrize(
    ("part", "found"),
    [("wrong", {"lost"}), ("slow", {"widened"}), ("empty-kernel", {"lost", "stub"})],
)
def test_a_part_of_lint_as_a_rule_and_as_a_command(cli, check, kernels, part, found):
    assert failing(check(kernels, f"lint {part}")) == found
    assert failing(cli("lint", part, kernels, "--format", "json")) == found


def test_an_empty_instance_of_a_template_fails_only_where_it_is_named(cli, write):
    source = write(
        "t.cu",
        """\
        template <int N> __global__ void fill(float* x) { if (N) x[threadIdx.x] = N; }
        template __global__ void fill<0>(float*);
        template __global__ void fill<1>(float*);
        """,
    )
    unnamed = cli("lint", source, "--arch", "sm_90")
    assert (unnamed.code, "one instance of a template" in unnamed.out) == (0, True)
    named = cli("lint", source, "--arch", "sm_90", "--kernel", "fill", "--format", "json")
    assert failing(named) == {"fill<0>"}


def test_a_group_passes_by_its_name_and_runs_each_check_once(cli, check, kernels):
    assert "lint wrong  1 function" in cli("lint", "wrong", kernels, "--kernel", "widened").out
    both, whole = check(kernels, "lint wrong", "lint"), check(kernels, "lint")
    assert len(both.results()) == len(whole.results())


def test_a_file_with_a_groups_name_is_a_target(cli, copy, kernels):
    copy(kernels, "slow/k.cubin")
    assert failing(cli("lint", "slow", "--format", "json")) == {"lost", "widened"}


@pytest.mark.parametrize(
    ("word", "said"),
    [("uncoalsced", "did you mean uncoalesced?"), ("-use_fast_math", "go last, after `--`")],
)
def test_a_slip_is_named(cli, kernels, word, said):
    done = cli("lint", word, kernels)
    assert (done.code, said in done.err, done.out) == (2, True, "")


def test_a_draft_that_names_a_stub_passes(cli, write, kernels):
    write("sassprobe.toml", cli("init", kernels, "-o", "-").out)
    assert cli("check").code == 0


def test_a_waiver_of_a_group(cli, write, kernels):
    write("sassprobe.toml", '[[waiver]]\nrule = "lint slow"\nwhy = "known"')
    assert failing(cli("lint", kernels, "--format", "json")) == {"lost"}


@pytest.mark.parametrize(
    ("keys", "code", "label"),
    [("", 0, "HINT"), ('kernels = ["*"]', 0, "HINT"), ('kernels = ["stub"]', 1, "WRONG")],
)
def test_a_stub_is_a_hint_unless_a_gate_names_it(cli, write, kernels, keys, code, label):
    write("sassprobe.toml", f'{GATE}rules = ["lint wrong"]\nexclude = ["lost"]\n{keys}')
    done = cli("check")
    assert (done.code, f"{label} k.cubin  stub" in done.out) == (code, True)


def test_one_warning_covers_all_assumed_blocks(cli, copy, kernels):
    (warning,) = cli("lint", kernels, copy(kernels, "b.cubin"), "--format", "json").json["warnings"]
    assert warning.startswith("2 files: assumed a block of 128 threads for 4 functions")
