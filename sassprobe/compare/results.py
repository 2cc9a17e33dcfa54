"""`diff --results`: whether two builds compute the same, whatever that costs them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sassprobe.backends.jobs import Answer
from sassprobe.compare.behaviour import context_digest
from sassprobe.compare.diff import has_same_words, read_sides
from sassprobe.compare.float_changes import float_changes
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.pairing import pair_functions
from sassprobe.errors import InputError, SassprobeError
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.measure.emulation import emulate
from sassprobe.measure.launches import launch_for
from sassprobe.prover.comparison import Options
from sassprobe.results import ERROR, FAIL, PASS, SKIPPED, Report, Result, Status, Topic
from sassprobe.rules.launches import Array, LaunchDescription, Spelled
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.launch import Block
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.verify.job import SameResults
from sassprobe.verify.subjects import Runnable, is_only_a_callee, runnables

_NAMES = "new", "old"
_FEW_ULPS = re.compile(r"\d{1,3} ulp")
_CHOSEN_LAUNCH = "if they are not meant for such a launch, give --block or a whole launch"
_Pair = tuple[Loaded, Loaded]  # old and new


def diff_results(
    sides: Sequence[tuple[Selection, Toolkit]],
    launch: LaunchDescription | None,
    across_archs: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """`sides` are the old and the new. With `across_archs`, each has one arch of its own."""
    olds, news, read = read_sides(sides, progress)
    if read.bad:
        return read
    olds, news = ([f for f in side if not is_only_a_callee(f)] for side in (olds, news))
    results, pairs = list(read.results), list[_Pair]()
    for old, new in _pairs(olds, news, across_archs):
        if old and new and _is_identical(old.function, new.function):
            data = {"method": "proof", "limits": [], "ran_on": "cpu"}
            results.append(replace(_result(new, PASS, "its code is the same"), data=data))
        elif old and new:
            pairs.append((old, new))
        elif old:
            results.append(_result(old, ERROR, "it is gone; choose others with --kernel"))
        elif new:
            results.append(_result(new, SKIPPED, "it is new, so there is nothing to compare"))
    results += _compare(pairs, [toolkit for _, toolkit in sides], launch, progress)
    return Report(results, read.warnings, read.tools)


def _result(loaded: Loaded, status: Status, message: str) -> Result:
    return Result(loaded.request.label, Topic.RESULTS, status, loaded.function, message=message)


def _pairs(
    olds: Sequence[Loaded], news: Sequence[Loaded], across_archs: bool
) -> Iterator[tuple[Loaded | None, Loaded | None]]:
    """If each side has just one function, they pair whatever their names."""
    originals = {old: old for old in olds}
    if across_archs and news:
        _require_one_arch(olds, "--old-arch")
        _require_one_arch(news, "--new-arch")
        arch = news[0].function.arch
        originals = {old._replace(function=replace(old.function, arch=arch)): old for old in olds}
    for arch in sorted({loaded.function.arch for loaded in (*originals, *news)}):
        before, after = ([f for f in side if f.function.arch == arch] for side in (originals, news))
        if len(before) == len(after) == 1:
            yield originals[before[0]], after[0]
        else:
            pairs = pair_functions(before, after, Tolerance())
            yield from ((old and originals[old], new) for old, new in pairs)


def _require_one_arch(functions: Sequence[Loaded], option: str) -> None:
    archs = sorted({loaded.function.arch for loaded in functions})
    if archs[1:]:
        raise InputError(f"choose one of {', '.join(map(str, archs))} with {option}")


def _is_identical(old: Function, new: Function) -> bool:
    if old.arch != new.arch or old.calls_pointers or not has_same_words(old, new):
        return False
    return (
        old.is_kernel and bool(old.unit.read_tables) and context_digest(old) == context_digest(new)
    )


def _compare(
    pairs: Sequence[_Pair],
    toolkits: Sequence[Toolkit],
    launch: LaunchDescription | None,
    progress: Progress,
) -> Iterator[Result]:
    olds, news = (
        runnables([pair[side] for pair in pairs], toolkits[side], progress) for side in range(2)
    )
    jobs = {}
    for old, new in pairs:
        reference, subject = olds[old], news[new]
        if not (isinstance(reference, Runnable) and isinstance(subject, Runnable)):
            yield _undecided(new, str(subject if isinstance(reference, Runnable) else reference))
        elif old.function.is_kernel != new.function.is_kernel:
            yield _undecided(new, "only one of the two is a kernel")
        else:
            block = _common_block(old.function, new.function)
            jobs[old, new] = SameResults(
                subject,
                reference,
                _NAMES,
                Options(block=block, parameter_names=new.parameter_names),
                launch=launch and launch_for(new.function, launch),
                varies_integers=_leaves_integers_open(launch),
                has_rival=True,
            )
    answers = emulate(list(jobs.values()), toolkits[1], progress)
    yield from (_judged(pair, answer, launch) for pair, answer in zip(jobs, answers, strict=True))


def _common_block(old: Function, new: Function) -> Block | None:
    blocks = {function.launched_block for function in (old, new)} - {None}
    return blocks.pop() if len(blocks) == 1 else None


def _leaves_integers_open(launch: LaunchDescription | None) -> bool:
    """Where the user chose a buffer's integers, others may be no valid input."""
    if not isinstance(launch, Spelled):
        return False
    arrays = (a for a in launch.arguments if isinstance(a, Array) and "f" not in a.type)
    return all(array.span in ((), (0,)) for array in arrays)


def _undecided(new: Loaded, reason: str) -> Result:
    return _result(new, ERROR, f"neither proved the same nor told apart: {reason}")


def _judged(pair: _Pair, answer: Answer, launch: LaunchDescription | None) -> Result:
    old, new = pair
    data = {**answer.data, "ran_on": "cpu", "old_arch": str(old.function.arch)}
    other_arch = f" on {old.function.arch}" if old.function.arch != new.function.arch else ""
    if answer.status is PASS:
        said = f"the same as the old{other_arch} {answer.message}"
        return replace(_result(new, PASS, said), data=data)
    if answer.status is SKIPPED:
        return _undecided(new, answer.message)
    if "counterexample" not in data:
        return _result(new, ERROR, answer.message)
    data["changes"] = changes = _explanation(old.function, new.function, data["counterexample"])
    first, *evidence = answer.message.split("\n")
    first = first.replace("differs", f"it differs from the old{other_arch}", 1)
    if new.function.is_kernel and not (launch or changes):
        evidence.append(_CHOSEN_LAUNCH)
    return replace(_result(new, FAIL, "\n".join([first, *changes, *evidence])), data=data)


def _explanation(old: Function, new: Function, counterexample: dict[str, Any]) -> list[str]:
    if all(result.startswith("nan ") for result in counterexample["results"]):
        return ["both give a NaN for this input, but with other bits"]
    sources = (place["source"].rpartition(":") for place in counterexample["parting"] if place)
    parting = [SourceLine(file, int(line)) for file, _, line in sources if line]
    is_close = bool(_FEW_ULPS.fullmatch(counterexample["error"]))
    try:
        return float_changes(old.code.listing(), new.code.listing(), parting, is_close)
    except SassprobeError:
        return []  # the difference stands without them
