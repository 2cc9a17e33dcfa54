"""The `verify` rule: optimised SASS against the same PTX under `ptxas -O0`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe._limits import VERIFY_WORK
from sassprobe.backends.jobs import Answer
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.loading.requests import Loaded, Progress
from sassprobe.measure.emulation import emulate
from sassprobe.measure.launches import launch_for
from sassprobe.measure.sanitizing import Asked
from sassprobe.prover.comparison import Options
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Details, Result
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel
from sassprobe.verify.assembly import Assemblies, Assembly
from sassprobe.verify.job import SameResults
from sassprobe.verify.reproducer import reproducer
from sassprobe.verify.subjects import Runnable, is_only_a_callee, runnables

_NAMES = "optimised", "ptxas -O0"
_UNFUSED = "with --fmad=false on both sides"


class _Case(NamedTuple):
    skip: Result  # what it comes to if nothing is decided
    job: SameResults
    assembly: Assembly

    @property
    def symbol(self) -> str:
        return self.job.subject.symbol


def verify_all(asked: Sequence[Asked], toolkit: Toolkit, progress: Progress) -> list[Result]:
    results, due = [], {}
    for loaded, rule, origin in asked:
        function = loaded.function
        skip = Result(loaded.request.label, rule, SKIPPED, function, origin)
        try:
            unmet = rule.conditions.unmet(function.arch, function.cuda)
        except SassprobeError as error:
            results.append(replace(skip, status=ERROR, message=str(error)))
            continue
        if unmet or is_only_a_callee(loaded):
            message = unmet or "it is verified within the kernels that call it"
            results.append(replace(skip, message=message, applies=False))
        else:
            due[skip] = loaded
    cases, undone = _cases(due, toolkit, progress)
    return [*results, *undone, *_decide(cases, toolkit, progress)]


def _cases(
    due: Mapping[Result, Loaded], toolkit: Toolkit, progress: Progress
) -> tuple[list[_Case], list[Result]]:
    """With the results of the functions that have nothing to be compared with."""
    subjects = runnables(list(dict.fromkeys(due.values())), toolkit, progress)
    undone, by_cubin = [], dict[bytes, dict[Result, Runnable]]()
    for skip, loaded in due.items():
        if isinstance(subject := subjects[loaded], Runnable):
            by_cubin.setdefault(subject.cubin, {})[skip] = subject
        else:
            undone.append(replace(skip, message=str(subject)))
    assemblies = Assemblies(toolkit)

    def assemble(cubin: bytes) -> Assembly | SassprobeError:
        symbols = {subject.symbol for subject in by_cubin[cubin].values()}
        try:
            assembly = assemblies.of(cubin, symbols, due[next(iter(by_cubin[cubin]))])
            _ = assembly.reference
        except SassprobeError as error:
            return error
        return assembly

    cases = []
    assembled = zip(by_cubin, in_parallel(assemble, list(by_cubin), toolkit.jobs), strict=True)
    for done, (cubin, assembly) in enumerate(assembled, 1):
        progress("assembling", done, len(by_cubin))
        for skip, subject in by_cubin[cubin].items():
            if isinstance(assembly, SassprobeError):
                status = SKIPPED if isinstance(assembly, Unfinished) else ERROR
                undone.append(replace(skip, status=status, message=str(assembly)))
            elif subject.symbol not in assembly.symbols:
                undone.append(replace(skip, message="the PTX beside it has no such kernel"))
            else:
                cases.append(_Case(skip, _job(skip, due[skip], subject, assembly), assembly))
    return cases, undone


def _job(skip: Result, loaded: Loaded, subject: Runnable, assembly: Assembly) -> SameResults:
    assert skip.rule
    launch = launch_for(loaded.function, skip.rule.launch) if skip.rule.launch else None
    work = None if launch else VERIFY_WORK.value
    block, names = loaded.function.launch.block, loaded.parameter_names
    return SameResults(
        subject,
        Runnable(assembly.reference, subject.symbol),
        _NAMES,
        # PTX does not say which NaN an operation gives.
        Options(
            work=work,
            any_nan=True,
            keeps_launch=True,
            has_one_ptx=True,
            block=block,
            parameter_names=names,
        ),
        launch,
        varies_integers=True,
    )


def _decide(cases: Sequence[_Case], toolkit: Toolkit, progress: Progress) -> list[Result]:
    """The reference only guesses which sums were fused, so a difference from it proves nothing."""
    results, again = [], []
    answers = emulate([case.job for case in cases], toolkit, progress)
    for case, answer in zip(cases, answers, strict=True):
        assembly, subject = case.assembly, case.job.subject
        try:
            is_final = answer.status in (PASS, ERROR) or not assembly.may_be_fused(case.symbol)
        except Unfinished as error:
            results.append(replace(case.skip, message=str(error)))
            continue
        if is_final:
            results.append(_result(case, answer))
        elif assembly.is_reproduced(case.symbol):
            job = case.job._replace(
                subject=subject._replace(cubin=assembly.unfused),
                reference=Runnable(assembly.unoptimised, subject.symbol),
            )
            again.append(case._replace(job=job))
        elif answer.status is FAIL:
            message = (
                f"it differs, but perhaps only by fused roundings: ptxas {assembly.compiler.tool} "
                "does not give its SASS again; name the toolkit that built it with --cuda"
            )
            results.append(replace(case.skip, message=message))
        else:
            results.append(_result(case, answer))
    answers = emulate([case.job for case in again], toolkit, progress)
    return [
        *results,
        *(_result(*pair, is_unfused=True) for pair in zip(again, answers, strict=True)),
    ]


def _result(case: _Case, answer: Answer, is_unfused: bool = False) -> Result:
    skip, data = case.skip, {**answer.data, "ran_on": "cpu"}
    if answer.status is SKIPPED:
        is_out_of_work = case.job.options.work and VERIFY_WORK.what in answer.message
        cure = f"; set {VERIFY_WORK.variable} to raise it" if is_out_of_work else ""
        return replace(skip, message=answer.message + cure)
    if answer.status is PASS:
        limits = [_UNFUSED] if is_unfused else []
        message = ", ".join([f"the same as under ptxas -O0 {answer.message}", *limits])
        data["limits"] = [*data["limits"], *limits]
        return replace(skip, status=PASS, message=message, data=data)
    if "counterexample" not in data:  # a problem function's failure says nothing of the kernel
        return replace(skip, status=ERROR, message=answer.message)
    first, _, evidence = answer.message.partition("\n")
    first = first.replace("differs", "it differs from the same PTX under ptxas -O0", 1)
    message = f"{first}, {_UNFUSED}\n{evidence}" if is_unfused else f"{first}\n{evidence}"
    launch = data["counterexample"].pop("launch", None)
    files = reproducer(case.assembly, case.symbol, is_unfused, evidence, launch)
    return replace(skip, status=FAIL, message=message, data=data, details=Details(reproducer=files))
