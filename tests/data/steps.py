import os
import sys
import time

import numpy as np


def mixed(m):
    return m.f0 + m.f6, np.where(m.f2, m.f1.astype(np.float32), m.f3.astype(np.float32))


def square(x):
    return x * x


def cube(x):
    return x * x * x


def scalar(x):
    return 0


def swap(v):
    return v[:, ::-1]


def launch(kernel):
    kernel.launch(np.zeros(1, np.int32), grid=1, block=1)


def scaled(kernel):
    x = np.arange(8, dtype=np.float32)
    kernel.launch(x, 2.0, 8, grid=1, block=32)
    return x


def doubles(kernel):
    assert scaled(kernel).tolist() == [0, 2, 4, 6, 8, 10, 12, 14]
    print("doubled")
    return {"last": scaled(kernel)[-1]}


def triples(kernel):
    print("tripled?")
    assert scaled(kernel)[1] == 3


def idle(kernel):
    pass


def too_few(kernel):
    kernel.launch(np.zeros(1, np.float32), grid=1, block=1)


def launch_a_warp(kernel):
    kernel.launch(np.zeros(1, np.int32), grid=1, block=32)


def copy_of(values, grid=1, block=32):
    return {"arguments": (np.zeros_like(values), values, len(values)), "grid": grid, "block": block}


def copies():
    for size in (16, 4096):
        yield copy_of(np.random.default_rng(0).integers(-128, 128, size, np.int8))


def large_copy(kernel):
    return copy_of(np.ones(1 << 26, np.int8), 8 * kernel.device.sm_count, 256) | {"cold": True}


def no_copy():
    return copy_of(np.zeros(16, np.int8))


def floats():
    return copy_of(np.arange(32, dtype=np.float32))


def overruns(kernel):
    kernel.launch(*floats()["arguments"], grid=1, block=1)


def underruns_when_bound(kernel):
    kernel.bind(*floats()["arguments"][:2], -1, grid=1, block=1)()


def two_sizes(kernel):
    out = kernel.upload(np.zeros(1, np.int32))
    large = kernel.bind(out, 15000, grid=1, block=1, shared=60004)
    kernel.sibling("staged").bind(out, 0, grid=1, block=1, shared=4)
    large()
    assert out.read() == 15000


def exits(kernel):
    launch(kernel)
    sys.exit(0)


def crashes(kernel):
    launch(kernel)
    os._exit(0)


def sleeps(kernel):
    launch(kernel)
    time.sleep(1000)


def times(kernel):
    assert kernel.time(kernel.bind(np.zeros(1, np.int32), grid=1, block=1)) > 0


def through_a_record(kernel):
    """A buffer whose address was taken lives on, though nothing else refers to it."""
    record = np.array((kernel.upload(np.int32([41])).address,), [("x", "u8")])[()]
    other = kernel.upload(np.int32([7]))
    kernel.launch(record, grid=1, block=1)
    assert other.read() == 7
    kernel.launch(other.address.to_bytes(8, "little"), grid=1, block=1)
    assert other.read() == 8
