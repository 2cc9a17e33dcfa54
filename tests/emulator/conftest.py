import numpy as np
import pytest

import sassprobe
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.emulator.program import Program
from sassprobe.emulator.running import run
from sassprobe.emulator.sanitizer.running import SanitizedProgram, sanitize
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.launch import Block


def xyz(shape):
    return (*(shape if isinstance(shape, tuple) else (shape,)), 1, 1)[:3]


class Loaded:
    """A cubin in the emulator. Calling it launches a kernel on arrays, numbers and bytes."""

    def __init__(self, cubin, toolkit, program=Program, run=run):
        self.memory = Memory()
        self.module = Module(cubin, self.memory, toolkit)
        self.program, self.run = program(self.module), run

    def __call__(self, kernel, *arguments, grid=1, block=32, shared=0, cluster=None, jobs=1):
        packed, buffers = bytearray(), []
        parameters = self.module.cubin.attributes(kernel).parameters
        for number, (value, (offset, size)) in enumerate(
            zip(arguments, parameters, strict=True), 1
        ):
            if isinstance(value, np.ndarray):
                buffers.append((value, self.memory.upload(value, f"argument {number}")))
                value = buffers[-1][1].address
            if isinstance(value, int):
                value = (value % (1 << 8 * size)).to_bytes(size, "little")
            packed = packed.ljust(offset, b"\0") + (
                value if isinstance(value, bytes) else value.tobytes()
            )
        geometry = Geometry(xyz(grid), Block(*xyz(block)), shared, cluster and xyz(cluster))
        launch = Launch(self.program, kernel, bytes(packed), geometry)
        launch.outcome = self.run(launch, jobs)
        for array, buffer in buffers:
            array[...] = buffer.contents.view(array.dtype).reshape(array.shape)
            self.memory.free(buffer)
        return launch


@pytest.fixture(scope="session")
def loaded(toolkit):
    """Loads the bytes of a cubin."""
    return lambda code: Loaded(code, toolkit)


@pytest.fixture(scope="session")
def emulated(cubin, loaded):
    """Loads a source under tests/data."""
    return lambda name, arch="sm_90", *flags: loaded(cubin(name, arch, *flags).read_bytes())


@pytest.fixture(scope="session")
def on_hopper(request, cubin):
    """Likewise, to show that a GPU does what the tests expect of the emulator."""

    def load(name):
        if request.getfixturevalue("device").sm != 90:
            pytest.skip("this is built for Hopper")
        module = sassprobe.load(cubin(name, "sm_90"))

        def launch(kernel, *arguments, grid=1, block=32, jobs=1, **more):
            module.kernel(kernel).launch(*arguments, grid=grid, block=block, on="gpu", **more)

        return launch

    return load


@pytest.fixture(scope="session")
def sanitized(cubin, toolkit):
    """The same, under the sanitizer. A launch's `outcome` has the findings."""

    def load(name, arch="sm_90", *flags):
        code = cubin(name, arch, *flags).read_bytes()
        return Loaded(code, toolkit, SanitizedProgram, lambda launch, _: sanitize(launch))

    return load
