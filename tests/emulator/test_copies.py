"""Asynchronous copies, mbarriers and clusters on the CPU, against NumPy."""

import numpy as np
import pytest

from sassprobe.errors import Unfinished

SLOW = pytest.mark.slow


def builds(*archs):
    return [arch if arch == "sm_90" else pytest.param(arch, marks=SLOW) for arch in archs]


@pytest.fixture(scope="module", params=builds("sm_80", "sm_90", "sm_120"))
def ampere(request, emulated):
    return emulated("emulator/copies.cu", request.param)


@pytest.fixture(scope="module", params=builds("sm_90", "sm_100", "sm_120"))
def hopper(request, emulated):
    return emulated("emulator/copies.cu", request.param)


def test_cp_async_fills_what_it_does_not_read_with_zeros(ampere):
    source = np.random.default_rng(0).integers(1, 256, (32, 32), np.uint8)
    out, t, byte = np.zeros_like(source), np.arange(32)[:, None], np.arange(32)
    ampere("zero_fill", out, source)
    read = np.select([byte < 16, byte < 24, byte < 28], [t % 17, 16 + t % 9, 24 + t % 5], 32)
    assert np.array_equal(out, np.where(byte < read, source, 0))


def test_an_mbarrier_goes_through_its_phases_while_warps_drop_out(ampere):
    out, t = np.zeros(128, np.int32), np.arange(128)
    ampere("phases", out, block=128)
    assert np.array_equal(out, (t + 32) * np.repeat([6, 3, 1, 0], 32))


def test_tiles_of_two_warps_use_the_system_s_shared_memory(ampere):
    out = np.zeros(128, np.int32)
    ampere("wide_tiles", out, block=128)
    assert np.array_equal(out, np.repeat([sum(range(64)), sum(range(64, 128))], 64))


def test_a_grid_synchronises(ampere):
    out = np.zeros((2, 20), np.int32)
    ampere("whole_grid", out, grid=20, block=64)
    assert np.array_equal(out[1], np.arange(20, 0, -1))


def test_the_blocks_of_a_cluster_reach_each_other(hopper):
    out = np.zeros((2, 6, 3), np.int32)
    hopper("neighbours", out, grid=(6, 2), cluster=(3, 2))
    assert out[..., 0].tolist() == [[1, 2, 6, 4, 5, 9], [7, 8, 0, 10, 11, 3]]
    assert out[0, ::3, 1].tolist() == [32 * 24, 32 * 42]
    assert out[..., 2].tolist() == [[0, 1, 2] * 2, [10, 11, 12] * 2]


def test_bulk_copies_and_remote_stores(hopper):
    source, out = np.arange(256, dtype=np.int32) * 5, np.ones(256, np.int32)
    if hopper.module.arch.number == 120:  # which has no multicast in hardware
        with pytest.raises(Unfinished, match=r"calls __cuda_syscall.*in the driver"):
            hopper("bulk", out, source, grid=2)
        return
    hopper("bulk", out, source, grid=2)
    assert np.array_equal(out, 1 + 2 * source + np.pad(2 * np.arange(32) + 1, (0, 224)))
