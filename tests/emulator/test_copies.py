"""Asynchronous copies, mbarriers and clusters, against NumPy."""

from functools import cache

import numpy as np
import pytest

from sassprobe.errors import Unfinished

SLOW = pytest.mark.slow
SOURCE = "emulator/copies.cu"


def builds(*archs):
    on_cpu = [arch if arch == "sm_90" else pytest.param(arch, marks=SLOW) for arch in archs]
    return [*on_cpu, pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def load(emulated, on_hopper):
    return cache(lambda arch: on_hopper(SOURCE) if arch == "gpu" else emulated(SOURCE, arch))


@pytest.fixture(params=builds("sm_80", "sm_90", "sm_120"))
def ampere(request, load):
    return load(request.param)


@pytest.fixture(params=builds("sm_90", "sm_100", "sm_120"))
def hopper(request, load):
    return load(request.param)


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


@pytest.mark.parametrize("arch", builds("sm_80", "sm_90", "sm_120")[:-1])
def test_a_grid_synchronises(load, arch):
    out = np.zeros((2, 20), np.int32)
    load(arch)("whole_grid", out, grid=20, block=64)
    assert np.array_equal(out[1], np.arange(20, 0, -1))


def test_the_blocks_of_a_cluster_reach_each_other(hopper):
    out = np.zeros((2, 6, 3), np.int32)
    hopper("neighbours", out, grid=(6, 2), cluster=(3, 2))
    assert out[..., 0].tolist() == [[1, 2, 6, 4, 5, 9], [7, 8, 0, 10, 11, 3]]
    assert out[0, ::3, 1].tolist() == [32 * 24, 32 * 42]
    assert out[..., 2].tolist() == [[0, 1, 2] * 2, [10, 11, 12] * 2]


@pytest.mark.parametrize("arch", builds("sm_90", "sm_100"))
def test_bulk_copies_and_remote_stores(load, arch):
    source, out = np.arange(256, dtype=np.int32) * 5, np.ones(256, np.int32)
    load(arch)("bulk", out, source, grid=2)
    assert np.array_equal(out, 1 + 2 * source + np.pad(2 * np.arange(32) + 1, (0, 224)))


@SLOW
def test_a_multicast_that_the_driver_emulates_is_refused(load):
    with pytest.raises(Unfinished, match=r"calls __cuda_syscall.*in the driver"):
        load("sm_120")("bulk", np.ones(256, np.int32), np.ones(256, np.int32), grid=2)
