"""Each mechanism of a launch's time, on a kernel whose answer is plain from its source."""

import numpy as np
import pytest

from sassprobe.analysis.cycles.edits import Edit
from sassprobe.backends.protocol import Fault
from sassprobe.errors import SassprobeError
from sassprobe.rules.launches import parse_launch
from sassprobe.timing.devices import find_target
from sassprobe.timing.launches import samples_of
from sassprobe.timing.model import estimate
from sassprobe.timing.polls import without_retries
from sassprobe.timing.windows import windows_of

M = 1 << 20
H100 = find_target("H100")


@pytest.fixture(scope="module")
def sample(cubin, toolkit, root):
    def of(kernel, grid, block, arguments=""):
        launch = parse_launch({"grid": str(grid), "block": str(block), "args": arguments}, root)
        ((_, found),) = samples_of(cubin("whole_launches.cu").read_bytes(), kernel, launch, toolkit)
        return found

    return of


@pytest.fixture(scope="module")
def time(sample):
    return lambda *launch: estimate(sample(*launch), H100)


def test_a_launch_of_32_gigabytes_takes_as_long_as_dram_needs(sample):
    seen = sample("scale", 1 << 23, 512, "f32[1<<32], f32[1<<32], 1<<32")
    h100, h200 = estimate(seen, H100), estimate(seen, find_target("H200"))
    assert h100.sampled_blocks < 20 and h100.bound == "dram"
    assert h100.total.dram_bytes == pytest.approx(8 << 32, rel=0.01)
    assert h100.total.load_sectors == h100.total.store_sectors == pytest.approx(1 << 29)
    assert h100.operations == pytest.approx({"fp32": 1 << 32})
    assert 1 < h100.microseconds / ((8 << 32) / 3.352e6) < 1.5
    assert h200.microseconds < 0.9 * h100.microseconds


def test_an_empty_kernel_takes_the_launch_or_the_starts_of_its_blocks(time):
    one, many = time("empty", 1, 32), time("empty", M, 32)
    assert (one.bound, many.bound) == ("launch", "blocks")
    assert 2 < one.microseconds < 6 and many.microseconds > 100 * one.microseconds


def test_blocks_past_the_end_of_the_data_move_nothing(time):
    found = time("scale", 4 * 16384, 256, f"f32[{4 * M}], f32[{4 * M}], {4 * M}")
    assert found.total.load_sectors == pytest.approx(M / 2, rel=0.1)


@pytest.mark.parametrize(
    ("words", "l2_share", "dram_share"), [(1024, 0, 0), (M, 1, 0), (256 * M, 1, 2)]
)
def test_a_table_comes_from_the_first_cache_that_holds_it(time, words, l2_share, dram_share):
    """DRAM reads two sectors at a time."""
    found = time("gather", 16384, 256, f"f32[{4 * M}], f32[{words}], i32[{4 * M}]=0..{words - 1}")
    streamed, gathered = 2 * 16 * M, 32 * 4 * M
    assert (found.total.l2_bytes - streamed) / gathered == pytest.approx(l2_share, abs=0.1)
    assert (found.total.dram_bytes - streamed) / gathered == pytest.approx(dram_share, abs=0.15)


@pytest.mark.slow
def test_local_memory_writes_through_and_overflows_the_caches(time):
    small, large = (time("locals", 1056, 256, f"f32[{M}], {mask}") for mask in (7, 255))
    stored = 1056 * 256 * 256 * 4
    assert small.total.l2_bytes == pytest.approx(stored, rel=0.05) and small.bound == "l2"
    assert small.total.dram_bytes == 0 and large.total.dram_bytes > 2 * stored


def test_what_all_blocks_share_does_not_crowd_out_their_own_rows(time):
    found = time("normalise", 4096, 256, f"f32[{16 * M}], f32[{16 * M}], f32[4096], 4096")
    loads = (entry.cost for entry in found.costs if entry.cost.load_sectors)
    assert sum(cost.dram_bytes for cost in loads) == pytest.approx(64 * M, rel=0.1)


def test_atomics_on_few_addresses_take_turns(time):
    few, many = (time("count", 4096, 256, f"u32[{M}], i32[{M}]=0..{n}") for n in (63, M - 1))
    assert few.bound == "atomics" and few.microseconds > 3 * many.microseconds


