"""Each kind of fault is found, and its healthy twin is left alone."""

import numpy as np
import pytest

import sassprobe
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.isa.control import FIRST_BIT, plain_control

LANES, WARPS, BLOCKS = (f"a race between two {who}" for who in ("lanes", "warps", "blocks"))
LATE = "a race between an asynchronous access"
# The first arch that has it, and what one of its findings says.
HAZARDS = {
    "read_after_write": (75, WARPS),
    "write_after_read": (75, WARPS),
    "lanes": (75, LANES),
    "half_warps_read_one_row": (75, LANES),
    "tile_too_narrow": (90, LANES),
    "same_value": (75, WARPS),
    "neighbouring_bytes": (75, WARPS),
    "named_barrier": (75, WARPS),
    "arrive_does_not_wait": (75, WARPS),
    "atomic_against_plain": (75, "a race"),
    "global_update": (75, f"{BLOCKS}, at index 0 of argument 1"),
    "block_scope_atomic": (75, BLOCKS),
    "swap_loop": (75, "a race"),
    "lock_acquire": (75, BLOCKS),
    "lock_release": (75, "a race"),
    "last_block": (75, BLOCKS),
    "shared_flag": (75, WARPS),
    "unwritten_shared": (75, "is stored to global memory; it came from byte 508 of s in shared"),
    "padding_is_discarded": (75, "never written is stored"),
    "quotient_is_discarded": (75, "never written is stored"),
    "roots_are_discarded": (75, "is stored to global memory; it came from byte"),
    "unwritten_in_an_atomic": (75, "is stored to global memory; it came from byte 400 of s"),
    "half_is_discarded": (75, "never written is stored"),
    "unwritten_local_address": (75, "decides an address; it came from byte 24 of local memory"),
    "unwritten_branch": (75, "decides a branch"),
    "bit_fields": (75, "never written is stored"),
    "unwritten_register": (90, "a variable that was never set is stored"),
    "next_array": (75, "it reads byte 512 of first in shared memory, which has 512"),
    "next_local_array": (75, "it writes byte 160 of an array in local memory, which has 160"),
    "either_array": (75, "of second in shared memory"),
    "below_shared": (75, "byte -4 of"),
    "member_mask": (75, "lane 16 is not in its own member mask, 0xffff"),
    "shuffle_from_exited": (75, "a shuffle reads a lane that takes no part"),
    "skipped_barrier": (75, "part of the block skips a barrier"),
    "one_barrier_behind": (75, "part of the block skips a barrier"),
    "divided_warp": (75, "the lanes of one warp wait at different barriers"),
    "uneven_trips": (75, "part of the block skips a barrier"),
    "copy_wait_too_lax": (80, LATE),
    "copy_committed_by_some_lanes": (80, LATE),
    "empty_group_of_some_lanes": (80, LATE),
    "copy_of_another_thread": (80, LATE),
    "mbarrier_count": (80, WARPS),
    "mbarrier_initialised_late": (80, "a race"),
    "mbarrier_tested_early": (80, "a race"),
    "product_of_unwritten_rows": (80, "never written is stored"),
    "bulk_load_not_awaited": (90, LATE),
    "no_proxy_fence": (90, "no proxy fence"),
    "bulk_source_reused": (90, LATE),
    "exit_in_flight": (90, "may exit while a bulk copy"),
    "cluster": (90, "two blocks of a cluster"),
    "cluster_relaxed": (90, "nothing releases a store"),
    "cluster_arrival_for_one_block": (90, "nothing releases a store"),
    "cluster_not_started": (90, "which may not have started"),
    "cluster_exited": (90, "which may have exited"),
    "wgmma_not_awaited": (90, LATE),
}
EVERYDAY = {
    "store_into_the_next_array": "it writes byte 1,024 of values in shared memory, which has 1,024",
    "one_bin_too_many": "it updates byte 64 of bins in shared memory, which has 64",
    "constant_table": "it reads byte 16 of taps in constant memory, which has 16",
    "tail_of_a_tile": "it came from byte 928 of tile",
    "broadcast_in_a_loop": WARPS,  # though two lanes race first
}
OTHER_ARCHS = [pytest.param(arch, marks=pytest.mark.slow) for arch in ("sm_75", "sm_80", "sm_120")]


