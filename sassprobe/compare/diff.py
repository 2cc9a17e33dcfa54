"""What changed between two builds, apart from registers' names, addresses and scheduling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.analysis.addressing import address_arithmetic
from sassprobe.analysis.body import Body
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.compare.alignment import align
from sassprobe.compare.behaviour import Behaviour, behaviour_of, context_digest, differences, doubts
from sassprobe.compare.changes import Change, Diff, Row, Skip
from sassprobe.compare.cycles import compare_cycles
from sassprobe.compare.deep import deepened, not_compared, risen_checks
from sassprobe.compare.figures import profile_of
from sassprobe.compare.forms import FILLERS
from sassprobe.compare.kinds import Regression, Tolerance, lost_ptx
from sassprobe.compare.pairing import is_retuned, pair_functions
from sassprobe.compare.profile import Profile
from sassprobe.compare.profiling import demand_for
from sassprobe.compare.reasons import reasons_for
from sassprobe.compare.regressions import regressions, signs_of_slowness, weigh
from sassprobe.compare.times import compare_times
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.coverage import stale_variants
from sassprobe.loading.parallel import shared_out
from sassprobe.loading.quoting import source_text
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import as_it_is, survey, survey_batches
from sassprobe.results import Quoted, Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.names import signature
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_METRICS = ("registers", "stack", "spills", "shared", "threads", "instructions")


class _Need(NamedTuple):
    """How much must be worked out about a function, to compare it with its partner."""

    costs: bool  # if its words are its partner's, then so are its costs, but not its time
    tables: bool  # a listing has none, so a cubin is compared with one by its text alone


class _Summary(NamedTuple):
    behaviour: Behaviour
    profile: Profile | None
    mnemonics: Counter[str]


def _is_counted(mnemonic: Mnemonic) -> bool:
    return not mnemonic.is_move and mnemonic.opcode not in FILLERS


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
            if _is_counted(mnemonic)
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


def _needs(
    pairs: Sequence[tuple[Loaded, Loaded]], side: int, is_launched: bool
) -> dict[object, _Need]:
    """An old function may be the partner of several new ones."""
    needs: dict[object, _Need] = {}
    for pair in pairs:
        old, new = (loaded.function for loaded in pair)
        so_far = needs.get(_identity(pair[side]), _Need(costs=False, tables=True))
        needs[_identity(pair[side])] = _Need(
            so_far.costs or is_launched or not has_same_words(old, new),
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
    needs = _needs(pairs, side, bool(selection.described))
    summaries: dict[object, _Summary] = {}
    problems: list[Result] = []

    def look(batch: Sequence[Loaded]) -> Sequence[Loaded]:
        wanted = [loaded for loaded in batch if _identity(loaded) in needs]
        if selection.described:
            from sassprobe.compare import launched  # which loads the back ends

            wanted = launched.in_their_blocks(wanted, selection.described, toolkit)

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
    if not problems:
        summaries |= _timed(summaries, [pair[side] for pair in pairs], selection, toolkit, progress)
    return summaries, problems


def _timed(
    summaries: dict[object, _Summary],
    functions: Sequence[Loaded],
    selection: Selection,
    toolkit: Toolkit,
    progress: Progress,
) -> dict[object, _Summary]:
    """The summaries of the kernels, with the times of the selection's launch if it has one."""
    if selection.described is None:
        return {}
    from sassprobe.compare.launched import with_times

    kernels = {_identity(loaded): loaded for loaded in functions if loaded.function.is_kernel}
    profiles = list(filter(None, (summaries[key].profile for key in kernels)))
    asked = [(loaded, selection.described) for loaded in kernels.values()]
    profiles = with_times(profiles, asked, selection.device, toolkit, progress)
    return {
        key: summaries[key]._replace(profile=profile)
        for key, profile in zip(kernels, profiles, strict=True)
    }


def _require_a_time(summaries: Sequence[dict[object, _Summary]]) -> None:
    """A launch that fits no kernel of either side is a mistake."""
    profiles = [s.profile for side in summaries for s in side.values() if s.profile]
    causes = [profile.why_untimed for profile in profiles if profile.why_untimed]
    if causes and not any(profile.times for profile in profiles):
        raise InputError(f"no changed kernel can be timed with this launch: {causes[-1]}")


