"""The `// sass:` lines of a source, and the functions that they belong to."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sassprobe._files import display_path, read_text
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.outline import Comment, Declaration, Outline, outline_cuda, outline_ptx
from sassprobe.rules.grammar import VERBS, Conditions, Rule, parse_rule, split_conditions
from sassprobe.sass.instruction import SourceLine
from sassprobe.toolkit.flags import resolve_flags

HOST_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inl", ".cc", ".cpp", ".cxx")  # may hold CUDA too
_GPU_VERBS = ("equals", "faster", "run")
_KEYWORDS = ("arch", "flags", *VERBS, *_GPU_VERBS)
_DIRECTIVE = re.compile(r"//[/!]*\s*sass\s*:(.*)", re.I | re.S)
_WORDS = "|".join(_KEYWORDS)
# What someone meant as a directive: a near miss of the prefix, or the wrong kind of comment.
_MISSPELT_PREFIX = r"sass\s*[;=.,-]*|(?:sass[-_ ]?\w+|[as]{2,5})\s*:"
_LOOKALIKE = re.compile(
    rf"[/*!#@\s]*(?:sass\s*[:\uff1a]|(?:{_MISSPELT_PREFIX})\s*(?:{_WORDS})\b)", re.I
)
_NAME = r"(?P<name>[\w:]+(?:\s*<.*>)?)"
_PYTHON = r"(?P<file>.+\.py)\s*:\s*(?P<name>\w+)"
_WITHIN = r"(?:\s+within\s+(?P<ulp>\d{1,9})\s*ulps?)?"
_FORMS = {
    "equals": (
        [_PYTHON + _WITHIN, _NAME + _WITHIN],
        "equals NAME [within N ulp]` or `equals FILE.py:FUNC [within N ulp]",
    ),
    "faster": ([_NAME + r"\s*>=\s*(?P<ratio>\d{1,9}(?:\.\d+)?|\.\d+)x?"], "faster NAME >= RATIO"),
    "run": ([_PYTHON], "run FILE.py:FUNC"),
}


@dataclass(frozen=True, eq=False)
class GpuStep:
    text: str
    verb: str
    name: str  # of the other function, in CUDA or in `file`
    file: Path | None
    ulp: int | None
    ratio: float | None
    conditions: Conditions


@dataclass(frozen=True, eq=False)
class Directive:
    claim: Rule | GpuStep
    location: SourceLine


@dataclass(eq=False)
class Probe:
    """A function, with the directives above it if it has any."""

    declaration: Declaration
    first_line: int
    last_line: int
    directives: list[Directive] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "::".join((*self.declaration.scope, self.declaration.name or "?"))


@dataclass(eq=False)
class Source:
    path: Path
    text: str
    functions: list[Probe]
    archs: ArchSet | None = None
    flags: tuple[str, ...] = ()

    @property
    def is_ptx(self) -> bool:
        return self.path.suffix.lower() == ".ptx"

    @property
    def probes(self) -> list[Probe]:
        return [function for function in self.functions if function.directives]

    def steps(self) -> Iterator[tuple[Probe, GpuStep]]:
        for probe in self.functions:
            yield from ((probe, d.claim) for d in probe.directives if isinstance(d.claim, GpuStep))

    def resolve(self, name: str, near: Probe) -> list[Probe]:
        """The functions that `name` means, looked up from the scope of `near`."""
        name, scope = name.partition("<")[0].strip(), near.declaration.scope
        for depth in range(len(scope), -1, -1):
            full = "::".join((*scope[:depth], name)).removeprefix("::")
            if found := [function for function in self.functions if function.name == full]:
                return found
        return []


def mentions_directives(path: Path) -> bool:
    """In a CUDA file it errs towards yes, so that a misspelt directive still gets its error."""
    text = read_text(path)
    if path.suffix.lower() in HOST_SUFFIXES:
        return bool(re.search(rf"//\s*sass\s*:\s*(?:{_WORDS})\b", text, re.I))
    return any(_LOOKALIKE.match(line) for line in re.findall(r"(?://|/\*|^\s*\*).*", text, re.M))


def read_source(path: Path, extra_opcodes: Collection[str] = ()) -> Source:
    return parse_source(Path(os.path.abspath(path)), read_text(path), extra_opcodes)


def parse_source(path: Path, text: str, extra_opcodes: Collection[str] = ()) -> Source:
    source = Source(path, text, [])
    outline = outline_ptx(text) if source.is_ptx else outline_cuda(text)
    probes: dict[Declaration, Probe] = {}
    for declaration in outline.declarations:
        if declaration.kind not in ("other", "prototype"):
            first, last = map(outline.line_at, (declaration.specifiers_at, declaration.head_end))
            probes[declaration] = Probe(declaration, first, last)
    source.functions = list(probes.values())
    last_directive = -1
    for comment in outline.comments:
        line = outline.line_at(comment.offset)
        try:
            directive = _DIRECTIVE.fullmatch(comment.text)
            if directive:
                body = re.split(r"\s//", directive[1].replace("\\\n", " "), maxsplit=1)[0]
                _apply(source, outline, probes, comment, body, extra_opcodes)
                last_directive = line
                continue
            if line == last_directive + 1 and _continues_a_directive(comment.text):
                raise InputError("a directive takes one line; start each with `// sass:`")
            for extra_lines, piece in enumerate(comment.text.split("\n")):
                if _LOOKALIKE.match(piece) and not re.match(r"//\s+//", comment.text):
                    line += extra_lines
                    raise InputError(
                        "this looks like a directive but is not one; "
                        "write `// sass: ...` on a line of its own, outside any /* */"
                    )
        except InputError as error:
            raise DirectiveError(SourceLine(str(path), line), str(error)) from None
    if source.is_ptx and source.archs is None:
        source.archs = _ptx_archs(text)
    _extend_to_specialisations(source.functions)
    return source


def _continues_a_directive(comment: str) -> bool:
    """Whether it reads as a whole rule, or as the scope or condition of one."""
    for start in ("", "forbid NOP "):
        with suppress(InputError):
            return bool(comment.strip("/ ") and parse_rule(start + comment.lstrip("/")))
    return False


def _extend_to_specialisations(functions: Sequence[Probe]) -> None:
    """An explicit specialisation is held to its template's directives, unless it has its own."""
    for function in functions:
        if function.declaration.template == "<>" and not function.directives:
            function.directives = [
                directive
                for other in functions
                if other.declaration.template == "<...>" and other.name == function.name
                for directive in other.directives
            ]


