"""Drafting a first configuration: rules that hold today, and that a regression would break."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sassprobe.binary.code import prefetch
from sassprobe.gate.config import Config
from sassprobe.gate.judging import rule_demand
from sassprobe.isa.arch import Arch
from sassprobe.isa.occupancy import resident_warps
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import survey
from sassprobe.results import ERROR, FAIL, PASS, Report, Topic
from sassprobe.rules.grammar import parse_rules
from sassprobe.rules.metrics import why_only_a_floor
from sassprobe.sass.function import Function
from sassprobe.sass.names import KernelFilter, base_name, family_name, split_variant
from sassprobe.targets.files import Kind
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.verdicts import judge

_NO_SPILLS = "limit spills <= 0"
_BANS = {
    _NO_SPILLS: "spilled registers go through memory",
    "forbid @local": "an array in local memory is far slower than one in registers",
    "forbid @fp64": "FP64 is up to 64 times slower; a literal without its f brings it in",
    "forbid @generic": "a pointer that lost its address space makes slower accesses",
    "forbid CALL(*div_?64*)|CALL(*rem_?64*)": "a 64-bit division is a long subroutine",
}
# The rules of one group stand in for one another; the first that holds is kept.
_MERITS = (
    (
        "stay on the tensor cores",
        [
            "expect UTC*MMA",
            "expect *GMMA in main loop",
            "expect *GMMA",
            "expect @tensor in main loop",
            "expect @tensor",
        ],
    ),
    ("keep their wgmma in flight", ["forbid WARPGROUP.DEPBAR(gsb0, 0) in loop with *GMMA"]),
    ("keep local memory out of the main loop", ["expect @local == 0 per @tensor in main loop"]),
    (
        "feed the tensor cores without copies",
        [f"expect @move <= {most} per HMMA|IMMA in main loop" for most in (0.5, 1)],
    ),
    ("keep copying asynchronously", ["expect UTMALDG", "expect LDGSTS"]),
    ("keep their packed arithmetic", ["expect F2IP", "expect IDP", "expect @packed"]),
    ("keep their wide loads", ["every LDG is LDG.128", "expect LDG.128"]),
    ("keep their wide stores", ["every STG is STG.128", "expect STG.128"]),
)
_MOST_EXCEPTIONS = 12  # families of kernels; a ban with more would only be noise
_MOST_GATES = 20
_MOST_LINTED = 50_000  # instructions; more would make the draft, and every check, slow
_LINT_LATER = [
    '# This is too much code to lint for a draft. To adopt lint, add "lint" to a gate\'s rules and',
    "# record a baseline, which accepts today's findings.",
]
_DEEP_BASELINE = [
    "# Any kernel that gets worse than this record fails. `sassprobe baseline` writes it again."
]
_BASELINE_LATER = [
    "# To fail on any kernel that gets worse, uncomment these and run `sassprobe baseline`:",
    '# baseline = "sassprobe-baseline.json"',
    "# deep = true  # also lint's findings and cycles, which takes minutes on a large library",
]
_MOST_WAIVED = 40  # families; beyond that a check is waived for all, and a baseline suits better


@dataclass(slots=True)
class _Seen:
    function: Function
    holds: frozenset[str]

    is_source: bool


def _quoted(value: str | Sequence[str]) -> str:
    def string(text: str) -> str:
        return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

    if isinstance(value, str):
        return string(value)
    inline = f"[{', '.join(map(string, value))}]"
    return (
        inline if len(inline) <= 88 else "[\n" + "".join(f"  {string(v)},\n" for v in value) + "]"
    )


def _table(kind: str, comment: str, **values: str | Sequence[str]) -> str:
    lines = [f"{key} = {_quoted(value)}" for key, value in values.items() if value]
    return "\n".join([*([f"# {comment}"] if comment else []), f"[[{kind}]]", *lines])


def draft_config(
    selection: Selection,
    config: Config,
    folder: Path,
    baseline: str | None,
    toolkit: Toolkit,
    progress: Progress = no_progress,
) -> tuple[str, Report]:
    """Paths are written relative to `folder`. The report says what could not be read.

    `baseline` names the one that the caller will record, if the code is small enough.
    """
    texts = [*_BANS, *(text for _, group in _MERITS for text in group)]
    rules = parse_rules([*texts, "limit instructions > 0"])

    def look(loaded: Loaded) -> _Seen:
        outcomes = zip(rules, judge(rules, loaded.function), strict=True)
        holds = frozenset(rule.text for rule, outcome in outcomes if outcome.status is PASS)
        return _Seen(loaded.function, holds, loaded.request.file.kind is Kind.SOURCE)

    completed = config.with_defaults(selection)
    seen, report = survey(completed, rule_demand(rules), look, toolkit, progress)
    if not seen:
        return "", report
    is_source = any(member.is_source for member in seen)
    targets = [os.path.relpath(place.path, folder) for place in selection.places]
    families: dict[str, list[_Seen]] = {}
    for member in seen:
        families.setdefault(family_name(member.function.symbol), []).append(member)
    head = [
        "# Drafted by `sassprobe init` from today's SASS, so `sassprobe check` passes. Keep the "
        "rules",
        "# that you would want to hear about, and delete the rest.",
    ]
    is_small = sum(member.function.code.size_bound() for member in seen) <= _MOST_LINTED
    head += ["", *(_DEEP_BASELINE if is_small and baseline else _BASELINE_LATER)]
    head += [f"baseline = {_quoted(baseline)}", "deep = true"] if is_small and baseline else []
    archs = sorted({member.function.arch for member in seen})
    # Naming archs turns a lost one into an error, which suits only what has them all today.
    if selection.archs or (
        len(targets) == 1 and not is_source and os.path.isfile(folder / targets[0])
    ):
        head += [
            "",
            "# A build that drops one of these fails the check.",
            f"archs = {_quoted([str(a) for a in archs])}",
        ]
    if selection.build:
        head += ["", f"build = {_quoted(os.path.relpath(selection.build.path.parent, folder))}"]
    if selection.assembles_ptx:
        head += ["", "assemble_ptx = true"]
    if selection.flags:
        head += ["", f"flags = {_quoted(selection.flags)}"]
    tables = [
        *_ban_gates(targets, selection.kernels.globs, families),
        *_merit_gates(targets, families),
    ]
    if is_small:
        tables += _lint_tables(targets, selection.kernels.globs, families)
    else:
        head += ["", *_LINT_LATER]
    if not tables:
        tables.append(
            _table(
                "gate",
                "No ban holds today; the baseline suits this code better.",
                targets=targets,
                kernels=selection.kernels.globs,
                rules=["limit instructions > 0"],
                why="the kernels must still be there",
            )
        )
    unchecked: dict[str, set[Arch]] = {}
    for result in report.bad:
        if result.assertion is Topic.UNCHECKED and result.arch:
            unchecked.setdefault(os.path.relpath(result.target, folder), set()).add(result.arch)
    tables += (
        _table(
            "waiver",
            "This covers any such code that is added later, too; `sassprobe show` lists it.",
            targets=[target],
            rule=Topic.UNCHECKED.text,
            on=[str(arch) for arch in sorted(lacking)],
            why="some of its code has no SASS that can be read",
        )
        for target, lacking in unchecked.items()
    )
    return "\n\n".join(["\n".join(head), *tables]) + "\n", report


def _globs_for(functions: Iterable[_Seen]) -> list[str]:
    """A template is named as a whole. Triton's variants are named apart: an autotuner tries some
    that are poor, and those say nothing of the rest."""
    names = {(member.function.name, family_name(member.function.symbol)) for member in functions}
    return sorted({name if split_variant(name)[1] else family for name, family in names})


def _lint_tables(
    targets: Sequence[str], kernels: Sequence[str], families: dict[str, list[_Seen]]
) -> Iterator[str]:
    why = "lint finds faults that no rule names"
    yield _table("gate", "", targets=targets, kernels=kernels, rules=["lint"], why=why)
    rules = parse_rules(["lint"])
    prefetch(member.function.code for family in families.values() for member in family)
    faults: dict[str, list[_Seen]] = {rule.text: [] for rule in rules}
    for member in (member for family in families.values() for member in family):
        for linted, outcome in zip(rules, judge(rules, member.function), strict=True):
            if outcome.status in (FAIL, ERROR):
                faults[linted.text].append(member)
    for rule, functions in faults.items():
        if faulty := _globs_for(functions):
            yield _table(
                "waiver",
                "`sassprobe lint` shows these, with their cures, once this waiver is gone.",
                kernels=faulty if len(faulty) <= _MOST_WAIVED else (),
                rule=rule,
                why="it was there before lint was",
            )


def _ban_gates(
    targets: Sequence[str], kernels: Sequence[str], families: dict[str, list[_Seen]]
) -> Iterator[str]:
    functions = [member for family in families.values() for member in family]
    most = min(_MOST_EXCEPTIONS, len(_globs_for(functions)) // 2)
    for ban, why in _BANS.items():
        exceptions = _globs_for(member for member in functions if ban not in member.holds)
        excluded = KernelFilter(exceptions[:_MOST_EXCEPTIONS])
        covered = (s for s in functions if not excluded.matching_globs(s.function.symbol))
        if len(exceptions) <= most and any(covered):
            comment = (
                "The excluded kernels break this today."
                if exceptions
                else "Every kernel meets this today."
            )
            yield _table(
                "gate",
                comment,
                targets=targets,
                kernels=kernels,
                exclude=exceptions,
                rules=[ban],
                why=why,
            )


def _merit_gates(targets: Sequence[str], families: dict[str, list[_Seen]]) -> Iterator[str]:
    by_base_name: dict[str, list[_Seen]] = {}
    for family in families.values():
        by_base_name.setdefault(base_name(family[0].function.symbol), []).extend(family)
    every_arch = {member.function.arch for family in families.values() for member in family}
    gates = []
    for name, family in families.items():
        glob = KernelFilter([name])
        members = [
            s
            for s in by_base_name[base_name(family[0].function.symbol)]
            if glob.matches(s.function.symbol)
        ]
        spilling = [
            s for s in members if _NO_SPILLS not in s.holds and split_variant(s.function.name)[1]
        ]
        excluded = _globs_for(spilling) if len(spilling) < len(members) else []
        members = [member for member in members if member.function.name not in excluded]
        by_arch: dict[Arch, list[_Seen]] = {}
        for member in members:
            by_arch.setdefault(member.function.arch, []).append(member)
        names = [{member.function.name for member in group} for group in by_arch.values()]
        if not members or by_arch.keys() != every_arch or any(n != names[0] for n in names):
            continue
        merits = [(n, why, _best(group, by_arch)) for n, (why, group) in enumerate(_MERITS)]
        merits = [merit for merit in merits if merit[2]]
        rules = [rule for _, _, found in merits for rule in found] + _register_limit(members)
        reasons = [why for _, why, _ in merits] or ["keep their occupancy"]
        if rules and family[0].function.is_kernel:
            why = f"these must {', '.join(reasons)}"
            rank = merits[0][0] if merits else len(_MERITS), -len(members), name
            comment = "The excluded variants spill today." if excluded else ""
            table = _table(
                "gate",
                comment,
                targets=targets,
                kernels=[name],
                exclude=excluded,
                rules=rules,
                why=why,
            )
            gates.append((rank, table))
    yield from (table for _, table in sorted(gates)[:_MOST_GATES])


def _best(group: Sequence[str], by_arch: dict[Arch, list[_Seen]]) -> list[str]:
    chosen: dict[str, list[Arch]] = {}
    for arch, in_arch in sorted(by_arch.items()):
        # A plain number in a condition also covers that arch's other forms.
        covered = [s for a, others in by_arch.items() if a.number == arch.number for s in others]
        members = in_arch if arch.suffix else covered
        if rule := next((r for r in group if all(r in member.holds for member in members)), None):
            chosen.setdefault(rule, []).append(arch)
    return [
        rule if len(archs) == len(by_arch) else f"{rule} on {', '.join(map(str, archs))}"
        for rule, archs in chosen.items()
    ]


def _register_limit(members: Sequence[_Seen]) -> list[str]:
    """The most registers that keep today's occupancy. A launch bound already sets such a limit."""
    resources = [member.function.resources for member in members]
    if any(
        usage.registers is None or usage.max_threads or usage.required_block for usage in resources
    ):
        return []
    if any(why_only_a_floor(member.function, "registers") for member in members):
        return []
    registers = max(usage.registers or 0 for usage in resources)
    warps = resident_warps(80, registers)
    limit = max((n for n in range(registers, 256) if resident_warps(80, n) >= warps), default=255)
    return [f"limit registers <= {limit}"] if limit < 255 else []
