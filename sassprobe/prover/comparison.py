"""What every kind of comparison has: both sides loaded, a decider, and replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from sassprobe._limits import PROOF_WORK
from sassprobe.backends.cpu import Cpu
from sassprobe.backends.distances import worst_of
from sassprobe.backends.layouts import Lane
from sassprobe.emulator import running
from sassprobe.emulator.faults import KernelFault
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.memory import Allocation
from sassprobe.emulator.program import Program
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import FALSE, Expr
from sassprobe.prover.claims import Claim
from sassprobe.prover.code import SharingModule, Variables
from sassprobe.prover.decider import Decider
from sassprobe.prover.native import Row
from sassprobe.prover.parting import parting
from sassprobe.prover.replays import described
from sassprobe.prover.run import Run
from sassprobe.prover.solver import SolverFailed
from sassprobe.prover.terms import Model
from sassprobe.prover.verdicts import Differs, Proved, Side
from sassprobe.prover.work import OutOfWork, Work
from sassprobe.rules.steps import Bounds
from sassprobe.sass.geometry import Geometry
from sassprobe.sass.launch import Block
from sassprobe.toolkit.discover import Toolkit

NOT_REPLAYED = "it may differ, but the emulator found no difference on the prover's input"
_BYTE = Lane("u", 1)


class Options(NamedTuple):
    """What a comparison is to decide, and how hard it tries."""

    bounds: Bounds = {}  # noqa: RUF012 (nothing changes it)
    may_trap: bool = True  # then both must trap on the same inputs; otherwise neither may trap
    trips: int | None = None  # of a loop that the input ends. If given, a proof may stop there.
    work: int | None = None  # by default, PROOF_WORK
    needs_output: bool = False  # then a launch on which neither kernel writes is not proved
    any_nan: bool = False  # whether any NaN will do where the second side computes one
    keeps_launch: bool = False  # whether a difference comes with the launch that showed it
    has_one_ptx: bool = False  # then no work has moved between blocks, and no __syncwarp is lost
    block: Block | None = None  # of any launch, if the kernels are meant for only this one
    parameter_names: tuple[str, ...] = ()  # the first side's, as far as its source shows them

    def name_of(self, position: int, parameters: int) -> str:
        """If there are other names than parameters, a macro or a pack hides which is which."""
        is_named = len(self.parameter_names) == len(set(self.parameter_names)) == parameters
        return self.parameter_names[position] if is_named else f"argument {position + 1}"

    def question(self, sides: tuple[Side, Side], *more: object) -> tuple[object, ...]:
        """For the cache of verdicts."""
        return *sides[0], *sides[1], self, self.work is None and PROOF_WORK.value, *more


class Ending(NamedTuple):
    """Of one side on the emulator."""

    fault: str
    contents: dict[Allocation, Row]


class Mismatch(NamedTuple):
    allocation: Allocation
    offset: int
    lane: Lane
    results: tuple[str, str]
    error: str


def for_trips(trips: int) -> str:
    """The limit of a proof that stopped following a loop."""
    return f"for up to {trips} {'trip' if trips == 1 else 'trips'} of each loop"


class Comparison:
    def __init__(self, sides: tuple[Side, Side], options: Options, toolkit: Toolkit) -> None:
        self.sides, self.options, self.cpu = sides, options, Cpu(toolkit)
        self.decider = Decider(Work(options.work), toolkit.cache, options.any_nan, toolkit.jobs)
        self.variables: Variables = {}
        self._last_launch: tuple[bytes, Geometry] | None = None
        programs = {
            cubin: Program(SharingModule(cubin, self.cpu.memory, toolkit, self.variables))
            for cubin in dict.fromkeys(side.cubin for side in sides)
        }
        self.programs = [programs[side.cubin] for side in sides]

    def new_run(self, side: int, assuming: Expr, most_trips: int) -> Run:
        trips = most_trips if self.options.trips is None else self.options.trips
        return Run(
            side, self.programs[side], self.sides[side].symbol, self.decider, assuming, trips
        )

    def new_launch(
        self, side: int, parameters: bytes, geometry: Geometry, block: int | None = None
    ) -> Launch:
        launch = Launch(self.programs[side], self.sides[side].symbol, parameters, geometry)
        self._last_launch = parameters, geometry
        if block is not None:
            launch.choose([block])
        return launch

    @contextmanager
    def following(self, side: int) -> Iterator[None]:
        """It says which side could not be followed."""
        try:
            yield
        except (OutOfWork, SolverFailed):
            raise
        except Unfinished as error:
            raise Unfinished(f"in {self.sides[side].name}, {error}") from None

    def trap_claims(self, runs: tuple[Run, Run]) -> list[Claim]:
        a, b = runs
        traps = (
            Claim(a.traps, b.traps) if self.options.may_trap else Claim(a.traps | b.traps, FALSE)
        )
        return [traps, Claim(a.faults | b.faults, FALSE)]

    def proved(self, runs: tuple[Run, Run], assuming: Expr, limits: Sequence[str] = ()) -> Proved:
        """Once the claims hold wherever no loop was cut."""
        limits = [*limits, *runs[0].limits | runs[1].limits]
        cut, trips = runs[0].cut | runs[1].cut, runs[0].most_trips
        if self.decider.may_hold(assuming & cut):
            if self.options.trips is None:
                raise Unfinished(
                    f"a loop may run more than {trips} times; narrow the input's range, "
                    "or add `up to N trips`"
                )
            if self.decider.example(assuming & ~cut) is None:
                raise Unfinished(f"a loop always runs more than {trips} times")
            limits.append(for_trips(trips))
        return Proved("proof", tuple(limits))

    def emulate(
        self, launch: Callable[[int], Launch], outputs: Sequence[Allocation]
    ) -> list[Ending]:
        """Run each side from the same memory, and leave that as it was."""
        endings = []
        launches = [launch(side) for side in range(2)]
        watched = list(dict.fromkeys([*outputs, *self.variables.values()]))
        before = [allocation.contents.copy() for allocation in watched]
        for started in launches:
            try:
                running.run(started)
                fault = ""
            except KernelFault as error:
                fault = f"a fault: {error.what}"
            endings.append(Ending(fault, {a: a.contents.copy() for a in watched}))
            for allocation, contents in zip(watched, before, strict=True):
                allocation.contents[:] = contents
        return endings

    def faults_differ(self, endings: Sequence[Ending]) -> bool:
        faults = [bool(ending.fault) for ending in endings]
        return any(faults) and not (all(faults) and self.options.may_trap)

    def mismatch(
        self, endings: Sequence[Ending], allocation: Allocation, lane: Lane = _BYTE, stride: int = 0
    ) -> Mismatch | None:
        """The worst among the numbers that lie `stride` bytes apart, or else side by side."""
        stride = stride or lane.size
        shape, strides = len(allocation.contents) // stride, (stride,)
        ours, theirs = (
            np.ndarray(shape, f"u{lane.size}", ending.contents[allocation], lane.offset, strides)
            for ending in endings
        )
        if self.options.any_nan and lane.mantissa:
            are_nans = np.isnan(lane.values(ours)) & np.isnan(lane.values(theirs))
            ours = np.where(are_nans, theirs, ours)
        worst = worst_of(lane, ours, theirs, self.options.bounds)
        if not worst.fails or any(ending.fault for ending in endings):
            return None
        a, b = (lane.show(side[worst.position :][:1]) for side in (ours, theirs))
        # An integer that must be exact may be a code or a mask, whose distance means nothing.
        error = str(worst) if lane.mantissa or self.options.bounds else ""
        return Mismatch(allocation, worst.position * stride + lane.offset, lane, (a, b), error)

    def with_parting(
        self, differs: Differs, runs: tuple[Run, Run], claims: Sequence[Claim], model: Model
    ) -> Differs:
        """The difference stands even if there is no work left to place it."""
        if self.options.keeps_launch and self._last_launch:
            differs = differs._replace(launch=described(*self._last_launch, self.cpu.memory))
        with suppress(OutOfWork):
            for claim in claims:
                if claim.a is not claim.b and model[claim.fails]:
                    places = parting(runs, claim[:2], model.__getitem__, self.decider.samples)
                    return differs._replace(parting=places)
        return differs
