"""A kernel that no SM can start fails lint, and has no cycles."""

import pytest

BLOCK = "--kernel bound_the_block_before --block"


@pytest.fixture
def kernels(cubin, root):
    return cubin(root / "probes/cures/cannot_launch.cu")


@pytest.mark.parametrize(("threads", "code"), [(1024, 1), (512, 0)])
def test_registers_are_held_to_the_block(check, kernels, threads, code):
    assert check(kernels, "lint cannot-launch", options=f"{BLOCK} {threads}").code == code


def test_there_are_no_cycles_for_what_cannot_start(cli, check, kernels):
    done = cli("cycles", kernels, *BLOCK.split(), "1024")
    assert done.code == 2 and "in a block of 1024 threads it can have 64" in done.out
    (result,) = check(kernels, "limit cycles < 1000000", options=f"{BLOCK} 1024").results()
    assert result["status"] == "error" and "it cannot start" in result["message"]


def test_what_is_not_known_is_a_skip(check, kernels):
    def reason(options):
        (result,) = check(kernels, "lint cannot-launch", options=options).results(status="skipped")
        return result["message"]

    assert "dynamic shared memory is not known" in reason("--kernel fewer_stages_before")
    assert "the L4 cannot run sm_90" in reason(f"{BLOCK} 128 --device L4")


@pytest.mark.parametrize(("side", "stages", "code"), [("before", 4, 1), ("after", 3, 0)])
def test_dynamic_shared_memory_is_held_to_the_arch(cli, kernels, side, stages, code):
    options = "--kernel", f"fewer_stages_{side}", "--shared", str(stages << 16)
    done = cli("lint", kernels, *options, "--format", "json")
    assert done.results(rule="lint cannot-launch")[0]["found"] == code
