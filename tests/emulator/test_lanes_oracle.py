"""Each lane value, conflict figure and sector figure contains what the emulator sees.

`FUZZ_ROUNDS=2000 pytest tests/emulator/test_lanes_oracle.py -m slow` tries that many kernels.
"""

import ctypes
import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from random_indexing import GLOBAL_WORDS, SHARED_WORDS, Kernel

from sassprobe.analysis import access_costs
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.domain import Apart
from sassprobe.analysis.lanes.threads import PredicateMask, Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.emulator import state
from sassprobe.emulator.faults import KernelFault
from sassprobe.emulator.native.language import U32, view
from sassprobe.emulator.program import Program
from sassprobe.emulator.translation import Call, Translation
from sassprobe.isa import banks
from sassprobe.sass.kinds import Space
from sassprobe.sass.launch import Block, Launch
from sassprobe.sass.operands import FIRST_PREDICATE, FIRST_UNIFORM_PREDICATE, is_predicate

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 30))
FIRST_SEED = int(os.environ.get("FUZZ_SEED", 100))
SEEDS = range(FIRST_SEED, FIRST_SEED + ROUNDS)
PARAMETERS = [(70, 3, 5), (33, 8, 32), (5, 1, 2)]  # n, m and k
MOST_RUNS = 12  # of one instruction in one launch, that are looked at
LANES = np.arange(32)
STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


class Recorder:
    """For each pc, each warp that ran it: its number, its lanes, and the registers that it read."""

    def __init__(self):
        self.runs, self._steps = defaultdict(list), []

    def step_for(self, pc, registers):
        def record(address, _, lanes):
            if lanes and len(self.runs[pc]) < MOST_RUNS:
                held = {register: contents(address, register) for register in registers}
                self.runs[pc].append((state.Warp(address).index, lanes, held))
            return state.Status.NEXT

        self._steps.append(STEP(record))
        return ctypes.cast(self._steps[-1], ctypes.c_void_p).value


def contents(warp, register):
    offset = state.register_offset(register)
    words = view(warp + offset, 32 if state.is_row(offset) else 1, U32).astype(np.int64)
    if FIRST_PREDICATE <= register < FIRST_UNIFORM_PREDICATE:
        return words >> LANES & 1
    return np.broadcast_to(words != 0 if is_predicate(register) else words, 32)


class Recording(Translation):
    def __init__(self, recorder, *arguments):
        super().__init__(*arguments)
        step = recorder.step_for(self.pc, self.operation.reads or ())
        self.calls.append(Call(step, [], self._guard))


def contains(held, warp, lanes, actual):
    """Whether an abstract value allows what these lanes of a warp hold."""
    if isinstance(held, PredicateMask):
        ones = sum(int(actual[lane] << lane) for lane in lanes)
        zeros = sum(1 << int(lane) for lane in lanes) & ~ones
        may, must = held.may >> 32 * warp, held.must >> 32 * warp
        is_split = ones & may & ~must and zeros & may & ~must
        if is_split and held.uniformity is not Uniformity.LANE:
            return False
        fits = ones.bit_count() <= held.if_true.most and zeros.bit_count() <= held.if_false.most
        return fits and not (ones & ~may or zeros & must)
    value = held.value if isinstance(held, Apart) else held
    known = value.cases[:, 32 * warp + lanes] if value.cases.shape[1] > 1 else value.cases
    rest = (actual[lanes] - known) % (1 << 32)
    is_aligned = rest % (1 << value.alignment) == 0
    if isinstance(held, Apart):
        return is_aligned.any(axis=0).all()
    return (is_aligned & (rest == rest[:, :1])).all(axis=1).any()


def cost(access, operation, lanes, held):
    total = np.full(32, access.offset)
    for term in access.operand.terms:
        scale = next((int(name[1:]) for name in term.suffixes if name[0] == "X"), 1)
        total += 0 if term.register is None else held[term.register] * scale
    addresses = {int(lane): int(total[lane]) % (1 << 32) for lane in lanes}
    if access.space is Space.GLOBAL:
        return banks.sectors(addresses)
    wavefronts = banks.wavefronts(access_costs.shared_access(operation), addresses, None)
    return wavefronts.needed / wavefronts.ideal


