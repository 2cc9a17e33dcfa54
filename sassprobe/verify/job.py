"""The worker's job: whether two builds of one function compute the same."""

from __future__ import annotations

import math
from typing import NamedTuple

from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.triton_launches import with_tritons_part
from sassprobe.errors import Unfinished
from sassprobe.measure.inputs import count_text, domains_of
from sassprobe.measure.launches import materialise
from sassprobe.measure.problems import Setting
from sassprobe.measure.proofs import beating, call_of, toolkit_of, unproved
from sassprobe.measure.trials import describe
from sassprobe.prover.any_launch import TRIPS, compare_kernels
from sassprobe.prover.comparison import Options
from sassprobe.prover.functions import Signature, compare_functions
from sassprobe.prover.launches import compare_launches
from sassprobe.prover.verdicts import Differs, Proved, Side, Unknown, Verdict
from sassprobe.results import PASS
from sassprobe.rules.launches import LaunchDescription
from sassprobe.verify.subjects import Runnable


class SameResults(NamedTuple):
    """Its status is SKIPPED if the prover cannot decide."""

    subject: Runnable
    reference: Runnable
    names: tuple[str, str]
    options: Options
    launch: LaunchDescription | None = None  # for kernels
    varies_integers: bool = False  # those in the launch's buffers, if the prover can
    has_rival: bool = False  # whether the reference takes a problem's `rival` launch

    @property
    def cubin(self) -> bytes:
        return self.subject.cubin

    @property
    def _sides(self) -> tuple[Side, Side]:
        pairs = zip((self.subject, self.reference), self.names, strict=True)
        a, b = (Side(side.cubin, side.symbol, name) for side, name in pairs)
        return a, b

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        if self.launch and not self.subject.describe:
            return self._for_launch(self.launch, module, heartbeat)
        with beating(heartbeat):
            if self.subject.describe:
                return self._for_all_arguments(module)
            verdict = compare_kernels(self._sides, self.options, toolkit_of(module))
        return self._answer(verdict, "for any launch")

    def _answer(self, verdict: Verdict, extent: str = "", problem: str = "") -> Answer:
        if not isinstance(verdict, Proved):
            return unproved(verdict, self.names, problem)
        said = ", ".join(filter(None, (extent, *verdict.limits)))
        return Answer(PASS, said, {"method": verdict.method, "limits": list(verdict.limits)})

    def _for_all_arguments(self, module: LoadedCubin) -> Answer:
        arguments, result = describe(module, self.subject.describe)
        if self.reference.describe:
            other = LoadedCubin(module.backend, self.reference.cubin)
            if describe(other, self.reference.describe) != (arguments, result):
                raise Unfinished("the types of their arguments or results differ")
        signature, toolkit = Signature(arguments, result, {}), toolkit_of(module)
        verdict = compare_functions(self._sides, signature, self.options, toolkit)
        if isinstance(verdict, Unknown):  # it may have a loop that its input ends
            options = self.options._replace(trips=TRIPS)
            verdict = compare_functions(self._sides, signature, options, toolkit)
        inputs = math.prod(lane.size for lanes in domains_of(arguments, {}) for lane in lanes)
        is_limited = isinstance(verdict, Proved) and verdict.limits
        return self._answer(verdict, "" if is_limited else f"for all {count_text(inputs)} inputs")

    def _for_launch(
        self, launch: LaunchDescription, module: LoadedCubin, heartbeat: Heartbeat
    ) -> Answer:
        count, limits = 0, dict[str, None]()
        kernel = Kernel(module, self.subject.symbol)
        for problem in materialise(launch, kernel, self.subject.variant):
            theirs = problem.rivals if self.has_rival else problem.ours
            if self.has_rival and (variant := self.reference.variant):
                other = LoadedCubin(module.backend, self.reference.cubin).cubin
                attributes = other.attributes(self.reference.symbol)
                theirs = Setting(*with_tritons_part(*theirs, variant, attributes))
            with beating(heartbeat):
                verdict = self._for_problem(problem.ours, theirs, module)
            if isinstance(verdict, Unknown) and not self.has_rival:
                # One thread is less work than a whole launch.
                with beating(heartbeat):
                    general = compare_kernels(self._sides, self.options, toolkit_of(module))
                if isinstance(general, Proved):
                    return self._answer(general, "for any launch")
            if not isinstance(verdict, Proved):
                return self._answer(verdict, problem=problem.name)
            count, limits = count + 1, limits | dict.fromkeys(verdict.limits)
        extent = f"in each of {count} problems" if count > 1 else ""
        return self._answer(Proved("proof", tuple(limits)), extent)

    def _for_problem(self, ours: Setting, theirs: Setting, module: LoadedCubin) -> Verdict:
        """Integers are often indices, and then the prover needs to know them."""
        calls = call_of(ours, module), call_of(theirs, module)
        question = self._sides, calls, self.options, toolkit_of(module)
        if self.varies_integers:
            verdict = compare_launches(*question, varies_integers=True)
            is_stray = isinstance(verdict, Differs) and not verdict.output  # with other indices
            if not (is_stray or isinstance(verdict, Unknown)):
                return verdict
        return compare_launches(*question)
