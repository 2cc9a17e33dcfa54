"""What changed between two builds, apart from registers' names, addresses and scheduling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.compare.alignment import align
from sassprobe.compare.behaviour import Behaviour, behaviour_of, context_digest, differences, doubts
from sassprobe.compare.changes import Change, Diff, Row, Skip
from sassprobe.compare.cycles import compare_cycles
from sassprobe.compare.deep import deepened, not_compared
from sassprobe.compare.figures import profile_of
from sassprobe.compare.forms import FILLERS
from sassprobe.compare.kinds import Regression, Tolerance, lost_ptx
from sassprobe.compare.pairing import is_retuned, pair_functions
from sassprobe.compare.profile import Profile
from sassprobe.compare.profiling import demand_for
from sassprobe.compare.regressions import regressions, weigh
from sassprobe.errors import SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.coverage import stale_variants
from sassprobe.loading.parallel import shared_out
from sassprobe.loading.quoting import source_text
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import as_it_is, survey, survey_batches
from sassprobe.results import Quoted, Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.names import qualified_name, signature
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_METRICS = ("registers", "stack", "spills", "shared", "threads", "instructions")


class _Need(NamedTuple):
    """How much must be worked out about a function, to compare it with its partner."""

    costs: bool  # if its words are its partner's, then so are its costs
    tables: bool  # a listing has none, so a cubin is compared with one by its text alone


class _Summary(NamedTuple):
    behaviour: Behaviour
    profile: Profile | None
    mnemonics: Counter[str]


def _summary(loaded: Loaded, need: _Need) -> _Summary | str:
    function = loaded.function
    try:
        body = Body(function)
        behaviour = behaviour_of(body, need.tables)
        if not need.costs:
            return _Summary(behaviour, None, Counter())
        mnemonics = {
            str(mnemonic): count
            for mnemonic, count in function.code.histogram(EVERYTHING).items()
            if not mnemonic.is_move and mnemonic.opcode not in FILLERS
        }
        return _Summary(behaviour, deepened(profile_of(loaded), body), Counter(mnemonics))
    except SassprobeError as error:
        return str(error)


def _identity(loaded: Loaded) -> object:
    """The same each time that one target is read."""
    function = loaded.function
    return loaded.request.label, function.part, function.arch, function.symbol, function.digest


def has_same_words(old: Function, new: Function) -> bool:
    return bool(old.digest) and (old.digest, old.resources) == (new.digest, new.resources)


def _needs(pairs: Sequence[tuple[Loaded, Loaded]], side: int) -> dict[object, _Need]:
    """An old function may be the partner of several new ones."""
    needs: dict[object, _Need] = {}
    for pair in pairs:
        old, new = (loaded.function for loaded in pair)
        so_far = needs.get(_identity(pair[side]), _Need(costs=False, tables=True))
        needs[_identity(pair[side])] = _Need(
            so_far.costs or not has_same_words(old, new),
            so_far.tables and bool(old.unit.read_tables and new.unit.read_tables),
        )
    return needs


def _summaries(
    pairs: Sequence[tuple[Loaded, Loaded]],
    side: int,
    selection: Selection,
    toolkit: Toolkit,
    progress: Progress,
) -> tuple[dict[object, _Summary], list[Result]]:
    """Reads one side again, and decodes only its functions in these pairs."""
    needs = _needs(pairs, side)
    summaries: dict[object, _Summary] = {}
    problems: list[Result] = []

    def look(batch: Sequence[Loaded]) -> Sequence[Loaded]:
        wanted = [loaded for loaded in batch if _identity(loaded) in needs]

        def summarise(number: int) -> _Summary | str:
            return _summary(wanted[number], needs[_identity(wanted[number])])

        functions = [loaded.function for loaded in wanted]
        found = shared_out(summarise, functions, toolkit.jobs, progress)
        for loaded, summary in zip(wanted, found, strict=True):
            if isinstance(summary, str):
                problems.append(loaded.request.refusal(summary, loaded.function.arch))
            else:
                summaries[_identity(loaded)] = summary
        return wanted

    if pairs:
        symbols = {pair[side].function.symbol for pair in pairs}
        narrowed = replace(selection, kernels=selection.kernels.only(symbols))
        problems += survey_batches(narrowed, demand_for(True), look, toolkit, progress)[1].bad
    return summaries, problems


def read_sides(
    sides: Sequence[tuple[Selection, Toolkit]], progress: Progress
) -> tuple[list[Loaded], list[Loaded], Report]:
    """The old functions, the new ones, and a report of what could not be read."""
    (olds, old_report), (news, new_report) = (
        survey(selection, Demand(digests=True), as_it_is, toolkit, progress)
        for selection, toolkit in sides
    )
    problems = [*old_report.results, *new_report.results]
    for (selection, _), functions in zip(sides, (olds, news), strict=True):
        problems += stale_variants(selection.targets[0].label, (f.request for f in functions))
    warnings = [*old_report.warnings, *new_report.warnings]
    return olds, news, Report(problems, warnings, new_report.tools)


def diff(
    sides: Sequence[tuple[Selection, Toolkit]],
    tolerance: Tolerance,
    progress: Progress = no_progress,
) -> Diff:
    """`sides` are the old and the new. A function is decoded only if it may have changed."""
    olds, news, read = read_sides(sides, progress)
    problems = list(read.results)
    contexts: dict[Function, bytes] = {}
    for loaded in (*olds, *news):  # in this order, each cubin is opened once
        try:
            contexts[loaded.function] = context_digest(loaded.function)
        except SassprobeError as error:
            problems.append(loaded.request.refusal(str(error), loaded.function.arch))
    if any(problem.is_bad for problem in problems):
        return Diff([], 0, Report(problems))

    pairs = pair_functions(olds, news, tolerance)
    both = [(old, new) for old, new in pairs if old and new]
    suspects = [
        (old, new)
        for old, new in both
        if not has_same_words(old.function, new.function)
        or contexts[old.function] != contexts[new.function]
    ]
    summaries = []
    for side, (selection, toolkit) in enumerate(sides):
        found, bad = _summaries(suspects, side, selection, toolkit, progress)
        summaries.append(found)
        problems += bad
    if any(problem.is_bad for problem in problems):
        return Diff([], 0, Report(problems))

    changes, skips = [], list[Skip]()
    suspected = {new.function for _, new in suspects}
    for old, new in both:
        change = _renaming(old.function, new.function)
        if new.function in suspected:
            compared = summaries[0][_identity(old)], summaries[1][_identity(new)]
            _compare(change, (old.function, new.function), compared, tolerance)
        if _is_a_change(change):
            changes.append(change)
        else:
            skips += (Skip(change.kernel, change.arch, reason) for reason in change.skipped)
    unchanged = len(both) - len(changes)
    for before, after in pairs:
        if not (before and after) and (only := before or after):
            state = "removed" if before else "added"
            changes.append(Change(only.function.name, only.function.arch, state))
    changes.sort(key=lambda change: (change.rank(), change.arch))
    bare = sum(old.has_ptx and not new.has_ptx for old, new in both)
    losses = [Regression("ptx", bare, lost_ptx(bare))] if bare > tolerance.ptx else []
    report = Report(problems, read.warnings)
    return Diff(changes, unchanged, report, losses, skips)


def _renaming(old: Function, new: Function) -> Change:
    was, name = signature(old.symbol), signature(new.symbol)
    return Change(qualified_name(name), new.arch, "changed", was if was != name else "")


def _is_a_change(change: Change) -> bool:
    resources = change.metrics.keys() - {"registers", "instructions"}
    return bool(change.was or change.functions or change.context or change.worse or resources)


def _compare(
    change: Change,
    functions: tuple[Function, Function],
    summaries: tuple[_Summary, _Summary],
    tolerance: Tolerance,
) -> None:
    """Fills in what differs between the two."""
    before, after = summaries
    change.context = list(differences(before.behaviour, after.behaviour))
    if before.behaviour.code != after.behaviour.code:
        change.functions = functions
    elif not change.context:
        change.skipped = list(doubts(before.behaviour, after.behaviour))
    old, new, arch = before.profile, after.profile, change.arch
    if old is None or new is None:
        return
    figures = {metric: (getattr(old, metric), getattr(new, metric)) for metric in _METRICS}
    change.metrics = {m: f for m, f in figures.items() if None not in f and f[0] != f[1]}
    if change.functions:
        change.skipped += not_compared(old, new, tolerance)
    else:  # only its schedule and names differ
        old, new = (
            replace(side.without_cycles(), findings={}, flight=0, phases={}) for side in (old, new)
        )
    was, name = (signature(function.symbol) for function in functions)
    change.worse, change.trades = weigh(old, new, arch, tolerance, is_retuned(was, name))
    change.better = regressions(new, old, arch, tolerance)
    change.state = "worse" if change.worse else "changed"
    more = Counter(after.mnemonics)
    more.subtract(before.mnemonics)
    ranked = sorted(more.items(), key=lambda item: (-abs(item[1]), item))
    change.mnemonics = {mnemonic: count for mnemonic, count in ranked if count}
    cycles = compare_cycles(old, new, tolerance)
    change.parts, change.slowdown, change.cycles_text = cycles.judged, cycles.slowdown, cycles.text
    if cycles.slowdown is None:
        change.better = [gain for gain in change.better if gain.kind != "cycles"]


def fetch_rows(changes: Sequence[Change]) -> None:
    """For those that will be shown, since it takes their listings."""
    prefetch(function.code for change in changes for function in change.functions or ())
    for change in changes:
        if change.functions:
            try:
                change.rows = _rows(*change.functions)
            except SassprobeError:
                continue  # the verdict stands without its illustration


def _rows(before: Function, after: Function) -> list[Row]:
    listings = before.code.listing(), after.code.listing()

    def quoted(side: int, number: int | None) -> Quoted | None:
        instruction = None if number is None else listings[side][number]
        return instruction and Quoted(instruction, source_text(instruction.source))

    has_tables = bool(before.unit.read_tables and after.unit.read_tables)
    pairs = align(Body(before), Body(after), has_tables)
    return [Row(quoted(0, old), quoted(1, new), *rest) for old, new, *rest in pairs]
