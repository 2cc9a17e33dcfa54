"""What symbolic execution of one side has found, apart from its memory."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from sassprobe.emulator.program import Program
from sassprobe.emulator.sanitizer.sites import Sites
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import FALSE, Expr, variable
from sassprobe.prover.code import Step
from sassprobe.prover.conditions import NEVER, Condition, Conditions
from sassprobe.prover.decider import Decider


class NeedsWarp(Exception):
    """One thread cannot be followed alone, since its warp's other lanes play a part."""


@dataclass(frozen=True)
class Undefined:
    """A value that nothing wrote. No two are taken to be equal."""

    side: int
    number: int


class Run:
    def __init__(
        self,
        side: int,
        program: Program,
        kernel: str,
        decider: Decider,
        assuming: Expr,
        most_trips: int,
    ) -> None:
        """`most_trips` bounds each loop whose end depends on the input."""
        self.program, self.kernel, self.decider, self.work = program, kernel, decider, decider.work
        self.most_trips = most_trips
        self.conditions = Conditions(self.work)
        # When it traps, when it reaches outside its memory, and when a loop was not followed on.
        self.traps = self.faults = self.cut = FALSE
        self.loop_tests: dict[Expr, None] = {}  # when it reaches a jump back, and when it takes one
        self.limits: dict[str, None] = {}  # for `Proved`
        self.origins: dict[Expr, int] = {}  # the pc that first computed a term, in that order
        self._side, self._assuming, self._numbers = side, assuming, count()
        self._sites = Sites(program.module)
        self._steps: dict[int, Step] = {}

    def step(self, pc: int) -> Step:
        if pc not in self._steps:
            self._steps[pc] = Step(self.program, self._sites, pc, self.work)
        return self._steps[pc]

    def undefined(self, width: int = 32) -> Expr:
        return variable(Undefined(self._side, next(self._numbers)), width)

    def is_possible(self, condition: Condition, truth: Expr | None = None) -> bool:
        """False only if that is proved."""
        if condition == NEVER or truth is FALSE:
            return False
        holds = self.conditions.truth(condition)
        return self.decider.may_hold(self._assuming & (holds if truth is None else holds & truth))

    def refuse(self, condition: Condition, reason: str) -> None:
        """Code that the prover cannot follow does no harm if nothing reaches it."""
        if self.is_possible(condition):
            raise Unfinished(reason)
