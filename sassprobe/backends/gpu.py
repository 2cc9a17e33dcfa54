"""The CUDA context of this process, and the cubins loaded in it."""

from __future__ import annotations

import atexit
from contextlib import suppress
from functools import cache

import pycuda.driver as cuda

from sassprobe.backends.device import SUPPORT_SOURCE, Device
from sassprobe.backends.kernels import GpuModule
from sassprobe.binary.cubin import Cubin
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit


@cache
def open_device() -> Device:
    """The first visible GPU. Its primary context is used, which PyTorch and CuPy share."""
    cuda.init()
    gpu = cuda.Device(0)
    gpu.retain_primary_context().push()
    atexit.register(_leave)
    major, minor = gpu.compute_capability()
    attribute = cuda.device_attribute
    return Device(
        name=gpu.name(),
        sm=major * 10 + minor,
        sm_count=gpu.get_attribute(attribute.MULTIPROCESSOR_COUNT),
        clock_mhz=gpu.get_attribute(attribute.CLOCK_RATE) / 1e3,
        l2_bytes=gpu.get_attribute(attribute.L2_CACHE_SIZE),
        memory_clock_mhz=gpu.get_attribute(attribute.MEMORY_CLOCK_RATE) / 1e3,
        memory_bus_bits=gpu.get_attribute(attribute.GLOBAL_MEMORY_BUS_WIDTH),
    )


def _leave() -> None:
    with suppress(cuda.Error):
        cuda.Context.pop()


def open_cubin(cubin: bytes, support: bytes | None = None) -> GpuModule:
    """`support` is support.cu, compiled. Without it, that is done here."""
    device = open_device()
    support = support or compile_source(Toolkit(), SUPPORT_SOURCE, Arch(device.sm)).cubin
    return GpuModule(cubin, Cubin(cubin).parameters(), device, _support_module(support))


@cache
def _support_module(cubin: bytes) -> GpuModule:
    return GpuModule(cubin, Cubin(cubin).parameters(), open_device())
