"""From what a user typed, and the project's configuration, to the list of what is asked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from sassprobe._files import display_path
from sassprobe.errors import InputError, SassprobeError
from sassprobe.gate.config import CONFIG_NAME, Config, Gate
from sassprobe.gate.narrowing import Narrowed, beside_gates, gates_for, is_wanted, with_defaults
from sassprobe.isa.arch import ArchSet
from sassprobe.loading.requests import Request
from sassprobe.probe.directives import Directive
from sassprobe.results import Asker, Result
from sassprobe.rules.assertions import Rule
from sassprobe.rules.grammar import parse_rules
from sassprobe.rules.steps import GpuStep
from sassprobe.sass.function import Function
from sassprobe.sass.names import KernelFilter
from sassprobe.targets.files import Files, Target, TargetFile, expand, files_of_build
from sassprobe.targets.paths import Place, PlaceIndex
from sassprobe.targets.selection import Selection

if TYPE_CHECKING:
    from sassprobe.compare.baseline_file import Baseline
    from sassprobe.compare.profile import Profile


def every_directive(_directive: Directive) -> bool:
    return True


def no_directive(_directive: Directive) -> bool:
    return False


def all_but_gpu_steps(directive: Directive) -> bool:
    return not isinstance(directive.assertion, GpuStep)


def is_static(assertion: Rule | GpuStep) -> TypeGuard[Rule]:
    """Whether it is decided without running anything."""
    return isinstance(assertion, Rule) and not assertion.runner


@dataclass(frozen=True, eq=False)
class GateRun:
    """One gate's part of a run: the gate, and the files of each of its targets."""

    gate: Gate
    targets: dict[str, list[tuple[TargetFile, Request]]]  # by label
    is_partial: bool
    is_profiled: bool  # whether its functions are compared with a baseline, or recorded in one

    @cached_property
    def requests(self) -> list[Request]:
        return list(dict.fromkeys(r for files in self.targets.values() for _, r in files))


@dataclass(frozen=True)
class Plan:
    gate_runs: Sequence[GateRun]
    refusals: Sequence[Result]  # of the targets that are not there
    narrowing: Selection  # what the user named, without the project's defaults
    config: Config
    baseline: Baseline | None = None
    follows: Callable[[Directive], bool] = every_directive
    share: ArchSet | None = None  # the archs that this process examines, if others take the rest
    records_deep: bool = False
    borrows_launches: bool = False  # typed rules get the block and launch of a kernel's own gate

    @cached_property
    def deep_entries(self) -> dict[object, Profile]:
        """The baseline's deep profiles, by their arch and identity."""
        archs = (
            archs for functions in (self.baseline or {}).values() for archs in functions.values()
        )
        return {
            (arch, profile.identity): profile
            for entries in archs
            for arch, profiles in entries.items()
            for profile in profiles
            if profile.deep
        }

    @property
    def is_deep(self) -> bool:
        return self.records_deep or bool(self.deep_entries)

    @cached_property
    def gate_runs_of(self) -> dict[Request, list[GateRun]]:
        gate_runs: dict[Request, list[GateRun]] = {}
        for gate_run in self.gate_runs:
            for request in gate_run.requests:
                gate_runs.setdefault(request, []).append(gate_run)
        return gate_runs

    @cached_property
    def is_whole_project(self) -> bool:
        narrowing = self.narrowing
        if narrowing.targets or narrowing.archs or narrowing.kernels:
            return False
        origins = [d.gate.origin for d in self.gate_runs if d.gate.rules or d.gate.origin.location]
        return origins == [gate.origin for gate in self.config.gates] and not self.share

    def as_launched(self, gate: Gate, path: Path, function: Function) -> Gate:
        """With the launch of the first configured gate that has one for this kernel."""
        for lender in self._with_launches.lookup(path) if self.borrows_launches else ():
            is_for_arch = lender.archs is None or function.arch in lender.archs
            if is_for_arch and lender.selects(function.symbol):
                return _with_launch_of(gate, lender)
        return gate

    @cached_property
    def _with_launches(self) -> PlaceIndex[Gate]:
        gates = (g for g in self.config.gates if g.launch.block or g.tied_block or g.described)
        return PlaceIndex((t, gate) for gate in gates for t in gate.targets if isinstance(t, Place))

    def expects(self, path: str) -> bool:
        """Whether this run should meet a file, which need not exist."""
        if self.is_whole_project:
            return True
        is_named = not self.narrowing.targets or bool(self._named.lookup(path))
        return is_named and bool(self._gated.lookup(path))

    @cached_property
    def _named(self) -> PlaceIndex[Place]:
        return PlaceIndex((place, place) for place in self.narrowing.places)

    @cached_property
    def _gated(self) -> PlaceIndex[Place]:
        origins = {gate_run.gate.origin for gate_run in self.gate_runs}
        gates = [gate for gate in self.config.gates if gate.origin in origins]
        gates += (gate_run.gate for gate_run in self.gate_runs)
        return PlaceIndex((t, t) for gate in gates for t in gate.targets if isinstance(t, Place))


@lru_cache(maxsize=64)
def _with_launch_of(gate: Gate, lender: Gate) -> Gate:
    return replace(
        gate, launch=lender.launch, described=lender.described, tied_block=lender.tied_block
    )


