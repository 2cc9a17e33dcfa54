"""Generating the kernels that a job needs, and checking their SASS. This runs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from sassprobe.analysis.body import Body
from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.occupancy import WARP
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.requests import Progress
from sassprobe.measure.timing import TIMED_THREADS, Loop, Timing
from sassprobe.probe.build import Build
from sassprobe.probe.harness import Harness, Subject, Untimeable, audit_loop, describing_kernel
from sassprobe.sass.function import Function
from sassprobe.sass.launch import Block, Launch
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel

_Prepared = TypeVar("_Prepared")
_NEAR = 0.15


class Generated(NamedTuple):
    cubin: bytes
    kernels: Mapping[str, Function]


# Adds its kernels to a harness, and returns what to do once they are compiled.
Order = Callable[[Harness], Callable[[Generated], _Prepared]]


def generate(
    orders: Sequence[tuple[Build, Order[_Prepared]]], toolkit: Toolkit, progress: Progress
) -> list[_Prepared | SassprobeError]:
    """A file's orders share one compilation. If one spoils it, each is tried apart."""
    outcomes: dict[int, _Prepared | SassprobeError] = {}
    for together in (True, False):
        shared: dict[Build, Harness] = {}
        placed = {}
        for number, (build, order) in enumerate(orders):
            if number in outcomes:
                continue
            harness = shared.setdefault(build, Harness(build)) if together else Harness(build)
            try:
                placed[number] = harness, order(harness)
            except SassprobeError as error:
                outcomes[number] = error
        harnesses = list(dict.fromkeys(harness for harness, _ in placed.values()))
        with toolkit.cache.one_look():
            compiled = _compile(harnesses, toolkit, progress)
        for number, (harness, finish) in placed.items():
            generated = compiled[harness]
            if isinstance(generated, Generated):
                try:
                    outcomes[number] = finish(generated)
                except SassprobeError as error:
                    outcomes[number] = error
            elif not together:
                outcomes[number] = generated
    return [outcomes[number] for number in range(len(orders))]


def _compile(
    harnesses: Sequence[Harness], toolkit: Toolkit, progress: Progress
) -> dict[Harness, Generated | SassprobeError]:
    def compile_one(harness: Harness) -> bytes | SassprobeError:
        try:
            return harness.compile(toolkit)
        except SassprobeError as error:
            return error

    def is_checked(_image: Image, symbol: str) -> bool:
        return symbol.startswith(("sassprobe_apply", "sassprobe_time")) or "9result_ofI" in symbol

    outcomes: dict[Harness, Generated | SassprobeError] = {}
    owners: dict[Image, Harness] = {}
    cubins = in_parallel(compile_one, harnesses, toolkit.jobs)
    for done, (harness, cubin) in enumerate(zip(harnesses, cubins, strict=True), 1):
        progress("generating kernels", done, len(harnesses))
        if isinstance(cubin, bytes):
            owners[Image.of_cubin(cubin)] = harness
        else:
            outcomes[harness] = cubin
    for wave in scan(owners, toolkit, Demand(EVERYTHING), is_checked):
        for image, functions, error in wave:
            kernels = {function.symbol: function for function in functions}
            outcomes[owners[image]] = error or Generated(image.read(), kernels)
    return outcomes


class Loops:
    """The generated loops that time one function, of which the fastest sound one counts."""

    def __init__(self, harness: Harness, subject: Subject, latency: bool) -> None:
        self._subject, self._latency = subject, latency
        self._describe = describing_kernel(harness.add_function(subject))
        self._candidates = harness.add_loops(subject, latency)
        self.extras: dict[str, dict[str, float]] = {}
        self._kernels: Mapping[str, Function] = {}

    def sound(self, generated: Generated) -> Iterator[Loop]:
        """Raises at the end if none was."""
        refusals, self._kernels = [], generated.kernels
        for loop in self._candidates:
            try:
                kernel = generated.kernels[loop.kernel]
                self.extras[loop.kernel] = audit_loop(self._subject, loop, kernel)
            except InputError as error:
                refusals.append(error)
            else:
                yield Loop(self._describe, loop.kernel, loop.calls, self._latency)
        if not self.extras:
            refusal = next(
                (error for error in refusals if isinstance(error, Untimeable)), refusals[0]
            )
            raise type(refusal)(f"no figure for {self._subject.function.name}: {refusal}")

    def best(self, timings: Mapping[str, Timing]) -> tuple[Timing, dict[str, float]]:
        kernel = self._fastest(timings)
        return timings[kernel], self.extras[kernel]

    def _fastest(self, timings: Mapping[str, Timing]) -> str:
        return min(self.extras, key=lambda kernel: timings[kernel].cycles)

    def bound(self, timings: Mapping[str, Timing]) -> str:
        """What the cycle model says bounds the fastest, if it comes near the measured time."""
        from sassprobe.analysis.cycles.prediction import LoopModel  # only `bench` needs it

        kernel = self._fastest(timings)
        launch = Launch(Block(TIMED_THREADS), TIMED_THREADS // WARP)
        body = Body(replace(self._kernels[kernel], launch=launch))
        calls = next(loop.calls for loop in self._candidates if loop.kernel == kernel)
        try:
            predicted = body.loops.main and LoopModel(body, body.loops.main).predict()
        except InputError:
            return ""
        measured = timings[kernel].cycles * calls * TIMED_THREADS
        is_near = predicted and abs(predicted.cycles / measured - 1) <= _NEAR
        return predicted.cause.text if predicted and is_near else ""


def describe_extras(extras: Mapping[str, float]) -> str:
    """Below a twentieth for each call there is only the loop's own counter and branch."""
    return ", ".join(f"{n:g} {opcode}" for opcode, n in extras.items() if n >= 0.05)
