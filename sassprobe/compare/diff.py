"""What changed between two builds, apart from registers' names, addresses and scheduling."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.compare.alignment import align
from sassprobe.compare.deep import cycles_text, deepened, slowdown
from sassprobe.compare.fingerprint import fingerprint
from sassprobe.compare.kinds import KINDS, Regression, Tolerance, lost_ptx
from sassprobe.compare.pairing import is_retuned, pair_up, successors
from sassprobe.compare.profile import Profile, code_of, home_of, profile_of
from sassprobe.compare.profiling import demand_for
from sassprobe.compare.regressions import Trade, regressions, weigh
from sassprobe.errors import SassprobeError
from sassprobe.isa.arch import Arch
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

_Key = tuple[str, Arch]
_METRICS = ("registers", "stack", "spills", "shared", "threads", "instructions")


class Row(NamedTuple):
    old: Quoted | None
    new: Quoted | None
    in_main_loop: bool
    is_rewired: bool  # it is the same instruction, on other values or in another order

    @property
    def is_move(self) -> bool:
        return all(side.instruction.mnemonic.is_move for side in (self.old, self.new) if side)


@dataclass
class Change:
    kernel: str
    arch: Arch
    state: str  # "removed", "worse", "changed" or "added"
    was: str = ""  # its old signature, if it has a new one
    worse: list[Regression] = field(default_factory=list)
    better: list[Regression] = field(default_factory=list)  # each as it would read if undone
    trades: list[Trade] = field(default_factory=list)
    metrics: dict[str, tuple[int, int]] = field(default_factory=dict)
    mnemonics: dict[str, int] = field(default_factory=dict)  # how many more of each
    cycles: tuple[float, float] | None = None  # of the main loop
    slowdown: float | None = None  # for the same work
    cycles_text: str = ""
    functions: tuple[Function, Function] | None = None  # if their code differs
    rows: list[Row] | None = None  # None until they are asked for

    @property
    def operands(self) -> int:
        """How many instructions differ, where only their operands or their order do."""
        return 0 if self.mnemonics else sum(not row.is_move for row in self.telling_rows)

    @property
    def telling_rows(self) -> list[Row]:
        """Without those that only follow from the others, if there are others."""
        rows = self.rows or []
        plain = [row for row in rows if not row.is_rewired]
        return [row for row in plain if not row.is_move] or plain or rows

    def rank(self) -> tuple[int, int, int, str]:
        worst = min((KINDS.index(regression.kind) for regression in self.worse), default=len(KINDS))
        order = ("removed", "worse", "changed", "added").index(self.state)
        return order, worst, -sum(map(abs, self.mnemonics.values())), self.kernel


@dataclass
class Diff:
    changes: list[Change]
    unchanged: int
    report: Report
    losses: Sequence[Regression] = ()  # those of the build as a whole

    def exit_code(self, strict: bool = False) -> int:
        if self.report.bad:
            return 2
        is_worse = any(change.state in ("removed", "worse") for change in self.changes)
        return int(is_worse or bool(self.losses) or (strict and bool(self.changes)))


class _Shape(NamedTuple):
    profile: Profile
    fingerprint: bytes
    mnemonics: Counter[str]


def _shape(loaded: Loaded) -> _Shape | str:
    try:
        body, census = Body(loaded.function), loaded.function.code.census(EVERYTHING)
        counted = {m: n for m, n in census.items() if not m.is_move and m.opcode != "NOP"}
        mnemonics = Counter({str(mnemonic): count for mnemonic, count in counted.items()})
        return _Shape(deepened(profile_of(loaded), body), fingerprint(body), mnemonics)
    except SassprobeError as error:
        return str(error)


def _identity(loaded: Loaded) -> tuple[object, ...]:
    """The same in each reading of one target."""
    function = loaded.function
    return loaded.request.label, function.part, function.arch, function.symbol, function.digest


def _is_identical(old: Function, new: Function) -> bool:
    return bool(old.digest) and (old.digest, old.resources) == (new.digest, new.resources)


def _pair(
    olds: Sequence[Loaded], news: Sequence[Loaded], tolerance: Tolerance
) -> list[tuple[Loaded | None, Loaded | None]]:
    """One to one, from what is known without decoding."""
    sides: dict[_Key, tuple[list[Loaded], list[Loaded]]] = {}
    for side, functions in enumerate((olds, news)):
        for loaded in functions:
            key = signature(loaded.function.symbol), loaded.function.arch
            sides.setdefault(key, ([], []))[side].append(loaded)
    for arch in {arch for _, arch in sides}:
        names = (
            [n for (n, a), both in sides.items() if a == arch and both[side]] for side in (0, 1)
        )
        for new, old in successors(*names).items():
            sides[new, arch][0].extend(sides.pop((old, arch))[0])

    def outline(loaded: Loaded) -> Profile:
        function, (registers, stack, shared, *_) = loaded.function, loaded.function.resources
        home = home_of(function)
        home[0] = f"{os.path.basename(loaded.request.label)} {home[0]}" if has_files else home[0]
        return Profile(registers, stack, 0, shared, home=home, code=code_of(function))

    has_files = len({loaded.request for loaded in olds}) > 1
    pairs: list[tuple[Loaded | None, Loaded | None]] = []
    for (_, arch), (before, after) in sides.items():
        free = dict(enumerate(before))
        if len(before) == 1 and len(after) == 1:
            partners = [0]
        elif before:
            partners = pair_up(
                list(map(outline, before)), list(map(outline, after)), arch, tolerance
            )
        else:
            partners = [-1] * len(after)
        pairs += (
            (before[n] if n >= 0 else None, new) for n, new in zip(partners, after, strict=True)
        )
        pairs += ((old, None) for number, old in free.items() if number not in set(partners))
    return pairs


def _shapes(
    wanted: Sequence[Loaded], selection: Selection, toolkit: Toolkit, progress: Progress
) -> tuple[dict[object, _Shape], list[Result]]:
    identities = set(map(_identity, wanted))
    symbols = {loaded.function.symbol for loaded in wanted}
    shapes: dict[object, _Shape] = {}
    problems: list[Result] = []

    def look(batch: Sequence[Loaded]) -> Sequence[Loaded]:
        own = [loaded for loaded in batch if _identity(loaded) in identities]
        found = shared_out(
            lambda n: _shape(own[n]), [e.function for e in own], toolkit.jobs, progress
        )
        for loaded, shape in zip(own, found, strict=True):
            if isinstance(shape, str):
                problems.append(loaded.request.refusal(shape, loaded.function.arch))
            else:
                shapes[_identity(loaded)] = shape
        return own

    if wanted:
        narrowed = replace(selection, kernels=selection.kernels.only(symbols))
        problems += survey_batches(narrowed, demand_for(True), look, toolkit, progress)[1].bad
    return shapes, problems


def diff(
    sides: Sequence[tuple[Selection, Toolkit]],
    tolerance: Tolerance,
    progress: Progress = no_progress,
) -> Diff:
    """`sides` are the old and the new. Only the functions whose words differ are decoded."""
    (olds, old_report), (news, new_report) = (
        survey(selection, Demand(digests=True), as_it_is, toolkit, progress)
        for selection, toolkit in sides
    )
    problems = [*old_report.results, *new_report.results]
    for (selection, _), functions in zip(sides, (olds, news), strict=True):
        problems += stale_variants(selection.targets[0].label, (f.request for f in functions))
    if any(problem.is_bad for problem in problems):
        return Diff([], 0, Report(problems))
    pairs = _pair(olds, news, tolerance)
    both = [(old, new) for old, new in pairs if old and new]
    suspects = [(old, new) for old, new in both if not _is_identical(old.function, new.function)]
    shapes = []
    for side, (selection, toolkit) in enumerate(sides):
        found, bad = _shapes([pair[side] for pair in suspects], selection, toolkit, progress)
        shapes.append(found)
        problems += bad
    if any(problem.is_bad for problem in problems):
        return Diff([], 0, Report(problems))

    changes: list[Change] = []
    for old, new in pairs:
        if old and new:
            is_same = _is_identical(old.function, new.function)
            shaped = None if is_same else (shapes[0][_identity(old)], shapes[1][_identity(new)])
            changes += _change(old.function, new.function, shaped, tolerance)
        elif only := old or new:
            state = "removed" if old else "added"
            changes.append(Change(only.function.name, only.function.arch, state))
    changes.sort(key=lambda change: (change.rank(), change.arch))
    unchanged = len(both) - sum(change.state in ("worse", "changed") for change in changes)
    bare = sum(old.has_ptx and not new.has_ptx for old, new in both)
    losses = [Regression("ptx", bare, lost_ptx(bare))] if bare > tolerance.ptx else []
    report = Report(problems, [*old_report.warnings, *new_report.warnings])
    return Diff(changes, unchanged, report, losses)


def _change(
    before: Function, after: Function, shapes: tuple[_Shape, _Shape] | None, tolerance: Tolerance
) -> Iterator[Change]:
    was, name = signature(before.symbol), signature(after.symbol)
    change = Change(qualified_name(name), after.arch, "changed", was if was != name else "")
    if shapes:
        old, new = (shape.profile for shape in shapes)
        figures = {m: (getattr(old, m), getattr(new, m)) for m in _METRICS}
        change.metrics = {m: f for m, f in figures.items() if None not in f and f[0] != f[1]}
        if (
            shapes[0].fingerprint == shapes[1].fingerprint
        ):  # then only its schedule and names differ
            old, new = (replace(profile, loop={}, findings={}, flight=0) for profile in (old, new))
        else:
            change.functions = before, after
        change.worse, change.trades = weigh(old, new, after.arch, tolerance, is_retuned(was, name))
        change.better = regressions(new, old, after.arch, tolerance)
        change.state = "worse" if change.worse else "changed"
        more = Counter(shapes[1].mnemonics)
        more.subtract(shapes[0].mnemonics)
        ranked = sorted(more.items(), key=lambda item: (-abs(item[1]), item))
        change.mnemonics = {mnemonic: count for mnemonic, count in ranked if count}
        if text := cycles_text(old, new):
            change.cycles = old.loop["cycles"], new.loop["cycles"]
            change.slowdown, change.cycles_text = slowdown(old, new), text
    resources = change.metrics.keys() - {"registers", "instructions"}
    if change.was or change.functions or change.worse or resources:
        yield change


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

    pairs = align(Body(before), Body(after))
    return [Row(quoted(0, old), quoted(1, new), *rest) for old, new, *rest in pairs]