def read_sides(
    sides: Sequence[tuple[Selection, Toolkit]], progress: Progress
) -> tuple[list[Loaded], list[Loaded], Report]:
    """The old functions, the new ones, and a report of what could not be read."""
    (old, old_toolkit), new_side = sides
    sides = (replace(old, is_old=True), old_toolkit), new_side
    (olds, old_report), (news, new_report) = (
        survey(selection, Demand(digests=True), as_it_is, toolkit, progress)
        for selection, toolkit in sides
    )
    problems = [*old_report.results, *new_report.results]
    for (selection, _), functions in zip(sides, (olds, news), strict=True):
        requests = (loaded.request for loaded in functions)
        problems += stale_variants(selection.targets[0].label, requests, selection.is_old)
    warnings = [*old_report.warnings, *new_report.warnings]
    old_tools = old_report.tools.items() - new_report.tools.items()
    tools = {f"old {name}": version for name, version in sorted(old_tools)}
    return olds, news, Report(problems, warnings, {**tools, **new_report.tools})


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
    _require_a_time(summaries)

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
            changes.append(Change(signature(only.function.symbol), only.function.arch, state))
    changes.sort(key=lambda change: (change.rank(), change.arch))
    bare = sum(old.has_ptx and not new.has_ptx for old, new in both)
    losses = [Regression("ptx", bare, lost_ptx(bare))] if bare > tolerance.ptx else []
    report = Report(problems, read.warnings)
    return Diff(changes, unchanged, report, losses, skips)


def _renaming(old: Function, new: Function) -> Change:
    was, name = signature(old.symbol), signature(new.symbol)
    return Change(name, new.arch, "changed", was if was != name else "")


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
    if not change.functions:  # only its schedule, its names or its data differ
        old, new = (replace(p, parts=[], findings={}, flight=0, phases={}) for p in (old, new))
    if change.functions or old.why_untimed or new.why_untimed:
        change.skipped += not_compared(old, new, tolerance)
    was, name = (signature(function.symbol) for function in functions)
    change.worse, change.trades = weigh(old, new, arch, tolerance, is_retuned(was, name))
    if any(regression.kind == "lint" for regression in change.worse):
        change.risen_checks = risen_checks(old, new, tolerance)
    change.better = regressions(new, old, arch, tolerance)
    change.state = "worse" if change.worse else "changed"
    more = Counter(after.mnemonics)
    more.subtract(before.mnemonics)
    ranked = sorted(more.items(), key=lambda item: (-abs(item[1]), item))
    change.mnemonics = {mnemonic: count for mnemonic, count in ranked if count}
    cycles = compare_cycles(old, new, tolerance)
    change.parts, change.slowdown, change.cycles_text = cycles.judged, cycles.slowdown, cycles.text
    change.time = compare_times(old, new, tolerance)
    if change.time and not change.time.is_worse:
        signs = signs_of_slowness(old, new, arch, tolerance)
        change.harmless = [sign for sign in signs if sign not in change.worse]
    if cycles.slowdown is None:
        change.better = [gain for gain in change.better if gain.kind != "cycles"]


def fetch_rows(changes: Sequence[Change]) -> None:
    """For those that will be shown, since it takes their listings."""
    prefetch(function.code for change in changes for function in change.functions or ())
    for change in changes:
        if change.functions:
            try:
                _add_rows(change, *change.functions)
                change.reasons = list(reasons_for(change.risen_checks, *change.functions))
            except SassprobeError:
                continue  # the verdict stands without its illustration


def _addressing(body: Body) -> set[int]:
    try:
        return address_arithmetic(body.ssa)
    except InputError:
        return set()


def _add_rows(change: Change, before: Function, after: Function) -> None:
    listings, bodies = (before.code.listing(), after.code.listing()), (Body(before), Body(after))
    addressing = list(map(_addressing, bodies))

    def is_addressing(*numbers: int | None) -> bool:
        return all(n is None or n in side for n, side in zip(numbers, addressing, strict=True))

    def quoted(side: int, number: int | None) -> Quoted | None:
        instruction = None if number is None else listings[side][number]
        return instruction and Quoted(instruction, source_text(instruction.source))

    has_tables = bool(before.unit.read_tables and after.unit.read_tables)
    change.rows = [
        Row(quoted(0, old), quoted(1, new), in_main_loop, is_rewired, is_addressing(old, new))
        for old, new, in_main_loop, is_rewired in align(*bodies, has_tables)
    ]
    more = Counter[str]()
    for sign, listing, numbers in zip((-1, 1), listings, addressing, strict=True):
        for mnemonic in filter(_is_counted, (listing[number].mnemonic for number in numbers)):
            more[str(mnemonic)] += sign
    change.addressing = {mnemonic: count for mnemonic, count in more.items() if count}
