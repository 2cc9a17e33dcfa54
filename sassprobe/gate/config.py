"""`sassprobe.toml`, or `[tool.sassprobe]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sassprobe import _toml
from sassprobe._files import display_path, read_text
from sassprobe.build.compile_commands import CompileCommands
from sassprobe.compare.kinds import SHARES, Tolerance
from sassprobe.errors import InputError, did_you_mean
from sassprobe.gate.waivers import Waiver, waived_assertion
from sassprobe.isa.arch import ArchSet, VersionSet
from sassprobe.results import Asker, Origin
from sassprobe.rules.assertions import Conditions, Rule
from sassprobe.rules.grammar import parse_rules
from sassprobe.rules.launches import LaunchDescription, Spelled, parse_launch, parse_launch_text
from sassprobe.rules.tied_blocks import TiedBlock
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.launch import Block, Gpu, Launch, parse_warps
from sassprobe.sass.names import KernelFilter
from sassprobe.targets.files import Target
from sassprobe.targets.paths import Place
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.flags import resolve_flags

if TYPE_CHECKING:
    from sassprobe.measure.theory import Model

CONFIG_NAME = "sassprobe.toml"
_PYPROJECT = "pyproject.toml"
_ALL_IF_ABSENT = ("kernels", "archs", "targets", "on", "cuda")
_TOP_KEYS = (
    *("archs", "flags", "build", "assemble_ptx", "opcodes", "baseline", "deep"),
    *("tolerance", "device", "gate", "waiver"),
)
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True, eq=False)
class Gate:
    """Rules for some kernels of some targets. A source's own directives are checked as well."""

    targets: tuple[Target, ...]
    rules: tuple[Rule, ...] = ()
    kernels: KernelFilter = field(default_factory=KernelFilter)
    exclude: KernelFilter = field(default_factory=KernelFilter)
    archs: ArchSet | None = None
    flags: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)
    launch: Launch = field(default_factory=Launch)
    described: LaunchDescription | None = None  # its `launch` key
    tied_block: TiedBlock | None = None

    def launch_of(self, symbol: str) -> Launch:
        """A tied block that does not fit is left out here, and reported by the check."""
        with suppress(InputError):
            if self.tied_block:
                return self.launch._replace(block=self.tied_block.of(symbol))
        return self.launch

    def selects(self, symbol: str) -> bool:
        return self.kernels.matches(symbol) and not self.exclude.matching_globs(symbol)


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    archs: ArchSet | None = None
    flags: tuple[str, ...] = ()
    opcodes: tuple[str, ...] = ()
    baseline: Path | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    gates: tuple[Gate, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    deep: bool = False  # whether `sassprobe baseline` writes a deep one
    build: CompileCommands | None = None
    assembles_ptx: bool = False
    device: str = ""

    def with_defaults(self, selection: Selection) -> Selection:
        # The `show` command that a report suggests spells out the project's flags too.
        has_flags = selection.flags[: len(self.flags)] == self.flags
        device = selection.device or self.device
        return replace(
            selection,
            launch=selection.launch._replace(device=_gpu(device) if device else None),
            archs=selection.archs or self.archs,
            flags=selection.flags if has_flags else (*self.flags, *selection.flags),
            opcodes=self.opcodes,
            build=selection.build or self.build,
            assembles_ptx=selection.assembles_ptx or self.assembles_ptx,
            device=device,
        )


def is_config(path: Path) -> bool:
    if path.name != _PYPROJECT:
        return path.name == CONFIG_NAME
    return bool(re.search(r"^\s*\[*\s*tool\s*\.\s*\"?sassprobe\b", read_text(path), re.M))


def find_config(start: Path) -> Config:
    """The nearest configuration, in `start` or above it."""
    for folder in (start.absolute(), *start.absolute().parents):
        paths = [folder / name for name in (CONFIG_NAME, _PYPROJECT)]
        found = [path for path in paths if os.path.isfile(path) and is_config(path)]
        if len(found) > 1:
            raise InputError(
                f"both {CONFIG_NAME} and {_PYPROJECT} in {folder} configure it; keep one"
            )
        if found:
            return read_config(found[0])
    return Config()


class _Table:
    def __init__(self, values: Any, keys: Collection[str]) -> None:
        if not isinstance(values, dict):
            raise InputError("it must be a table")
        for key in values:
            if key not in keys:
                raise InputError(
                    f"unknown key {key!r}{did_you_mean(key.lower(), keys)} The keys are "
                    f"{', '.join(keys)}"
                )
        self.values: dict[str, Any] = values

    def texts(self, key: str, required: bool = False) -> tuple[str, ...]:
        """One value may stand for a list of one."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        kinds = (str, int, float) if key in ("archs", "on", "cuda", "block", "warps") else (str,)
        if not all(type(item) in kinds and str(item).strip() for item in items):
            raise InputError(f"`{key}` must be text, or a list of texts, none of them empty")
        if not items and (required or (key in self.values and key in _ALL_IF_ABSENT)):
            raise InputError(f"`{key}` is missing or empty")
        return tuple(map(str, items))

    def text(self, key: str, required: bool = False) -> str:
        if isinstance(self.values.get(key), list):
            raise InputError(f"`{key}` must be one text, not a list")
        return "".join(self.texts(key, required)).strip()

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.values.get(key, False), bool):
            raise InputError(f"`{key}` must be true or false")
        return value

    def parsed(self, key: str, parse: Callable[[str], _Parsed]) -> _Parsed | None:
        return parse(",".join(self.texts(key))) if self.texts(key) else None

    def tables(self, key: str) -> list[Any]:
        value = self.values.get(key, [])
        if not isinstance(value, list):
            raise InputError(f"write each {key} as [[{key}]], with two pairs of brackets")
        return value


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_config(path: Path) -> Config:
    path = Path(os.path.abspath(path))
    text, shown = read_text(path), display_path(path)

    try:
        document = _toml.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown} is not valid TOML: {error}") from None
    if path.name == _PYPROJECT or "tool" in document:
        tools = document.get("tool")
        if not isinstance(tools, dict) or "sassprobe" not in tools:
            raise InputError(f"{shown} has no [tool.sassprobe] table")
        document = tools["sassprobe"]
    with _within(shown):
        top = _Table(document, _TOP_KEYS)
        opcodes, baseline = top.texts("opcodes"), top.text("baseline")
        archs = top.parsed("archs", ArchSet.parse)
        flags = resolve_flags(top.texts("flags"), path.parent)
        deep, assembles_ptx, build = top.flag("deep"), top.flag("assemble_ptx"), top.text("build")
        device = top.parsed("device", device_named) or ""
        tolerance = _tolerance(top.values.get("tolerance", {}))
        tables = {kind: top.tables(kind) for kind in ("gate", "waiver")}

    def parse_tables(
        kind: str, read: Callable[[Any, SourceLine, Sequence[str]], _Parsed]
    ) -> Iterator[_Parsed]:
        header = re.compile(rf"\s*\[\[\s*(?:tool\.sassprobe\.)?{kind}\s*\]\]")
        lines = [n for n, line in enumerate(text.split("\n"), 1) if header.match(line)]
        for number, table in enumerate(tables[kind]):
            line = lines[number] if number < len(lines) else 1
            with _within(f"{shown}:{line}: [[{kind}]]"):
                yield read(table, SourceLine(str(path), line), opcodes)

    gates, waivers = tuple(parse_tables("gate", _gate)), tuple(parse_tables("waiver", _waiver))
    return Config(
        path,
        archs,
        flags,
        opcodes,
        path.parent / baseline if baseline else None,
        tolerance,
        gates,
        waivers,
        deep,
        CompileCommands(path.parent / build) if build else None,
        assembles_ptx,
        device,
    )


def _model(name: str) -> Model:
    from sassprobe.measure.theory import find_model  # which most runs do not need

    return find_model(name)


def device_named(name: str) -> str:
    """Its name as `peak --theory` spells it."""
    return _model(name).name


def _gpu(name: str) -> Gpu:
    return Gpu(f"the {name}", _model(name).sm)


def _tolerance(values: Any) -> Tolerance:
    table = _Table(values, Tolerance._fields)
    for key, value in table.values.items():
        if type(value) not in (int, float) or not value >= 0:
            raise InputError(f"the tolerance `{key}` must be a number, 0 or more")
        if key in SHARES and value > 1:
            raise InputError(f"the tolerance `{key}` is a share, from 0 to 1: write 25% as 0.25")
    return Tolerance(**table.values)


def _gate(values: Any, location: SourceLine, opcodes: Sequence[str]) -> Gate:
    keys = ("targets", "kernels", "exclude", "rules", "archs", "flags", "block", "warps", "why")
    table = _Table(values, (*keys, "launch"))
    folder = Path(location.file).parent
    described, is_tied = _described_launch(table, folder), "$" in "".join(table.texts("block"))
    block = None if is_tied else table.parsed("block", Block.parse)
    if isinstance(described, Spelled) and described.block:
        if is_tied or block not in (None, described.block):
            raise InputError("`block` and `launch` give different blocks; keep one")
        block = described.block
    rules = parse_rules(table.texts("rules"), opcodes, folder)
    return Gate(
        tuple(Place.parse(target, folder) for target in table.texts("targets", required=True)),
        tuple(_with_launch(rule, described) for rule in rules),
        KernelFilter(table.texts("kernels")),
        KernelFilter(table.texts("exclude")),
        table.parsed("archs", ArchSet.parse),
        resolve_flags(table.texts("flags"), folder),
        Origin(Asker.GATE, location, table.text("why")),
        Launch(block, table.parsed("warps", parse_warps)),
        described,
        table.parsed("block", TiedBlock.parse) if is_tied else None,
    )


def _described_launch(table: _Table, folder: Path) -> LaunchDescription | None:
    """The options in one text, or a table of them."""
    given = table.values.get("launch")
    if not isinstance(given, dict):
        return table.parsed("launch", partial(parse_launch_text, folder=folder))
    lists = {key: value if isinstance(value, list) else [value] for key, value in given.items()}
    return parse_launch({key: ",".join(map(str, items)) for key, items in lists.items()}, folder)


def _with_launch(rule: Rule, described: LaunchDescription | None) -> Rule:
    if not rule.runner or rule.launch:
        return rule
    if described is None and rule.verb != "verify":
        raise InputError(
            f"`{rule.text}` needs a launch: add `with FILE.py:FUNC`, or a `launch` key"
        )
    return replace(rule, launch=described)


def _waiver(values: Any, location: SourceLine, opcodes: Sequence[str]) -> Waiver:
    table = _Table(values, ("targets", "kernels", "rule", "on", "cuda", "why"))
    why = table.values.get("why")
    if not isinstance(why, str) or not why.strip():
        raise InputError('a waiver needs a reason: add why = "..."')
    assertion, in_rule = waived_assertion(table.text("rule", required=True), opcodes)
    conditions = Conditions(
        table.parsed("on", ArchSet.parse) or in_rule.archs,
        table.parsed("cuda", VersionSet.parse) or in_rule.cuda,
    )
    folder = Path(location.file).parent
    targets = tuple(Place.parse(target, folder) for target in table.texts("targets"))
    return Waiver(
        assertion, KernelFilter(table.texts("kernels")), targets, conditions, why.strip(), location
    )