def complaints(body, site, runs, tally):
    operation, solver = body.operations[site.number], body.lanes
    values = {register: solver.value(site, register) for register in operation.reads or ()}
    running, costs = solver.activity.at(site, solver), []
    accesses = [a for a in body.accesses.at(site) if a.space in (Space.GLOBAL, Space.SHARED)]
    for warp, mask, held in runs:
        lanes = LANES[mask >> LANES & 1 == 1]
        if mask & ~(running.may >> 32 * warp) or len(lanes) > running.quota.most:
            yield f"lanes {mask:#x} of warp {warp} run it, against {running}"
        for register, value in values.items():
            if isinstance(value, Value | Apart | PredicateMask):
                tally["values"] += 1
                if not contains(value, warp, lanes, held[register]):
                    seen = held[register][lanes].tolist()
                    yield f"register {register} is {seen} in warp {warp}, against {value!r}"
        costs += [cost(access, operation, lanes, held) for access in accesses]
    for access in accesses:
        measure = access_costs.sectors if access.space is Space.GLOBAL else access_costs.conflicts
        figure = access_costs.measured(measure, solver, site)
        if isinstance(figure, access_costs.Figure):
            tally["figures"] += 1
            # The low end is for whole warps, and the emulator may run a warp in parts.
            is_whole = sum({warp: mask << 32 * warp for warp, mask, _ in runs}.values())
            has_low = is_whole == running.may and len(runs) < MOST_RUNS
            has_low = has_low and Assumption.FULL_WARPS not in figure.assumptions
            if max(costs) > figure.high or (has_low and max(costs) < figure.low):
                yield f"it costs {max(costs)}, against {figure}"


@pytest.mark.parametrize(
    ("seeds", "block", "arch"),
    [
        (range(4), Block(64), "sm_90"),
        *(
            pytest.param(SEEDS[n::3], *case, marks=pytest.mark.slow)
            for n, case in enumerate(
                [(Block(96), "sm_90"), (Block(16, 4), "sm_80"), (Block(24, 3), "sm_120")]
            )
        ),
    ],
    ids=str,
)
def test_generated_kernels(emulated, write, seeds, block, arch):
    kernels = [Kernel(seed, block) for seed in seeds]
    loaded = emulated(write("lanes.cu", "".join(kernel.source for kernel in kernels)), arch, "-w")
    recorder, module = Recorder(), loaded.module
    loaded.program = Program(module, partial(Recording, recorder))
    memory = np.zeros(GLOBAL_WORDS, np.int32)
    keys = np.random.default_rng(0).integers(1, 64, 256, dtype=np.int32)
    wrong, tally = {}, Counter()
    for kernel in kernels:
        function = module.function(kernel.name)
        body = Body(replace(function, launch=Launch(block), is_kernel=True))
        for parameters in PARAMETERS:
            recorder.runs.clear()
            with suppress(KernelFault):  # what it saw before a stray access still counts
                loaded(
                    kernel.name, memory, memory, keys, *parameters,
                    grid=2, block=tuple(block), shared=2 * SHARED_WORDS,
                )  # fmt: skip
            for pc, runs in recorder.runs.items():
                sites = body.ssa.sites(pc - module.starts[kernel.name])
                if len(sites) == 1:
                    for complaint in complaints(body, sites[0], runs, tally):
                        place = f"{sites[0].address:#x} {body.operations[sites[0].number]}"
                        wrong.setdefault(kernel.name, f"{parameters} {place}: {complaint[:600]}")
    assert not wrong, "\n".join(f"{name} {text}" for name, text in wrong.items())
    assert tally["values"] > 100 * len(kernels) and tally["figures"] > 3 * len(kernels)
