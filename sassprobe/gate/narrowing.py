"""Cutting a project's gates down to what a command line names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe.errors import SassprobeError
from sassprobe.gate.config import Config, Gate
from sassprobe.probe.sources import mentions_directives
from sassprobe.targets.files import Files, Found, Kind, Target, TargetFile, expand, for_headers
from sassprobe.targets.paths import Place, PlaceIndex
from sassprobe.targets.selection import Selection


class Narrowed(NamedTuple):
    gate: Gate
    is_partial: bool = False  # it lost some of its targets, so its kernels may be elsewhere


def with_defaults(gate: Gate, selection: Selection, config: Config) -> Gate | None:
    """None if `--arch` leaves it no arch."""
    archs = selection.archs or gate.archs or config.archs
    if selection.archs and gate.archs:
        archs = selection.archs & gate.archs
        if not archs.ranges:
            return None
    return replace(gate, archs=archs, flags=(*config.flags, *gate.flags, *selection.flags))


def gates_for(targets: Sequence[Target], gates: Sequence[Gate]) -> list[Narrowed]:
    """Each gate cut down to these targets, and a gate without rules for files outside all gates."""
    places = [(gate, t) for gate in gates for t in gate.targets if isinstance(t, Place)]
    gated = PlaceIndex((place, (gate, place)) for gate, place in places)
    named = PlaceIndex((target, target) for target in targets if isinstance(target, Place))

    named_exactly = set(targets)
    parts: dict[Gate, dict[Target, None]] = {gate: {} for gate in gates}
    covered: set[Target] = set()  # the named targets that some gate reaches into
    whole: set[Place] = set()  # the gates' targets that lie wholly within a named one
    for gate, place in places:
        holders = [place] if place in named_exactly else named.lookup(place.base)
        if holders:
            parts[gate][place] = None
            covered.update(holders)
            whole.add(place)

    ungated: list[Target] = []
    includers: list[Target] = []  # sources that may include a header with directives
    for target in targets:
        probes, others = [], []
        for file in _files(target) if places else ():
            covering = gated.lookup(file.path)
            for gate, place in covering:
                covered.add(target)
                if place not in whole:
                    parts[gate][file] = None
            if covering or file.kind is not Kind.SOURCE:
                continue
            if file.found is not Found.FOR_HEADERS and mentions_directives(file.path):
                probes.append(file)
            elif file.path.suffix == ".cu":
                others.append(for_headers(file.path))
        ungated += probes if target in covered else [target]
        if target in covered and others:
            includers.append(Files(target.label, tuple(others)))

    narrowed = [
        Narrowed(replace(gate, targets=tuple(part)), is_partial=set(part) != set(gate.targets))
        for gate, part in parts.items()
        if part
    ]
    if ungated:
        narrowed.append(Narrowed(Gate(tuple(ungated))))
    if includers:
        narrowed.append(Narrowed(Gate(tuple(includers)), is_partial=True))
    return narrowed


def beside_gates(files: Files, gates: Sequence[Gate]) -> list[Narrowed]:
    """A gate without rules for the files that are outside all gates."""
    gated = PlaceIndex((t, t) for gate in gates for t in gate.targets if isinstance(t, Place))
    rest = tuple(file for file in files.files if not gated.lookup(file.path))
    return [Narrowed(Gate((Files(files.label, rest),)), is_partial=bool(gates))] if rest else []


def _files(target: Target) -> Iterator[TargetFile]:
    try:
        yield from expand(target, only_probes=False)
    except SassprobeError:
        return  # whichever gate gets this target will meet the same error, and report it


def is_wanted(file: TargetFile, only_probes: bool) -> bool:
    """Whether a gate needs a file that narrowing found for it, as `expand` would decide."""
    if not only_probes or file.found is Found.BY_NAME:
        return True
    return file.kind is Kind.SOURCE and mentions_directives(file.path)
