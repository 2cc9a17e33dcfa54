"""From what a user typed, and the project's configuration, to the plan of a check."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sassprobe._files import display_path
from sassprobe.compare.baseline_file import read_baseline
from sassprobe.errors import InputError
from sassprobe.gate.check import Plan
from sassprobe.gate.config import CONFIG_NAME, Config, Gate, find_config, read_config
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.load.targets import TargetFile, expand, takes_in
from sassprobe.rules.grammar import parse_rule
from sassprobe.sass.names import KernelFilter
from sassprobe.toolkit.flags import resolve_flags


@dataclass(frozen=True)
class Selection:
    """Which code to look at. Every command takes one."""

    targets: Sequence[Path | TargetFile]
    archs: ArchSet | None
    kernels: KernelFilter
    flags: tuple[str, ...]
    config: Config
    exact: bool = False

    @classmethod
    def parse(
        cls,
        targets: Sequence[str | Path | TargetFile],
        archs: Sequence[str] = (),
        kernels: Sequence[str] = (),
        flags: Sequence[str] = (),
        config: Config | Path | None = None,
        exact: bool = False,
    ) -> Selection:
        if not isinstance(config, Config):
            config = read_config(config) if config else find_config(Path.cwd())
        if "" in targets:
            raise InputError("a target's path is empty")
        return cls(
            [target if isinstance(target, TargetFile) else Path(target) for target in targets],
            ArchSet.parse(",".join(archs)) if archs else None,
            KernelFilter(kernels),
            resolve_flags(flags, Path.cwd()),
            config,
            exact,
        )

    def leaves_out(self, path: str, name: str, arch: Arch) -> bool:
        """Whether this function belongs to the targets or the project, but was narrowed away."""
        named = any(isinstance(t, Path) and takes_in(t, path) for t in self.targets)
        gated = any(
            isinstance(t, Path) and takes_in(t, path) for g in self.config.gates for t in g.targets
        )
        if self.targets and not named:
            return gated
        is_chosen = (self.archs is None or arch in self.archs) and self.kernels.matches(name)
        return (named or gated) and not is_chosen


def plan_check(
    selection: Selection,
    rules: Sequence[str] = (),
    baseline: Path | None = None,
    gpu: str = "auto",
    records: bool = False,
) -> Plan:
    """Rules that are given replace the project's gates. Otherwise those apply to their targets."""
    config = selection.config
    parsed = tuple(parse_rule(rule, config.opcodes) for rule in rules)
    if not selection.targets and not config.gates:
        where = f"there is no {CONFIG_NAME}"
        if config.path:
            prefix = "tool.sassprobe." * (config.path.name == "pyproject.toml")
            where = f"{display_path(config.path)} has no [[{prefix}gate]]"
        raise InputError(
            f"nothing to check: {where}; name a target, or run `sassprobe init TARGET`"
        )
    if parsed:
        targets = selection.targets or [target for gate in config.gates for target in gate.targets]
        gates = [Gate(tuple(dict.fromkeys(targets)), parsed)]
    else:
        gates = _gates_for(selection.targets, config) if selection.targets else list(config.gates)
    is_configured = not parsed and all(gate.location for gate in gates)
    baseline = baseline or (config.baseline if is_configured and not records else None)
    narrowed = [narrowed for gate in gates if (narrowed := _with_defaults(gate, selection))]
    if not narrowed:
        raise InputError(f"nothing to check: no gate is for {selection.archs}")
    return Plan(
        narrowed,
        config,
        selection.kernels,
        read_baseline(baseline) if baseline else None,
        records=records,
        gpu=gpu,
        gpu_lines=frozenset() if records else None,
        exact=selection.exact,
        is_whole_project=not (selection.targets or parsed or selection.archs or selection.kernels),
        archs_were_narrowed=selection.archs is not None,
    )


def _with_defaults(gate: Gate, selection: Selection) -> Gate | None:
    config = selection.config
    archs = selection.archs or gate.archs or config.archs
    if selection.archs and gate.archs:
        archs = selection.archs & gate.archs
        if not archs.ranges:
            return None
    return replace(gate, archs=archs, flags=(*config.flags, *gate.flags, *selection.flags))


def _gates_for(targets: Sequence[Path | TargetFile], config: Config) -> list[Gate]:
    """The project's gates, cut down to these targets, and a bare one for what none covers."""
    gates: list[Gate] = []
    uncovered = []
    for target in targets:
        covering = [
            replace(gate, targets=common, is_partial=common != gate.targets)
            for gate in config.gates
            if isinstance(target, Path) and (common := _common(gate, target))
        ]
        gates += covering
        if not covering or (isinstance(target, Path) and _has_probes(target)):
            uncovered.append(target)
    return gates + [Gate(tuple(uncovered))] * bool(uncovered)


def _has_probes(folder: Path) -> bool:
    try:
        return folder.is_dir() and bool(expand(folder, only_probes=True))
    except InputError:
        return False


def _common(gate: Gate, target: Path) -> tuple[Path, ...]:
    real = Path(os.path.realpath(target))
    common = []
    for own in gate.targets:
        assert isinstance(own, Path)
        own_real = Path(os.path.realpath(own))
        if own_real.is_relative_to(real):
            common.append(own)
        elif real.is_relative_to(own_real) or real.match(str(own_real)):
            common.append(target)
    return tuple(common)
