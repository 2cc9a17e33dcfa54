"""A kernel that goes wrong is one line, and harms nothing."""

import re
import signal

import numpy as np
import pytest

from sassprobe.emulator.faults import KernelFault
from sassprobe.errors import InputError, Unfinished


@pytest.fixture(scope="module")
def launch(emulated):
    return emulated("emulator/integers.cu")


def ints(count):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize(
    ("call", "kind", "says"),
    [
        (("stray_global", ints(8), 8), "out-of-bounds", "writes 4 bytes at index 8 of argument 1"),
        (("stray_global", ints(8), -1), "out-of-bounds", "index -1 of argument 1"),
        (("stray_global", ints(8), 1 << 60), "out-of-bounds", "which is in no buffer"),
        (("stray_global", 0, 0), "out-of-bounds", "at 0x0, which is in no buffer"),
        (("stray_shared", ints(1), 32), "out-of-bounds", "128 of shared memory, which has 128"),
        (("stray_shared", ints(1), -1000), "out-of-bounds", "byte -4,000 of shared memory"),
        (("stray_constant", ints(1), 8), "out-of-bounds", "byte 32 of constant bank 3"),
        (("misaligned", ints(2)), "misaligned", "byte 2 of argument 1"),
        (("overflows", ints(1), 100_000), "out-of-bounds", "the stack has overflowed"),
        (("asserts", 40), "trap", "`threadIdx.x != n` failed; thread 40 of block 0"),
        (("traps",), "trap", "BPT.TRAP"),
        (("deadlock",), "bad-sync", "deadlock.*BAR.SYNC"),
        (("spins", ints(1)), "bad-sync", "endless loop"),
    ],
)  # fmt: skip
def test_a_fault_names_the_instruction_the_thread_and_the_line(launch, call, kind, says):
    with pytest.raises(KernelFault, match=says) as raised:
        launch(*call, block=64)
    assert raised.value.kind == kind
    assert re.fullmatch(
        r"\w+: .*; thread \d+ of block 0, at `.*` \(0x\w+\), .*integers.cu:\d+", str(raised.value)
    )


def test_the_first_fault_is_reported_however_many_cores_run(launch):
    x = ints(3_000_000)
    with pytest.raises(KernelFault, match="thread 192 of block 11718,"):
        launch("axpy", x, x.copy(), 1, 1 << 30, grid=20_000, block=256, jobs=4)


def test_a_loop_that_goes_on_meets_the_limit(launch, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_BLOCK_STEPS", "3M")
    with pytest.raises(
        Unfinished, match=r"counts is still running \(thread 0 .*SASSPROBE_MAX_BLOCK"
    ):
        launch("counts", ints(2))


def test_ctrl_c_stops_every_core(launch):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            launch("counts", ints(2), grid=8, jobs=2)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_memory_has_a_limit(launch, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_MEMORY", "1M")
    with pytest.raises(Unfinished, match=r"argument 1.*SASSPROBE_MAX_MEMORY"):
        launch("recursion", ints(1 << 20))


def test_an_instruction_with_no_definition_is_refused_once_it_is_reached(launch):
    out = ints(1)
    launch("fetches", out, 0)
    assert out[0] == 7
    with pytest.raises(Unfinished, match="no definition of TLD"):
        launch("fetches", out, 1)


@pytest.mark.parametrize(
    ("geometry", "says"),
    [
        ({"block": 2048}, "no GPU runs a block of 2048"),
        ({"grid": 0}, "no GPU runs a grid of 0,1,1"),
        ({"shared": 300_000}, "sm_90 allows 0 to 232,448"),
        ({"grid": 3, "cluster": 2}, "not made of whole clusters"),
    ],
)
def test_a_launch_that_the_driver_would_refuse(launch, geometry, says):
    with pytest.raises(InputError, match=says):
        launch("traps", **geometry)