def choose_gates(
    selection: Selection, config: Config, rules: Sequence[str] = (), takes_all: bool = False
) -> list[Narrowed]:
    """The gates to run: the project's, unless `rules` are given, which replace them.

    With `takes_all`, a build stands for all of its CUDA sources, with directives or without.
    """
    parsed, build = parse_rules(rules, config.opcodes), selection.build or config.build
    if not (selection.targets or config.gates or build):
        raise InputError(
            f"nothing to check: {_lack(config)}; name a target, or run `sassprobe init TARGET`"
        )
    if parsed:
        targets: list[Target] = [*selection.targets]
        if not targets:
            targets += (target for gate in config.gates for target in gate.targets)
            if build and (selection.build or not targets):
                targets.append(files_of_build(build, only_probes=False))
        chosen = [Narrowed(Gate(tuple(dict.fromkeys(targets)), parsed))]
    elif selection.targets:
        chosen = gates_for(selection.targets, config.gates)
    else:
        chosen = [Narrowed(gate) for gate in config.gates]
        if build:
            only_probes = bool(config.gates) or not takes_all
            chosen += beside_gates(files_of_build(build, only_probes), config.gates)
    return [
        Narrowed(completed, is_partial)
        for gate, is_partial in chosen
        if (completed := with_defaults(gate, selection, config))
    ]


def _lack(config: Config) -> str:
    if config.path is None:
        return f"there is no {CONFIG_NAME}"
    table = "tool.sassprobe.gate" if config.path.name == "pyproject.toml" else "gate"
    return f"{display_path(config.path)} has no [[{table}]]"


def plan_check(
    selection: Selection, config: Config, rules: Sequence[str] = (), baseline: Path | None = None
) -> Plan:
    takes_all = bool(baseline or config.baseline)
    gates = _require_any(choose_gates(selection, config, rules, takes_all), selection)
    return plan_gates(gates, selection, config, baseline)


def plan_rule(selection: Selection, config: Config, rule: Rule) -> Plan:
    """One rule on the named targets, without their directives."""
    gate = with_defaults(Gate(tuple(selection.targets), (rule,)), selection, config)
    assert gate
    return replace(plan_gates([Narrowed(gate)], selection, config), follows=no_directive)


def plan_gates(
    gates: Sequence[Narrowed],
    selection: Selection,
    config: Config,
    baseline: Path | None = None,
    share: ArchSet | None = None,
) -> Plan:
    """`baseline` applies to every gate, and the configured baseline only to configured gates."""

    def is_profiled(gate: Gate) -> bool:
        is_the_projects = gate.origin.asker is Asker.GATE or _is_the_build(gate, config)
        return bool(baseline or (config.baseline and is_the_projects))

    gate_runs, refusals = _gate_runs(gates, selection, is_profiled, share)
    path, recorded = baseline or config.baseline, None
    if path and any(gate_run.is_profiled for gate_run in gate_runs):
        from sassprobe.compare.baseline_file import read_baseline

        recorded = read_baseline(path)
    return Plan(gate_runs, refusals, selection, config, recorded, share=share)


def plan_recording(
    selection: Selection, config: Config, rules: Sequence[str] = (), deep: bool = False
) -> Plan:
    gates = _require_any(choose_gates(selection, config, rules, takes_all=True), selection)
    if config.gates and not (selection.targets or rules):
        gates = [narrowed for narrowed in gates if narrowed.gate.origin.asker is Asker.GATE]
    gates = [
        Narrowed(replace(gate, rules=tuple(filter(is_static, gate.rules))), is_partial)
        for gate, is_partial in gates
    ]
    gate_runs, refusals = _gate_runs(gates, selection, lambda _gate: True, share=None)
    return Plan(
        gate_runs,
        refusals,
        selection,
        config,
        follows=lambda directive: is_static(directive.assertion),
        records_deep=deep or config.deep,
    )


def _is_the_build(gate: Gate, config: Config) -> bool:
    """A project without gates has its build's sources in its baseline."""
    return not (config.gates or gate.rules) and isinstance(gate.targets[0], Files)


def _require_any(gates: list[Narrowed], selection: Selection) -> list[Narrowed]:
    if not gates:
        raise InputError(f"nothing to check: no gate is for {selection.archs}")
    return gates


def _gate_runs(
    gates: Sequence[Narrowed],
    selection: Selection,
    is_profiled: Callable[[Gate], bool],
    share: ArchSet | None,
) -> tuple[list[GateRun], list[Result]]:
    """Gates that read a file in the same way share one request for it."""

    def only_probes(gate: Gate) -> bool:
        return not gate.rules and not is_profiled(gate)

    def request_key(file: TargetFile, gate: Gate) -> object:
        return file.identity, gate.archs, gate.flags

    files_of = cache(expand)
    refusals = []
    found: dict[Gate, dict[str, list[TargetFile]]] = {gate: {} for gate, _ in gates}
    readers: dict[object, tuple[TargetFile, dict[Gate, None]]] = {}
    for gate, targets in found.items():
        for target in gate.targets:
            try:
                if not isinstance(target, TargetFile) or is_wanted(target, only_probes(gate)):
                    targets[target.label] = files_of(target, only_probes(gate))
            except SassprobeError as error:
                refusals.append(Result.of_error(target.label, error))
        for file in (file for files in targets.values() for file in files):
            readers.setdefault(request_key(file, gate), (file, {}))[1][gate] = None

    requests = {}
    for key, (file, sharing) in readers.items():
        first = next(iter(sharing))
        globs = tuple(glob for gate in sharing for glob in gate.kernels.globs)
        kernels = selection.kernels
        if not kernels and all(gate.kernels for gate in sharing):
            kernels = KernelFilter(globs)
        requests[key] = Request(
            file,
            first.archs,
            first.flags,
            kernels,
            named=selection.kernels.globs or globs,
            only_probes=all(map(only_probes, sharing)),
            share=share,
        )

    gate_runs = []
    for gate, is_partial in gates:
        targets_read = {
            label: [(file, requests[request_key(file, gate)]) for file in files]
            for label, files in found[gate].items()
        }
        gate_runs.append(GateRun(gate, targets_read, is_partial, is_profiled(gate)))
    return gate_runs, refusals
