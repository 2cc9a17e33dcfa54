"""The baseline's file: sorted JSON, with one line for each function and arch."""

from __future__ import annotations

import json
import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sassprobe._files import display_path, read_text, write_text
from sassprobe.compare.profile import Level, Profile
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.sass.names import qualified_name, signature

FORMAT = 2
_MARKER = "sassprobe_baseline"
_FIELDS = [each.name for each in fields(Profile) if each.compare]
_ACCESS = re.compile(r"[A-Z]+\.[1-9]\d{0,3}", re.A)

# By the file's absolute path, the function's signature, and the arch. Names repeat, hence the list.
Baseline = dict[str, dict[str, dict[Arch, list[Profile]]]]


def _line(profile: Profile, has_namesakes: bool) -> str:
    values = {name: getattr(profile, name) for name in _FIELDS}
    if profile.level == Level.PLAIN:
        del values["level"]
    if not has_namesakes:
        del values["home"]
    if not has_namesakes and not profile.is_deep:
        del values["code"]
    return json.dumps({name: value for name, value in values.items() if value or value is None})


def _block(items: list[tuple[str, str]], indent: str) -> str:
    lines = ",\n".join(f"{indent}{json.dumps(key)}: {value}" for key, value in items)
    return f"{{\n{lines}\n{indent[:-1]}}}"


def write_baseline(baseline: Baseline, path: Path) -> None:
    def function(archs: dict[Arch, list[Profile]]) -> str:
        lines = {
            arch: sorted(_line(profile, len(profiles) > 1) for profile in profiles)
            for arch, profiles in sorted(archs.items())
        }
        return _block(
            [
                (str(a), own[0] if len(own) == 1 else f"[{', '.join(own)}]")
                for a, own in lines.items()
            ],
            "    ",
        )

    targets = sorted(
        (
            os.path.relpath(target, path.absolute().parent),
            _block([(name, function(archs)) for name, archs in sorted(functions.items())], "   "),
        )
        for target, functions in baseline.items()
    )
    write_text(
        path, _block([(_MARKER, str(FORMAT)), ("targets", _block(targets, "  "))], " ") + "\n"
    )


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
        if version not in (1, FORMAT):
            raise ValueError(f"its format is {version!r}")
        return {
            os.path.abspath(path.parent / target): _functions(functions, version)
            for target, functions in document["targets"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{shown} is damaged, or is no baseline: {cause}; write it again with `sassprobe "
            "baseline`"
        ) from None


def _functions(stored: dict[str, Any], version: int) -> dict[str, dict[Arch, list[Profile]]]:
    """The first release kept the linker's copies of functions under their mangled names."""
    functions: dict[str, dict[Arch, list[Profile]]] = {}
    for name, archs in stored.items():
        entries = functions.setdefault(signature(name) if _is_a_copy(name) else name, {})
        for arch, entry in archs.items():
            for profile in _profiles(entry, Level.FORMAT_1 if version == 1 else Level.PLAIN):
                calls = [qualified_name(c) if _is_a_copy(c) else c for c in profile.calls]
                entries.setdefault(Arch.parse(arch), []).append(replace(profile, calls=calls))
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
    counts = [p.threads, p.fp64, p.generic, p.alloca, p.ptx, p.instructions]
    counts += [n for n in (p.registers, p.stack, p.spills, p.shared, p.flight) if n is not None]
    tables = p.accesses, p.tensor, p.packed, p.bulk, p.ordering, p.tensor_work, p.findings
    return (
        all(map(_is_count, [*counts, *(n for table in tables for n in table.values())]))
        and all(_is_amount(n) for table in (p.accepted, p.waits, p.loop) for n in table.values())
        and all(map(_are_texts, (p.calls, p.home, [p.code, p.timing])))
        and len(p.home) in (0, 3)
        and p.level in tuple(Level)
        and all(map(_ACCESS.fullmatch, p.accesses))
        and all(bits.isdecimal() and work for bits, work in p.tensor_work.items())
        and ("cycles" not in p.loop or bool(p.loop["cycles"] and p.loop["warps"]))
    )


def _profiles(entry: Any, level: Level) -> list[Profile]:
    listed = entry if isinstance(entry, list) else [entry]
    profiles = [Profile(**{"level": level, **values}) for values in listed]
    if not all(map(_is_whole, profiles)):
        raise ValueError(f"cannot read the entry {entry}")
    if not profiles:
        raise ValueError("an entry is empty")
    return profiles