def test_places_from_a_counter_are_not_taken_for_reuse(time):
    found = time("compact", 4 * 16384, 256, f"f32[{16 * M}], u32[1]=0, f32[{16 * M}]")
    assert found.total.dram_bytes > (64 + 16) * M  # the rest of the 32 stay in L2


@pytest.mark.slow
def test_one_block_too_many_costs_a_wave(time):
    full, over = (time("phases", grid, 1024, f"f32[{M}], 0, 0, 200") for grid in (264, 265))
    assert (full.occupancy.waves, full.occupancy.limit, full.bound) == (1, "warps", "xu")
    assert over.microseconds == pytest.approx(1.5 * full.microseconds, rel=0.1)


@pytest.mark.slow
def test_blocks_that_differ_are_weighed(time):
    growing = time("phases", 4000, 256, f"f32[{M}], 0, 1, 0")
    even = time("phases", 4000, 256, f"f32[{M}], 2000, 0, 0")
    assert growing.total.instructions == pytest.approx(even.total.instructions, rel=0.03)


def test_the_times_of_two_loops_add_up(time):
    first, second, both = (
        time("phases", 132, 32, f"f32[{M}], {a}, 0, {b}").microseconds
        for a, b in ((9000, 0), (0, 300), (9000, 300))
    )
    assert both == pytest.approx(first + second - H100.mechanisms.launch_microseconds, rel=0.02)


def test_windows_give_each_instruction_its_count():
    rare = [2, 3, 4, 5] * 9 + [2, 3, 4, 5, 6, 7]
    path = np.array([0, 1, *rare * 200, *[8, 9] * 300, 10])
    counts = sum(w.laps * np.bincount(w.rows, minlength=11) for w in windows_of(path, len(path)))
    assert counts == pytest.approx(np.bincount(path), rel=0.05)


@pytest.mark.slow
def test_work_from_a_queue_is_shared_out(time):
    few, many = (time("queue", n, 256, f"f32[{M}], f32[{M}], i32[1]=0, 4096") for n in (33, 132))
    assert few.total.load_sectors == many.total.load_sectors == M / 8
    assert 2.5 < few.microseconds / many.microseconds < 4


@pytest.mark.slow
def test_an_edit_takes_as_long_as_the_cured_kernel(sample):
    bad, good = (
        sample("columns", 8192, "32,32", f"f32[{8 * M}], f32[{8 * M}], {n}") for n in (32, 33)
    )
    ideal = {s.instruction.address: Edit(s.operation, s.control, True) for s in bad.sites.values()}
    found, cured = estimate(bad, H100, edits=[{}, ideal]), estimate(good, H100)
    assert found.total.conflicts == 31 * 8 * M / 32 and cured.total.conflicts == 0
    assert found.microseconds > 1.3 * cured.microseconds
    assert found.edited == (found.microseconds, pytest.approx(cured.microseconds, rel=0.01))


@pytest.mark.parametrize(
    ("launch", "said"),
    [
        (("gather", 1, 32, "f32[32], f32[32], i32[32]"), "give their range"),
        (("scale", 4, 32, "f32[100], f32[128], 128"), "index 100 of argument 1"),
        (("scale", 4, 32, "f32[128]"), "takes 3 arguments, not 1"),
        (("scale", 4, 32, "f32[1<<40], f32[1], 1"), "over 32 GiB"),
        (("chained", 64, 1, "i32[64]=0"), "wait for each other"),
        (("sleeps", 1, 32, "f32[32]"), "does not know NANOSLEEP"),
    ],
)
def test_a_time_that_is_not_known_is_refused(time, launch, said):
    with pytest.raises((Fault, SassprobeError), match=said):
        time(*launch)


@pytest.mark.parametrize(
    "path", [[1, 2, 3, 4], [1, *[2, 3] * 50, 4], [1, 2, 3, *[20, 21] * 50, 22, 4]]
)
def test_a_wait_counts_as_one_poll(path):
    lap = [*path, *range(5, 15)]
    kept = without_retries(np.array(lap * 3, np.uint32), polls=[2, 20])
    assert kept.tolist() == [*range(1, 15)] * 3