@pytest.fixture(scope="module", params=["sm_90a", *OTHER_ARCHS])
def hazards(request, sanitized):
    return sanitized("emulator/hazards.cu", request.param)


def findings(loaded, kernel):
    arrays = np.zeros(1024, np.int32), np.arange(1024, dtype=np.int32)
    cluster = 2 if kernel.startswith("cluster") else None
    return loaded(kernel, *arrays, grid=2, block=128, cluster=cluster).outcome.findings


def test_every_twin_is_in_the_table(hazards):
    assert {kernel.rpartition("_")[0] for kernel in hazards.module.cubin.kernels()} <= set(HAZARDS)


@pytest.mark.parametrize("name", HAZARDS)
def test_a_fault_and_its_twin(hazards, name):
    first_arch, says = HAZARDS[name]
    if f"{name}_good" not in hazards.module.cubin.kernels():
        assert hazards.module.arch.number < first_arch or name.startswith("wgmma")
        return
    assert findings(hazards, f"{name}_good") == []
    if hazards.module.arch.number >= first_arch:
        assert says in " | ".join(finding.summary for finding in findings(hazards, f"{name}_bad"))


def test_a_read_below_the_first_shared_array_names_its_place(hazards):
    # From sm_90 on, reserved memory comes first, so the read leaves only the array.
    place = "s in shared memory" if hazards.module.arch.number >= 90 else "shared memory"
    (finding,) = findings(hazards, "below_shared_bad")
    assert f"byte -4 of {place}, which has 512" in finding.summary


def test_a_race_names_both_accesses_once(hazards):
    (finding,) = findings(hazards, "read_after_write_bad")
    assert (finding.kind, finding.cure[:32]) == ("race", "Order them with __syncthreads(),")
    acts = {act.verb: act for act in finding.acts}
    assert acts["writes"].thread.thread[0] + acts["reads"].thread.thread[0] == 127
    assert acts["reads"].instruction.source.line == acts["writes"].instruction.source.line + 2


@pytest.mark.slow
def test_sums_are_not_ready_before_the_wait_for_their_wgmma(cubin, toolkit):
    """ptxas would put that wait back, so it is taken out of the cubin."""
    code, kernel = cubin("emulator/hazards.cu", "sm_90a").read_bytes(), "wgmma_not_awaited_good"
    module = Module(code, Memory(), toolkit)
    (wait,) = (i for i in module.function(kernel).code.listing() if "DEPBAR" in i.modifiers)
    start = module.cubin.functions(kernel.__eq__)[0].offset + wait.address
    nop = (0x7918 | plain_control(1) << FIRST_BIT).to_bytes(16, "little")
    patched = sassprobe.load(code[:start] + nop + code[start + 16 :]).kernel(kernel)
    arrays = np.zeros((2, 1024), np.int32)
    with pytest.raises(sassprobe.CheckFailed, match="between a wgmma and what follows it, in R"):
        patched.launch(*arrays, grid=1, block=128, sanitize=True)


@pytest.mark.slow
def test_everyday_kernels_and_their_faults(sanitized):
    loaded, summaries = sanitized("emulator/ordinary.cu", "sm_120"), {}
    x = np.random.default_rng(0).uniform(-1, 1, 1000).astype(np.float32)
    for kernel in loaded.module.cubin.kernels():
        arguments = np.zeros_like(x), x, np.zeros(1024, np.int32), len(x)
        outcome = loaded(kernel, *arguments, grid=4, block=256).outcome
        summaries[kernel] = " | ".join(finding.summary for finding in outcome.findings)
    wrong = [name for name, said in summaries.items() if bool(said) != name.endswith("_bad")]
    # Their arrays are in registers, and the command runs a second cubin for that.
    assert sorted(wrong) == ["local_array_bad", "two_local_arrays_bad"]
    for name, says in EVERYDAY.items():
        assert says in summaries[f"{name}_bad"]


