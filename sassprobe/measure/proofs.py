"""`proves`, and the short proof that `equals` tries first. Both run on the CPU."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from sassprobe._limits import PROOF_WORK, SHORT_PROOF_WORK
from sassprobe.backends.arguments import geometry_of
from sassprobe.backends.cpu import Cpu
from sassprobe.backends.device import Processor
from sassprobe.backends.jobs import Answer, Heartbeat
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.layouts import Layout
from sassprobe.measure.equivalence import SUPPORT_ON_CPU, SUPPORT_SOURCE, Equals
from sassprobe.measure.inputs import count_text, domains_of
from sassprobe.measure.problems import Setting, problems_of
from sassprobe.measure.trials import describe
from sassprobe.prover.any_launch import TRIPS, compare_kernels
from sassprobe.prover.comparison import Options, for_trips
from sassprobe.prover.functions import Signature, compare_functions
from sassprobe.prover.launches import Call, compare_launches
from sassprobe.prover.memory import IF_COPIES_ARE_AWAITED
from sassprobe.prover.verdicts import Differs, Proved, Side, Unknown
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED
from sassprobe.rules.launches import PythonFunction
from sassprobe.rules.steps import Bounds, Range
from sassprobe.sass.launch import Block
from sassprobe.sass.names import qualified_name
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

_FEW_INPUTS = 1 << 24
_BEAT_SECONDS = 0.25


class FunctionProof(NamedTuple):
    cubin: bytes
    describe: str  # kernels of the cubin
    kernels: tuple[str, str]
    names: tuple[str, str]
    bounds: Bounds
    ranges: dict[int, Range]  # by the argument's position
    trips: int | None
    arguments: tuple[str, ...]  # their names, as far as the source shows
    work: int | None = None  # by default, PROOF_WORK

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        arguments, result = describe(module, self.describe)
        inputs = _count(arguments, self.ranges)
        a, b = (Side(self.cubin, *side) for side in zip(self.kernels, self.names, strict=True))
        signature = Signature(arguments, result, self.ranges)
        options = _options(self.bounds, self.trips, self.arguments)._replace(work=self.work)
        with beating(heartbeat):
            verdict = compare_functions((a, b), signature, options, toolkit_of(module))
        if not isinstance(verdict, Proved):
            return unproved(verdict, self.names)
        if self.trips and for_trips(self.trips) in verdict.limits:
            data = {"exhaustive": False, "method": "proof"}
            return Answer(PASS, f"proved {', '.join(verdict.limits)}", data)
        said = " ".join([f"proved for all {count_text(inputs)} inputs", *verdict.limits])
        return Answer(PASS, said, {"inputs": inputs, "exhaustive": True, "method": verdict.method})


class ProofOrSweep(NamedTuple):
    """`proves` on functions. If they have few inputs and no short proof, each input is run."""

    cubin: bytes
    proof: FunctionProof
    run: Equals  # without its `support`, which is rarely needed

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        arguments, _ = describe(module, self.proof.describe)
        if self.run.exchanges or _count(arguments, self.proof.ranges) > _FEW_INPUTS:
            return self.proof.perform(module, heartbeat)
        work = min(SHORT_PROOF_WORK.value, PROOF_WORK.value)
        answer = self.proof._replace(work=work).perform(module, heartbeat)
        if answer.status is not SKIPPED:
            return answer
        return self._swept(module, heartbeat) or self.proof.perform(module, heartbeat)

    def _swept(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer | None:
        with beating(heartbeat):
            support = compile_source(toolkit_of(module), SUPPORT_SOURCE, SUPPORT_ON_CPU).cubin
        answer = self.run._replace(support=support).perform(module, heartbeat)
        if answer.status is PASS and answer.data["exhaustive"]:
            said = f"proved for all {count_text(answer.data['inputs'])} inputs, by running each"
            return replace(answer, message=said)
        if answer.status is not FAIL or "results" not in answer.data:
            return None
        shown, names = answer.data["arguments"], Options(parameter_names=self.proof.arguments)
        inputs = [f"{names.name_of(n, len(shown))}: {value}" for n, value in enumerate(shown)]
        ours, theirs = answer.data["results"]
        return unproved(Differs(inputs, "", (ours, theirs), ""), self.proof.names)


class KernelProof(NamedTuple):
    cubin: bytes
    kernels: tuple[str, str]
    arguments: tuple[str, ...]  # their names, as far as the source shows
    problem: PythonFunction
    bounds: Bounds
    trips: int | None

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        a, b = _kernel_sides(self.cubin, self.kernels)
        options, toolkit = _options(self.bounds, self.trips, self.arguments), toolkit_of(module)
        count, limits = 0, dict[str, None]()
        for problem in problems_of(self.problem, Kernel(module, a.symbol)):
            calls = call_of(problem.ours, module), call_of(problem.rivals, module)
            with beating(heartbeat):
                verdict = compare_launches((a, b), calls, options, toolkit)
            if not isinstance(verdict, Proved):
                return unproved(verdict, (a.name, b.name), problem.name)
            count, limits = count + 1, limits | dict.fromkeys(verdict.limits)
        said = f"{f'each of {count} problems is ' if count > 1 else ''}proved {', '.join(limits)}"
        return Answer(PASS, said, {"problems": count, "method": "proof"})


class AnyLaunchProof(NamedTuple):
    cubin: bytes
    kernels: tuple[str, str]
    arguments: tuple[str, ...]  # their names, as far as the source shows
    trips: int | None
    block: Block | None  # the only shape that it is meant for

    def perform(self, module: LoadedCubin, heartbeat: Heartbeat) -> Answer:
        a, b = _kernel_sides(self.cubin, self.kernels)
        options = Options(trips=self.trips, block=self.block, parameter_names=self.arguments)
        with beating(heartbeat):
            verdict = compare_kernels((a, b), options, toolkit_of(module))
        if not isinstance(verdict, Proved):
            return unproved(verdict, (a.name, b.name))
        if IF_COPIES_ARE_AWAITED in verdict.limits:
            return Answer(SKIPPED, "its waits for cp.async need a launch; add `with FILE.py:FUNC`")
        if not self.trips and for_trips(TRIPS) in verdict.limits:
            cure = f"add `up to {TRIPS} trips`, for which it holds, or `with FILE.py:FUNC`"
            return Answer(SKIPPED, f"the launch decides how often a loop runs; {cure}")
        said = ", ".join(["proved for any launch", *verdict.limits])
        return Answer(PASS, said, {"method": "proof"})


def _count(arguments: Sequence[Layout], ranges: dict[int, Range]) -> int:
    return math.prod(lane.size for lanes in domains_of(arguments, ranges) for lane in lanes)


def _kernel_sides(cubin: bytes, symbols: tuple[str, str]) -> list[Side]:
    return [Side(cubin, symbol, qualified_name(symbol)) for symbol in symbols]


def _options(bounds: Bounds, trips: int | None, names: tuple[str, ...]) -> Options:
    return Options(bounds, may_trap=False, trips=trips, needs_output=True, parameter_names=names)


def toolkit_of(module: LoadedCubin) -> Toolkit:
    assert isinstance(module.backend, Cpu)
    return module.backend.toolkit


def call_of(setting: Setting, module: LoadedCubin) -> Call:
    defaults: dict[str, Any] = {"shared": 0, "cluster": None}
    geometry = geometry_of(**defaults | setting.geometry)
    return Call(setting.arguments, geometry, tuple(module.variables.items()))


@contextmanager
def beating(heartbeat: Heartbeat) -> Iterator[None]:
    """A proof's work is bounded by a count, so it must not look like a hang."""
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.wait(_BEAT_SECONDS):
            heartbeat()

    beater = threading.Thread(target=beat)
    beater.start()
    try:
        yield
    finally:
        is_over.set()
        beater.join()


