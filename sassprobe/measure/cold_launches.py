"""Timing a launch on a GPU as `time` predicts it: alone, between two events, with a cold L2."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from sassprobe.backends.buffers import Buffer, FlatBuffer
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, Launch, LoadedCubin
from sassprobe.measure.launches import array_of, materialise
from sassprobe.results import PASS
from sassprobe.rules.launches import ELEMENT_BYTES, Array, Spelled

SUPPORT = Path(__file__).with_name("cold_launches.cu")
_EVICTED = 8  # times the size of L2, which is not quite least-recently-used
_THREADS = 256
_WORDS_OF_A_THREAD = 4


class ColdLaunch(NamedTuple):
    """The answer's data has the `microseconds` of each round."""

    cubin: bytes  # of SUPPORT
    subject: bytes
    kernel: str
    launch: Spelled
    rounds: int = 8

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        backend, fillings = module.backend, []

        def drawn(array: Array, seed: int) -> Buffer:
            buffer, fill = _drawn(module, array, seed)
            fillings.append(fill)
            return buffer

        kernel = Kernel(LoadedCubin(backend, self.subject), self.kernel)
        (problem,) = materialise(self.launch, kernel, make_buffer=drawn)
        launch = kernel.bind(*problem.ours.arguments, **problem.ours.geometry)
        evict = _eviction(module)
        microseconds = []
        for _ in range(self.rounds):
            for queue in (*fillings, evict, evict):
                queue()
            microseconds.append(1e6 * backend.seconds([launch]))
        return Answer(PASS, data={"microseconds": microseconds})


def _drawn(module: LoadedCubin, array: Array, seed: int) -> tuple[Buffer, Launch]:
    """A buffer, and the launch that fills it with the distribution that `--args` describes."""
    size, is_float = ELEMENT_BYTES[array.type], "f" in array.type
    allocation = module.backend.allocate(array.length * size, size)
    buffer = FlatBuffer(allocation, array.length, array_of(Array(array.type, 0), seed).dtype)
    most = 1 if array.type == "bool" else 256**size - 1
    span = array.span or ((-1, 1) if is_float else (0, most))
    width = span[-1] - span[0] + (0 if is_float else 1)
    arguments = buffer, array.length, ord(array.type[0]), size, float(span[0]), float(width), seed
    blocks = -(-array.length // _THREADS)
    return buffer, Kernel(module, "sassprobe_draw").bind(*arguments, grid=blocks, block=_THREADS)


def _eviction(module: LoadedCubin) -> Launch:
    words = _EVICTED * module.device.l2_bytes // ELEMENT_BYTES["u32"]
    other, fill = _drawn(module, Array("u32", words, (0,)), 0)
    fill()
    blocks = words // (_THREADS * _WORDS_OF_A_THREAD)
    return Kernel(module, "sassprobe_evict").bind(other, grid=blocks, block=_THREADS)