@pytest.mark.slow
def test_a_debug_build_has_the_systems_shared_memory_too(cli, write):
    source = """
        #include <cooperative_groups.h>
        namespace cg = cooperative_groups;
        __global__ void swap(float* x) {
          __shared__ float s[128];
          s[threadIdx.x] = x[threadIdx.x];
          if (SYNC) cg::tiled_partition<64>(cg::this_thread_block()).sync();
          x[threadIdx.x] = s[threadIdx.x ^ 32];
        }"""
    options = "--arch sm_86 --grid 1 --block 128 --args f32[128] -- -G"
    path = write("a.cu", source)
    done = [cli("sanitize", path, *options.split(), f"-DSYNC={sync}") for sync in (1, 0)]
    assert [(run.code, "race" in run.out) for run in done] == [(0, False), (1, True)]


def test_a_stray_access_ends_the_launch(sanitized):
    loaded = sanitized("emulator/integers.cu")
    (finding,) = loaded("stray_global", np.zeros(8, np.int32), 8).outcome.findings
    assert (finding.kind, finding.acts[0].instruction.opcode) == ("out-of-bounds", "STG")


def test_a_large_launch_is_sampled_and_its_last_block_is_among_those_run(sanitized, monkeypatch):
    monkeypatch.setenv("SASSPROBE_SAMPLE_STEPS", "1M")
    loaded, n = sanitized("emulator/integers.cu"), 1 << 24
    x, y = np.zeros(n, np.int32), np.zeros(n, np.int32)
    outcome = loaded("axpy", y, x, 1, n, grid=n // 256, block=256).outcome
    assert (outcome.findings, outcome.is_sample, outcome.blocks) == ([], True, n // 256)
    (finding,) = loaded("axpy", y, x[:-1], 1, n, grid=n // 256, block=256).outcome.findings
    assert "index 16,777,215 of argument 2" in finding.summary


@pytest.mark.slow
def test_blocks_that_wait_for_each_other_are_sampled_with_all_that_they_need(
    sanitized, monkeypatch
):
    monkeypatch.setenv("SASSPROBE_SAMPLE_STEPS", "1K")
    loaded, counters = sanitized("emulator/integers.cu"), np.zeros((2, 1), np.int32)
    outcome = loaded("spin_lock", *counters, grid=100_000, block=1).outcome
    assert (outcome.findings, outcome.is_sample, outcome.blocks_run) == ([], True, counters[1, 0])
    outcome = loaded("waits_for_later_block", np.zeros(9, np.int32), grid=9).outcome
    assert (outcome.findings, outcome.is_sample) == ([], False)


@pytest.mark.parametrize("kernel", ["spin_lock", "split_k", "last_block_sums"])
def test_healthy_protocols_between_blocks_are_silent(sanitized, kernel):
    y, x = np.zeros(1024, np.int32), np.arange(1024, dtype=np.int32)
    launch = sanitized("emulator/protocols.cu", "sm_90a")(kernel, y, x, grid=8, block=128)
    assert launch.outcome.findings == []
    np.testing.assert_array_equal(y[:128], x.reshape(8, 128).sum(axis=0))


@pytest.mark.parametrize(
    ("source", "call", "geometry"),
    [
        ("integers", ("recursion", 32), {}),
        ("integers", ("spaces", 64, 64), {"block": 64}),
        ("integers", ("block_sum", 2, 512), {"grid": 2, "block": 256, "shared": 1024}),
        ("integers", ("named_barriers", 32), {"block": 128}),
        ("integers", ("exchanges", 320, 64), {"block": 64}),
        ("integers", ("histogram", 17, 2, 1024), {"grid": 4, "block": 256}),
        ("integers", ("spin_lock", 1, 1), {"grid": 2, "block": 64}),
        ("integers", ("heap", 32), {}),
        ("copies", ("zero_fill", 256, 256), {}),
        ("copies", ("phases", 128), {"block": 128}),
        ("copies", ("wide_tiles", 128), {"block": 128}),
        ("copies", ("whole_grid", 40), {"grid": 20, "block": 64}),
        ("copies", ("neighbours", 36), {"grid": (6, 2), "cluster": (3, 2)}),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_healthy_kernels_are_silent(sanitized, source, call, geometry):
    arrays = [np.zeros(size, np.int32) for size in call[1:]]
    assert sanitized(f"emulator/{source}.cu")(call[0], *arrays, **geometry).outcome.findings == []