class DirectiveError(InputError):
    def __init__(self, location: SourceLine, reason: str) -> None:
        super().__init__(f"{display_path(location.file)}:{location.line}: {reason}")
        self.location, self.reason = location, reason


def _ptx_archs(text: str) -> ArchSet | None:
    target = re.search(r"^\s*\.target\s+(sm_\d{2,3}[af]?)", text, re.M)
    if not target:
        return None
    arch = Arch.parse(target[1])
    return ArchSet.of([arch]) if arch.suffix else ArchSet.starting_at(arch)


def _apply(
    source: Source,
    outline: Outline,
    probes: dict[Declaration, Probe],
    comment: Comment,
    body: str,
    extra_opcodes: Collection[str],
) -> None:
    keyword, rest = (*body.split(maxsplit=1), "", "")[:2]
    keyword = keyword.lower()
    if keyword not in _KEYWORDS:
        raise InputError(
            f"{keyword!r} is not a directive{did_you_mean(keyword, _KEYWORDS)} "
            f"The directives are {', '.join(_KEYWORDS)}"
        )
    if comment.disabled:
        raise InputError("this directive is inside `#if 0`, so it checks nothing; remove it")
    if outline.has_code_before(comment.offset) or comment.in_body:
        raise InputError("a directive goes on a line of its own, above a function and outside any")
    if keyword in ("arch", "flags"):
        if comment.branch not in ((), outline.guard):
            raise InputError(f"`{keyword}` belongs to the whole file; move it outside the #if")
        _apply_to_file(source, keyword, rest)
        return
    claim = (
        _gpu_step(keyword, body, source.path.parent)
        if keyword in _GPU_VERBS
        else parse_rule(body, extra_opcodes)
    )
    declaration = next((d for d in outline.declarations if d.head_end > comment.offset), None)
    if declaration is None or declaration not in probes:
        what = (
            "a declaration without a body"
            if declaration and declaration.kind == "prototype"
            else "no function"
        )
        raise InputError(f"this directive is above {what}; put it right above a definition")
    if declaration.branch[: len(comment.branch)] != comment.branch:
        raise InputError(
            "this directive and its function are not under the same #if, and directives ignore "
            "the preprocessor; move it to the function and use an `on` condition"
        )
    if isinstance(claim, GpuStep):
        require_fitting_kind(claim, declaration.kind)
        if source.is_ptx and claim.verb != "run":
            raise InputError(f"`{keyword}` needs CUDA source; wrap the PTX in asm(), or use `run`")
    probe, line = probes[declaration], outline.line_at(comment.offset)
    probe.first_line = min(probe.first_line, line + 1)  # an #if may hold another head
    probe.directives.append(Directive(claim, SourceLine(str(source.path), line)))


def require_fitting_kind(step: GpuStep, kind: str) -> None:
    if step.verb == "run" and kind == "device":
        raise InputError("`run` launches a kernel; for a __device__ function use `equals`")
    if step.verb != "run" and kind == "kernel":
        raise InputError(f"`{step.verb}` is for a __device__ function; for a kernel use `run`")


def _apply_to_file(source: Source, keyword: str, rest: str) -> None:
    if keyword == "arch":
        earlier = source.archs.ranges if source.archs else ()
        source.archs = ArchSet((*earlier, *ArchSet.parse(rest).ranges))
        return
    try:
        flags = shlex.split(rest)
    except ValueError as error:
        raise InputError(f"cannot split these flags: {error}") from None
    if not flags:
        raise InputError("`flags` names no flag")
    source.flags += resolve_flags(flags, source.path.parent)


def _gpu_step(verb: str, body: str, folder: Path) -> GpuStep:
    text = " ".join(body.split())
    head, conditions = split_conditions(text)
    forms, usage = _FORMS[verb]
    matches = (re.fullmatch(form, head[len(verb) :].strip(), re.I) for form in forms)
    match = next(filter(None, matches), None)
    if not match:
        raise InputError(f"cannot read {text!r}; the form is `{usage}`")
    parts = match.groupdict()
    file = folder / parts["file"] if parts.get("file") else None
    if file and not os.path.isfile(file):
        raise InputError(f"there is no {display_path(file)}; its path is relative to this file")
    if file and not re.search(rf"\b{parts['name']}\b|import \*", read_text(file)):
        raise InputError(f"{display_path(file)} has no function {parts['name']}")
    ratio = float(parts["ratio"]) if parts.get("ratio") else None
    if ratio == 0:
        raise InputError("`>= 0` always holds, so it checks nothing")
    ulp = int(parts["ulp"]) if parts.get("ulp") else None
    return GpuStep(text, verb, parts["name"], file, ulp, ratio, conditions)
