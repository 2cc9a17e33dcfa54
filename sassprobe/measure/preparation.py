"""From one step to the job that tests it. This runs nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from sassprobe._limits import SHORT_PROOF_WORK
from sassprobe.backends.device import Processor
from sassprobe.backends.jobs import Answer, Job
from sassprobe.binary.cubin import Cubin
from sassprobe.errors import InputError, SassprobeError, did_you_mean
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.equivalence import SUPPORT_ON_CPU, SUPPORT_SOURCE, Equals
from sassprobe.measure.generation import Generated, Loops, describe_extras, generate
from sassprobe.measure.inspection import constants_in, depends_on_other_lanes, unset_constants_in
from sassprobe.measure.kernel_comparison import KernelComparison
from sassprobe.measure.proofs import AnyLaunchProof, FunctionProof, KernelProof, ProofOrSweep
from sassprobe.measure.run_function import Run
from sassprobe.measure.step import Step
from sassprobe.measure.timing import Time
from sassprobe.probe.build import Build
from sassprobe.probe.directives import Probe
from sassprobe.probe.harness import (
    Harness,
    Subject,
    describing_kernel,
    require_expected,
    result_type,
)
from sassprobe.results import FAIL, PASS
from sassprobe.rules.steps import Range
from sassprobe.sass.names import KernelFilter, parameter_list, template_arguments
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

_INTEGER = re.compile(r"(?:(?:unsigned|signed|char|short|int|long|bool) ?)+")


class Prepared(NamedTuple):
    job: Job
    interpret: Callable[[Answer], Answer] = lambda answer: answer
    caution: str = ""
    proof: FunctionProof | None = None  # to try first


def prepare_steps(
    places: Mapping[Step, Processor | None],
    compiled: Mapping[Build, Sequence[Loaded]],
    toolkit: Toolkit,
    progress: Progress,
) -> dict[Step, Prepared | SassprobeError]:
    """A step with no place is only rehearsed."""

    @cache
    def support(arch: Arch) -> bytes:
        return compile_source(toolkit, SUPPORT_SOURCE, arch).cubin

    prepared: dict[Step, Prepared | SassprobeError] = {}
    orders = {}
    for step, place in places.items():
        try:
            step.assertion.require_fitting_kind("kernel" if step.function.is_kernel else "device")
            if step.function.is_kernel:
                prepared[step] = _prepare_launches(step, compiled[step.build])
            elif step.assertion.verb == "proves":
                orders[step] = partial(_order_equals, step, b"")
            elif step.assertion.verb == "equals":
                arch = step.function.arch if place == "gpu" else SUPPORT_ON_CPU
                orders[step] = partial(_order_equals, step, support(arch) if place else b"")
            else:
                rival = _rival_of(step, compiled[step.build])
                orders[step] = partial(_order_faster, step, rival, place is not None)
        except SassprobeError as error:
            prepared[step] = error
    outcomes = generate([(step.build, order) for step, order in orders.items()], toolkit, progress)
    return prepared | dict(zip(orders, outcomes, strict=True))


def _prepare_launches(step: Step, compiled: Sequence[Loaded]) -> Prepared:
    """For a kernel, which runs from the very cubin that was checked."""
    assertion, symbol, cubin = step.assertion, step.function.symbol, step.cubin
    if assertion.verb == "run":
        assert assertion.python
        return Prepared(Run(cubin, symbol, assertion.python))
    named = step.build.source.resolve(assertion.name, step.probe)
    wanted = KernelFilter([_qualified(assertion.name, named)])
    kernels = [other for other in Cubin(cubin).parameters() if wanted.matches(other)]
    if named:  # a glob would take in its namesakes in other namespaces
        origins = (o for by_symbol in step.build.origins.values() for o in by_symbol.values())
        named_symbols = {origin.symbol for origin in origins if origin.probe in named}
        kernels = [other for other in kernels if other in named_symbols]
    rival = _counterpart(step, kernels, "kernel")
    names = tuple(step.probe.declaration.parameter_names)
    pair, problem, bounds = (symbol, rival), assertion.problem, assertion.bounds
    if problem is None:
        block = step.function.launch.block
        return Prepared(AnyLaunchProof(cubin, pair, names, assertion.trips, block))
    if assertion.verb == "proves":
        return Prepared(KernelProof(cubin, pair, names, problem, bounds, assertion.trips))
    functions = (other.function for other in compiled if other.function.symbol == rival)
    unset = unset_constants_in(cubin, [step.function, *functions])
    return Prepared(KernelComparison(cubin, pair, names, problem, bounds, assertion.ratio, unset))


def _qualified(name: str, named: Sequence[Probe]) -> str:
    return named[0].name + "".join(name.partition("<")[1:]) if named else name


def _counterpart(step: Step, symbols: Sequence[str], kind: str) -> str:
    """Among the functions that its NAME may mean."""
    name, subject_symbol = step.assertion.name, step.function.symbol
    others = [symbol for symbol in symbols if symbol != subject_symbol]
    arguments = template_arguments(subject_symbol) if "<" not in name else ""
    same = [other for other in others if template_arguments(other) in (arguments, "")]
    # A template with other parameters has no instance with the same arguments.
    is_alike = any(template_arguments(o).count(",") == arguments.count(",") for o in others)
    if arguments and (same or is_alike):
        others = same
    others = [o for o in others if parameter_list(o) == parameter_list(subject_symbol)] or others
    if len(others) != 1:
        cure = "; instantiate it" if arguments and not others else ""
        raise InputError(
            f"{name}{arguments if cure else ''} must be one other {kind} of this file, compiled "
            f"for {step.function.arch}; found {len(others)}{cure}"
        )
    return others[0]


def _rival_of(step: Step, compiled: Sequence[Loaded]) -> Subject:
    named = step.build.source.resolve(step.assertion.name, step.probe)
    arguments = step.assertion.name.replace(" ", "").partition("<")[2]
    rivals = {
        other.function.symbol: Subject(other.function, other.probe)
        for other in compiled
        if other.probe and other.probe in named and not other.function.is_kernel
        if other.function.name.replace(" ", "").endswith(arguments)
    }
    return rivals[_counterpart(step, list(rivals), "__device__ function")]


def _order_equals(step: Step, support: bytes, harness: Harness) -> Callable[[Generated], Prepared]:
    subject, assertion, ranges = step.subject, step.assertion, _ranges_by_position(step)
    identifier = harness.add_function(subject)
    apply = harness.add_apply(identifier)
    other = None if assertion.python else _add_reference(step, harness, identifier)
    reference = assertion.python or harness.add_apply(other or "", same_size_as=identifier)

    def prepare(generated: Generated) -> Prepared:
        require_expected(subject, generated.kernels[apply])
        names = subject.function.name, str(assertion.python or assertion.name)
        kernels = [generated.kernels[k] for k in (apply, reference) if isinstance(k, str)]
        job = Equals(
            generated.cubin,
            support,
            describing_kernel(identifier),
            apply,
            reference,
            names,
            assertion.bounds,
            ranges,
            constants_in(kernels),
            depends_on_other_lanes(subject.function, kernels),
            unset_constants_in(generated.cubin, kernels),
        )
        ours, theirs = (
            result_type(generated.kernels, side) for side in (identifier, other or identifier)
        )
        if list(assertion.bounds) == ["ulp"] and _INTEGER.fullmatch(ours):
            raise InputError(f"`within N ulp` needs a floating-point result; for {ours}, use `abs`")
        caution = f"{names[0]} returns {ours} and {names[1]} {theirs}; both are read as {ours}"
        prepared = Prepared(job, caution=caution if ours != theirs else "")
        if not isinstance(reference, str):
            return prepared
        pair, bounds = (apply, reference), assertion.bounds
        arguments = tuple(step.probe.declaration.parameter_names)
        proof = FunctionProof(
            job.cubin, job.describe, pair, names, bounds, ranges, assertion.trips, arguments
        )
        if assertion.verb == "proves":
            return prepared._replace(job=ProofOrSweep(job.cubin, proof, job))
        work = SHORT_PROOF_WORK.value
        return prepared._replace(proof=proof._replace(work=work) if work else None)

    return prepare


def _ranges_by_position(step: Step) -> dict[int, Range]:
    names = step.probe.declaration.parameter_names
    for name in step.assertion.ranges:
        if name not in names:
            raise InputError(
                f"it has no argument {name!r}{did_you_mean(name, names)} Its arguments are "
                f"{', '.join(names) or 'not known'}"
            )
    return {names.index(name): span for name, span in step.assertion.ranges.items()}


def _add_reference(step: Step, harness: Harness, identifier: str) -> str:
    name = step.assertion.name
    found = step.build.source.resolve(name, step.probe)
    takes_ours = "<" not in name and any(candidate.declaration.is_template for candidate in found)
    arguments = template_arguments(step.function.symbol) if takes_ours else ""
    reference = harness.add_function(step.subject, _qualified(name, found), arguments)
    if reference == identifier or (step.probe in found and "<" not in name):
        raise InputError("a function always equals itself; name an independent reference")
    return reference


def _order_faster(
    step: Step, rival: Subject, will_run: bool, harness: Harness
) -> Callable[[Generated], Prepared]:
    subject = step.subject
    sides = [Loops(harness, timed, latency=False) for timed in (subject, rival)]

    def prepare(generated: Generated) -> Prepared:
        most = None if will_run else 1  # a rehearsal only has to show that there is one
        loops = (loop for side in sides for loop in islice(side.sound(generated), most))
        return Prepared(Time(generated.cubin, tuple(loops)), interpret)

    def interpret(answer: Answer) -> Answer:
        (ours, our_extras), (theirs, their_extras) = (side.best(answer.data) for side in sides)
        ratio = round(theirs.cycles / ours.cycles, 2)
        lines = [
            f"{ratio:g} times the throughput of {rival.function.name}: "
            f"{1 / ours.cycles:.1f} against {1 / theirs.cycles:.1f} calls per clock per SM"
        ]
        for timed, extras in ((subject, our_extras), (rival, their_extras)):
            if held := describe_extras(extras):
                name = timed.function.name
                lines.append(f"  the loop of {name} also holds, for each call: {held}")
        data = {"ratio": ratio, "spread": round(max(ours.spread, theirs.spread), 4)}
        status = PASS if ratio >= (step.assertion.ratio or 0) else FAIL
        return Answer(status, "\n".join(lines), data, found=ratio)

    return prepare
