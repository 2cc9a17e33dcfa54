"""The baseline's file: sorted JSON, with one line for each function and arch."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from sassprobe._files import display_path, read_text, write_text
from sassprobe.compare.profile import CODE_DIGITS, FORMAT, Phases, Profile
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.sass.names import qualified_name, signature

_MARKER = "sassprobe_baseline"
_FIELDS = [field.name for field in fields(Profile) if field.compare]
_ACCESS = re.compile(r"[A-Z]+\.[1-9]\d{0,3}", re.A)
# Format 2 had one number for an entry's format and depth, and did not list lint's checks.
_LEVELS: dict[int, dict[str, Any]] = {1: {"format": 1}, 2: {}, 3: {"deep": True}}
_CHECKS_OF_FORMAT_2 = """async-not-awaited atomic-loop bank-conflict constant-divergent
    divergent-barrier division empty-kernel emulated generic-access load-before-wait local-memory
    narrow-access not-uniform operand-copies proxy-fence serial-loads serial-wgmma shared-race
    slow-convert stray-fp64 uncoalesced"""

# By the file's absolute path, the function's signature, and the arch. Names repeat, hence the list.
Baseline = dict[str, dict[str, dict[Arch, list[Profile]]]]


def _profiles_in(baseline: Baseline) -> Iterator[Profile]:
    for functions in baseline.values():
        for archs in functions.values():
            for profiles in archs.values():
                yield from profiles


def _line(profile: Profile, has_duplicates: bool, usual_checks: tuple[str, ...]) -> str:
    values = {name: getattr(profile, name) for name in _FIELDS}
    if profile.format == FORMAT:
        del values["format"], values["loop"]
    if profile.checks == usual_checks:
        del values["checks"]
    if not has_duplicates:
        del values["home"]
    if not has_duplicates and not profile.deep:
        del values["code"]
    return json.dumps({name: value for name, value in values.items() if value or value is None})


def _block(items: list[tuple[str, str]], indent: str) -> str:
    lines = ",\n".join(f"{indent}{json.dumps(key)}: {value}" for key, value in items)
    return f"{{\n{lines}\n{indent[:-1]}}}"


def write_baseline(baseline: Baseline, path: Path) -> None:
    lists = Counter(profile.checks for profile in _profiles_in(baseline) if profile.deep)
    checks = max(sorted(lists), key=lists.__getitem__, default=())

    def entry(profiles: list[Profile]) -> str:
        lines = sorted(_line(profile, len(profiles) > 1, checks) for profile in profiles)
        return lines[0] if len(lines) == 1 else f"[{', '.join(lines)}]"

    def function(archs: dict[Arch, list[Profile]]) -> str:
        return _block([(str(arch), entry(archs[arch])) for arch in sorted(archs)], "    ")

    targets = sorted(
        (
            os.path.relpath(target, path.absolute().parent),
            _block([(name, function(archs)) for name, archs in sorted(functions.items())], "   "),
        )
        for target, functions in baseline.items()
    )
    head = [(_MARKER, str(FORMAT)), *([("checks", json.dumps(checks))] if checks else [])]
    write_text(path, _block([*head, ("targets", _block(targets, "  "))], " ") + "\n")


def read_baseline(path: Path) -> Baseline:
    shown = display_path(path)
    if not os.path.exists(path):
        raise InputError(
            f"there is no {shown}; write it with `sassprobe baseline --output {shown}`"
        )
    text = read_text(path)
    if re.search(r"^<{7} ", text, re.M):
        raise InputError(f"{shown} has merge conflict markers; resolve them, or write it again")
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        version = document[_MARKER]
        if type(version) is int and version > FORMAT:
            raise InputError(
                f"{shown} has format {version}, from a newer sassprobe; upgrade this one"
            )
        if type(version) is not int or version < 1:
            raise ValueError(f"its format is {version!r}")
        checks = tuple(document.get("checks", ()) if version >= 3 else _CHECKS_OF_FORMAT_2.split())
        return {
            os.path.abspath(path.parent / target): _functions(functions, version, checks)
            for target, functions in document["targets"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{shown} is damaged, or is no baseline: {cause}; write it again with `sassprobe "
            "baseline`"
        ) from None


def _functions(
    stored: dict[str, Any], version: int, checks: tuple[str, ...]
) -> dict[str, dict[Arch, list[Profile]]]:
    """The first release kept the linker's copies of functions under their mangled names."""
    functions: dict[str, dict[Arch, list[Profile]]] = {}
    for name, archs in stored.items():
        entries = functions.setdefault(signature(name) if _is_a_copy(name) else name, {})
        for arch, entry in archs.items():
            if entry == []:
                raise ValueError("an entry is empty")
            for values in entry if isinstance(entry, list) else [entry]:
                entries.setdefault(Arch.parse(arch), []).append(_profile(values, version, checks))
    return functions


def _is_a_copy(name: str) -> bool:
    return bool(re.search(r"\w\$\d+$", name))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) != len(pairs):
        raise ValueError("a key is given twice")
    return table


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 48


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1 << 48


def _are_texts(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _is_whole(p: Profile) -> bool:
    optional = p.registers, p.stack, p.spills, p.shared, p.flight, p.warp_syncs
    counts = [p.threads, p.fp64, p.generic, p.alloca, p.ptx, p.instructions, p.format]
    counts += [n for n in optional if n is not None]
    counts += [n for parts in p.phases.values() for part in parts for n in part]
    tables = [p.accesses, p.tensor, p.packed, p.bulk, p.ordering, p.tensor_work, p.findings]
    tables += [p.syncs, p.exchanges, p.stream]
    return (
        all(map(_is_count, [*counts, *(n for table in tables for n in table.values())]))
        and all(_is_amount(n) for table in (p.accepted, p.waits) for n in table.values())
        and all(_is_amount(n) and n for part in (p.loop, p.times, *p.parts) for n in part.values())
        and all(map(_are_texts, (p.calls, p.home, p.undecided, [p.code, p.timing, *p.checks])))
        and len(p.home) in (0, 3)
        and _are_texts(p.launch)
        and len(p.launch) == (2 if p.times else 0)
        and 1 <= p.format <= FORMAT
        and type(p.deep) is bool
        and all(map(_ACCESS.fullmatch, p.accesses))
        and all(bits.isdecimal() and work for bits, work in p.tensor_work.items())
        and all(loop.separators for parts in p.phases.values() for loop in parts[1:])
        and all("cycles" not in part or "warps" in part for part in (p.loop, *p.parts))
        and _is_a_tree([part.get("depth", 0) for part in p.parts])
    )


def _is_a_tree(depths: list[float]) -> bool:
    are_nested = all(1 <= depth <= above + 1 for above, depth in pairwise(depths))
    return are_nested and not any(depths[:1])


def _profile(stored: dict[str, Any], version: int, checks: tuple[str, ...]) -> Profile:
    values = {"format": version, **stored}
    if version < 3:
        values.update(_LEVELS[values.pop("level", 2)])
    if values.get("deep"):
        values["checks"] = tuple(values.get("checks", checks))
    if "code" in values:  # format 2 appended a digest of the launch
        values["code"] = values["code"][:CODE_DIGITS]
    if "phases" in values:
        values["phases"] = {k: list(map(Phases._make, v)) for k, v in values["phases"].items()}
    if "calls" in values and _are_texts(values["calls"]):
        values["calls"] = [qualified_name(c) if _is_a_copy(c) else c for c in values["calls"]]
    profile = Profile(**values)
    if not _is_whole(profile):
        raise ValueError(f"cannot read the entry {stored}")
    return profile