def unproved(verdict: Differs | Unknown, names: tuple[str, str], problem: str = "") -> Answer:
    within = f" in {problem}" if problem else ""
    if isinstance(verdict, Unknown):
        return Answer(SKIPPED, verdict.reason + within, is_repeatable=verdict.is_repeatable)
    by = f", by {verdict.error}" if verdict.error not in ("", "0 ulp") else ""
    lines = [f"differs{within}{by}", *(f"  {line}" for line in verdict.lines(names))]
    data: dict[str, Any] = {"method": "proof", "counterexample": verdict.as_json()}
    return Answer(FAIL, "\n".join(lines), data)


def as_proves(answer: Answer) -> Answer:
    """Only a proof passes, and only a counterexample fails."""
    if answer.status in (PASS, ERROR) or "counterexample" in answer.data:
        return answer
    return Answer(ERROR, f"neither proved nor refuted: {answer.message}")


def with_proof(run: Answer, place: Processor, proof: Answer | None) -> tuple[Answer, Processor]:
    """What `equals` says after a run and a short proof, and where that was found."""
    found = proof and proof.data.get("counterexample")
    if run.status is FAIL and found:
        return replace(run, data=run.data | {"counterexample": found}), place
    is_settled = run.status in (FAIL, ERROR) or run.data.get("exhaustive")
    if is_settled or proof is None or not (found or proof.status is PASS):
        return run, place
    if found or run.status is SKIPPED:
        return proof, "cpu"
    return Answer(PASS, f"{proof.message}; it {run.message}", run.data | proof.data), place
