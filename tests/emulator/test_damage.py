"""Damaged code runs to an end or to one line of error, and reaches nothing that is not its own.

A stray access by the emulator's machine code would kill the test's process.
The seeds are fixed, and CI takes the first few. FUZZ_ROUNDS=5000 goes on for minutes.
"""

import os
import random
import re

import numpy as np
import pytest

from sassprobe.emulator.faults import KernelFault
from sassprobe.errors import SassprobeError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
KERNELS = {
    "integers.cu": [
        "axpy", "widths", "collatz", "cases", "recursion", "pointers", "tables", "spaces",
        "block_sum", "named_barriers", "exchanges", "histogram", "prints", "heap",
    ],
    "copies.cu": ["zero_fill", "phases", "wide_tiles", "neighbours", "bulk"],
}  # fmt: skip
EXTREMES = {
    r"\bR(\d+|Z)": ["R0", "R1", "R2", "R7", "R251", "R253", "R254", "RZ"],
    r"\bUR(\d+|Z)": ["UR0", "UR4", "UR7", "UR61", "UR62", "UR254", "URZ"],
    r"\bP[0-6T]": ["P0", "P6", "PT"],
    r"\bB\d+": ["B0", "B15", "B63"],
    r"0x[0-9a-f]+": ["0x0", "0x1", "0xf", "0x21", "0xfffc", "0x7ffffc", "0x80000000", "0xffffffff"],
}


@pytest.fixture(autouse=True)
def short_loops(monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_BLOCK_STEPS", "1M")


def ends(launch, kernel, rng):
    """Whether it ran to its end, on random arguments."""
    bystander = launch.memory.upload(np.full(4096, 0xA5, np.uint8), "a bystander")
    try:
        arguments = [
            np.arange(4096, dtype=np.int32) if size == 8 else rng.randrange(100)
            for _, size in launch.module.cubin.attributes(kernel).parameters
        ]
        cluster = (3, 2) if kernel == "neighbours" else None
        launch(kernel, *arguments, grid=(6, 2), block=128, shared=1024, cluster=cluster)
    except (KernelFault, SassprobeError) as error:
        message = str(error)
    else:
        message = ""
    assert "\n" not in message
    assert (bystander.contents == 0xA5).all()
    launch.memory.free(bystander)
    return not message


def with_extreme_operands(instruction, rng):
    operands = list(instruction.operands)
    for number in rng.sample(range(len(operands)), min(len(operands), 2)):
        for pattern, values in EXTREMES.items():
            if rng.random() < 0.7:
                operands[number] = re.sub(pattern, rng.choice(values), operands[number], count=1)
    return instruction._replace(operands=tuple(operands))


@pytest.mark.slow
@pytest.mark.parametrize("source", KERNELS)
@pytest.mark.parametrize("way", ["emulated", "sanitized"])
def test_extreme_operands(request, monkeypatch, source, way):
    """These need no disassembler, so many can be tried."""
    launch = request.getfixturevalue(way)(f"emulator/{source}")
    locate, kind, outcomes = launch.module.locate, type(launch.program), set()
    for seed in range(2 * ROUNDS):

        def damaged(pc, seed=seed):
            located, rng = locate(pc), random.Random(seed << 32 | pc)
            if not located.instruction or rng.random() > 0.05:
                return located
            return located._replace(instruction=with_extreme_operands(located.instruction, rng))

        monkeypatch.setattr(launch.module, "locate", damaged)
        launch.program, rng = kind(launch.module), random.Random(seed)
        outcomes.add(ends(launch, rng.choice(KERNELS[source]), rng))
    assert True in outcomes
    assert False in outcomes or way == "sanitized"  # which has findings in place of faults


@pytest.mark.slow
def test_damaged_cubins(cubin, loaded):
    original, outcomes = cubin("emulator/integers.cu", "sm_90").read_bytes(), set()
    for seed in range(ROUNDS // 4):
        rng, data = random.Random(seed), bytearray(original)
        for _ in range(rng.choice([1, 4, 16])):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            launch = loaded(bytes(data))
        except SassprobeError:
            continue
        outcomes.update(ends(launch, kernel, rng) for kernel in KERNELS["integers.cu"])
    assert outcomes == {True, False}
