"""Whole kernels, against NumPy."""

import numpy as np
import pytest

SLOW = pytest.mark.slow
BUILDS = [
    ("sm_75",),
    ("sm_90",),
    ("sm_120",),
    pytest.param(("sm_80",), marks=SLOW),
    pytest.param(("sm_100",), marks=SLOW),
    pytest.param(("sm_80", "-G"), marks=SLOW),
    pytest.param(("sm_90", "-G"), marks=SLOW),
]
GPU = pytest.param(("gpu",), marks=pytest.mark.gpu)


@pytest.fixture(scope="module", params=[*BUILDS, GPU], ids=" ".join)
def launch(request, emulated, on_hopper):
    if request.param == ("gpu",):
        return on_hopper("emulator/integers.cu")
    return emulated("emulator/integers.cu", *request.param)


@pytest.fixture(scope="module", params=BUILDS, ids=" ".join)
def on_cpu(request, emulated):
    return emulated("emulator/integers.cu", *request.param)


def random(count, dtype=np.int32):
    limits = np.iinfo(dtype)
    return np.random.default_rng(count).integers(limits.min, limits.max, count, dtype)


def zeros(count, dtype=np.int32):
    return np.zeros(count, dtype)


def test_a_tail_is_left_alone(launch):
    x, y = random(1000), random(1024)
    expected = np.concatenate([y[:1000] + 7 * x, y[1000:]])
    launch("axpy", y, x, 7, 1000, grid=4, block=256)
    assert np.array_equal(y, expected)


def test_every_thread_of_a_grid_runs_once(launch):
    out = zeros((12, 45))
    launch("indices", out, grid=(2, 3, 2), block=(5, 3, 3))
    assert np.array_equal(out, np.arange(12)[:, None] * 1000 + np.arange(45))


def test_accesses_of_each_width(launch):
    a, b, c = random(64, np.int8), random(64, np.uint16), random(256).reshape(64, 4)
    out, d, wide = zeros(64, np.int64), zeros(64, np.int16), c.astype(np.int64).T
    launch("widths", out, a, b, c, d, block=64)
    assert np.array_equal(out, a.astype(np.int64) * b + wide[0] * wide[1] - wide[2] + wide[3])
    assert np.array_equal(d, a.astype(np.int16) - 3)


def test_lanes_leave_a_loop_apart_and_meet_again(launch):
    def steps(n):
        for count in range(100):
            if n == 1:
                return count
            n = 3 * n + 1 if n & 1 else n // 2
        return 100

    out = zeros(96)
    launch("collatz", out, block=96)
    assert out.tolist() == [steps(i + 1) + steps((i ^ 1) + 1) * 1000 for i in range(96)]


def test_a_jump_table(launch):
    x, out = random(64), zeros(64)
    v = x.copy()
    for i in range(3):
        ones = np.unpackbits(v.view(np.uint8)).reshape(64, 32).sum(axis=1).astype(np.int32)
        sides = [
            v * 3 + x[0],
            v ^ x[1],
            ones + x[2],
            v - x[3],
            (v >> 2) + x[4],
            v | x[5],
            v,
            v & x[6],
        ]
        v = np.choose(v + i & 7, sides)
    launch("cases", out, x, block=64)
    assert np.array_equal(out, v)


def test_recursion(launch):
    out = zeros(32)
    launch("recursion", out)
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610] * 2


def test_calls_through_pointers(launch):
    out = zeros(32)
    launch("pointers", out)
    assert out.tolist() == [i * i if i & 1 else 2 * i for i in range(32)]


def test_initialised_data_and_a_global_that_lasts(on_cpu):
    out, primes = zeros(32), [2, 3, 5, 7, 11, 13, 17, 19]
    for _ in range(2):
        on_cpu("tables", out)
    assert out.tolist() == [2] + [primes[i & 7] * 100 + (i & 3) ** 3 + 80000 for i in range(1, 32)]


def test_one_generic_access_reaches_three_spaces(launch):
    out, in_global = zeros(64), zeros(64)
    launch("spaces", out, in_global, block=64)
    assert out.tolist() == [(2 * i - 3, 3 * i - 2, -5)[i % 3] for i in range(64)]
    assert in_global.tolist() == [i * (i % 3 == 2) for i in range(64)]


def test_barriers_with_votes_and_dynamic_shared_memory(launch):
    x, out = random(512) >> 12, zeros(2)
    x[300] = 0
    launch("block_sum", out, x, grid=2, block=256, shared=1024)
    rows = x.reshape(2, 256)
    assert np.array_equal(out, rows.sum(axis=1) + (rows & 1).sum(axis=1) + [1, 0])


def test_named_barriers_between_a_producer_and_a_consumer(launch):
    out = zeros(32)
    launch("named_barriers", out, block=128)
    assert np.array_equal(out, np.arange(32, 64) * 6)


def test_shuffles_and_votes(launch):
    x, out, i = random(64), zeros((5, 64), np.uint32), np.arange(64)
    launch("exchanges", out, x, block=64)

    def mask(flags):
        return sum(int(flag) << lane for lane, flag in enumerate(flags))

    warps = [x[t & 32 :][:32] for t in i]
    assert np.array_equal(out[0].view(np.int32), x[np.where(i % 16 < 3, i, i - 3)])
    assert out[1].tolist() == [mask(warp & 1) for warp in warps]
    assert out[2].tolist() == [mask(warps[t] & 3 == x[t] & 3) for t in i]
    assert out[3].tolist() == [mask(x[t & ~7 :][:8] & 1) + 256 * (t % 32 // 8 == 1) for t in i]
    assert np.array_equal(out[4].view(np.int32), (x + np.where(i & 1, x[i % 32], 0))[i ^ 1])


@pytest.mark.parametrize("jobs", [1, 3])
def test_atomics(launch, jobs):
    x, bins, total = random(1 << 20), zeros(17), zeros(1, np.uint64)
    launch("histogram", bins, total, x, grid=4096, block=256, jobs=jobs)
    assert np.array_equal(bins, [*np.bincount(x & 15), x.min()])
    assert total[0] == x.view(np.uint32).sum(dtype=np.uint64)


def test_lanes_take_a_lock_in_turn(launch):
    count = zeros(1)
    launch("spin_lock", zeros(1), count, grid=2, block=64)
    assert count[0] == 128


def test_a_block_may_wait_for_a_later_one(launch):
    chain = zeros(5)
    launch("waits_for_later_block", chain, grid=5)
    assert chain.tolist() == [5, 4, 3, 2, 1]


def test_printf(on_cpu):
    printed = on_cpu("prints", 1, block=2).output
    assert printed == ["lane  -1 10000000000 2.50%\n", "lane   0 10000000000 2.50%\n"]


def test_malloc(launch):
    out = zeros(32)
    launch("heap", out)
    assert np.array_equal(out, np.arange(32))
