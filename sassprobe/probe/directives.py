"""The `// sass:` lines of a source, and the functions that they belong to."""

from __future__ import annotations

import ast
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from pathlib import Path

from sassprobe._files import decode, display_path, read_bytes, read_text
from sassprobe.errors import InputError, LocatedError, did_you_mean
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.outline import Comment, Declaration, Outline, outline_cuda, outline_ptx
from sassprobe.rules.assertions import LAUNCHED_VERBS, Rule
from sassprobe.rules.grammar import VERBS, parse_rule, with_each_check
from sassprobe.rules.steps import GPU_VERBS, GpuStep, parse_step
from sassprobe.sass.instruction import SourceLine
from sassprobe.sass.launch import Block, Launch, parse_warps
from sassprobe.toolkit.flags import resolve_flags

KEYWORDS = ("arch", "flags", "block", "warps", *VERBS, *GPU_VERBS)
_DIRECTIVE = re.compile(r"//[/!]*\s*sass\s*:(.*)", re.I | re.S)
_WORDS = "|".join(KEYWORDS)
# What someone meant as a directive: a near miss of the prefix, or the wrong kind of comment.
MISSPELT_PREFIX = r"sass\s*[;=.,-]*|(?:sass[-_ ]?\w+|[as]{2,5})\s*:"
LOOKALIKE = re.compile(
    rf"[/*!#@\s]*(?:sass\s*[:\uff1a]|(?:{MISSPELT_PREFIX})\s*(?:{_WORDS})\b)", re.I
)


@dataclass(frozen=True, eq=False)
class Directive:
    assertion: Rule | GpuStep
    location: SourceLine


@dataclass(eq=False)
class Probe:
    """A function, with the directives above it if it has any."""

    declaration: Declaration
    path: Path
    head: str  # its text, up to its body
    first_line: int
    last_line: int
    directives: list[Directive] = field(default_factory=list)
    launch: Launch = field(default_factory=Launch)

    @property
    def name(self) -> str:
        declaration = self.declaration
        return "::".join((*declaration.scope, *declaration.qualifiers, declaration.name or "?"))


@dataclass(eq=False)
class Source:
    path: Path
    text: str
    functions: list[Probe]
    archs: ArchSet | None = None
    flags: tuple[str, ...] = ()
    is_in_a_file: bool = True

    def including(self, headers: Sequence[Source], follows_own: bool = True) -> Source:
        """With the functions of these headers, as if they were written here."""
        if not headers:
            return self
        written = [
            replace(f, directives=f.directives if follows_own else []) for f in self.functions
        ]
        functions = [*written, *(function for header in headers for function in header.functions)]
        _extend_to_specialisations(functions)
        return replace(self, functions=functions)

    @property
    def stands_alone(self) -> bool:
        """Whether it says how it is compiled, and so needs no build or source to include it."""
        return bool(self.archs or self.flags)

    @property
    def is_ptx(self) -> bool:
        return self.path.suffix.lower() == ".ptx"

    @property
    def probes(self) -> list[Probe]:
        return [function for function in self.functions if function.directives]

    def steps(self) -> Iterator[tuple[Probe, GpuStep]]:
        for probe in self.functions:
            yield from (
                (probe, d.assertion) for d in probe.directives if isinstance(d.assertion, GpuStep)
            )

    def resolve(self, name: str, near: Probe) -> list[Probe]:
        """The functions that `name` means, looked up from the scope of `near`."""
        name, scope = name.partition("<")[0].strip(), near.declaration.scope
        for depth in range(len(scope), -1, -1):
            full = "::".join((*scope[:depth], name)).removeprefix("::")
            if found := [function for function in self.functions if function.name == full]:
                return found
        return []


def read_source(path: Path, extra_opcodes: Collection[str] = ()) -> Source:
    return parse_source(Path(os.path.abspath(path)), read_text(path), extra_opcodes)


def parse_source(path: Path, text: str, extra_opcodes: Collection[str] = ()) -> Source:
    source = Source(path, text, [])
    outline = outline_ptx(text) if source.is_ptx else outline_cuda(text)
    probes: dict[Declaration, Probe] = {}
    for declaration in outline.declarations:
        if declaration.kind not in ("other", "prototype"):
            first, last = map(outline.line_at, (declaration.specifiers_at, declaration.head_end))
            head = text[declaration.specifiers_at : declaration.head_end]
            probes[declaration] = Probe(declaration, path, head, first, last)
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
                if LOOKALIKE.match(piece) and not re.match(r"//\s+//", comment.text):
                    line += extra_lines
                    raise InputError(
                        "this looks like a directive but is not one; "
                        "write `// sass: ...` on a line of its own, outside any /* */"
                    )
        except InputError as error:
            raise LocatedError(
                display_path(path), SourceLine(str(path), line), str(error)
            ) from None
    if source.is_ptx and source.archs is None:
        source.archs = _ptx_archs(text)
    _extend_to_specialisations(source.functions)
    return source


def _continues_a_directive(comment: str) -> bool:
    """Whether it reads as a whole rule, or as the scope or condition of one."""
    for start in ("", "forbid NOP "):
        with suppress(InputError):
            return bool(
                comment.strip("/ ")
                and parse_rule(start + comment.lstrip("/")).verb not in ("lint", *LAUNCHED_VERBS)
            )
    return False


def _extend_to_specialisations(functions: Sequence[Probe]) -> None:
    """An explicit specialisation is held to its template's directives, unless it has its own."""
    templates = [
        f for f in functions if not (f.declaration.is_specialised or f.declaration.is_plain)
    ]
    for function in functions:
        if function.declaration.is_specialised and not function.directives:
            same = [template for template in templates if template.name == function.name]
            # A `using` may have brought the template's namespace in.
            same = same or [
                template for template in templates if template.name.endswith(f"::{function.name}")
            ]
            function.directives = [
                directive for template in same for directive in template.directives
            ]
            function.launch = reduce(
                Launch.over, (template.launch for template in same), function.launch
            )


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
    if keyword not in KEYWORDS:
        raise InputError(
            f"{keyword!r} is not a directive{did_you_mean(keyword, KEYWORDS)} "
            f"The directives are {', '.join(KEYWORDS)}"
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
    assertion: Rule | GpuStep | Launch
    if keyword in ("block", "warps"):
        assertion = (
            Launch(Block.parse(rest)) if keyword == "block" else Launch(warps=parse_warps(rest))
        )
    elif keyword in GPU_VERBS:
        assertion = _gpu_step(keyword, body, source.path.parent)
    else:
        assertion = parse_rule(body, extra_opcodes, source.path.parent)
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
    if isinstance(assertion, GpuStep):
        assertion.require_fitting_kind(declaration.kind)
        if source.is_ptx and declaration.kind != "kernel" and assertion.verb != "run":
            raise InputError(f"`{keyword}` needs CUDA source; wrap the PTX in asm(), or use `run`")
    if keyword == "sanitize" and declaration.kind == "device":
        raise InputError("`sanitize` launches a kernel; put it above one that calls this function")
    if (
        keyword == "verify"
        and declaration.kind == "device"
        and isinstance(assertion, Rule)
        and assertion.launch
    ):
        raise InputError(
            "a launch is for a kernel; a __device__ function is verified for all inputs"
        )
    probe, line = probes[declaration], outline.line_at(comment.offset)
    probe.first_line = min(probe.first_line, line + 1)  # an #if may hold another head
    if isinstance(assertion, Launch):
        if assertion.over(probe.launch) != probe.launch.over(assertion):
            raise InputError(f"this function already has another `{keyword}`; keep one")
        probe.launch = probe.launch.over(assertion)
        return
    assertions = [assertion] if isinstance(assertion, GpuStep) else with_each_check([assertion])
    probe.directives += (
        Directive(assertion, SourceLine(str(source.path), line)) for assertion in assertions
    )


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


@lru_cache(maxsize=16)  # many directives name the same file
def _valid_python(data: bytes, shown: str) -> str:
    text = decode(data)
    try:
        ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{shown} is not valid Python: {error}") from None
    return text


def _gpu_step(verb: str, body: str, folder: Path) -> GpuStep:
    step = parse_step(verb, body, folder)
    for file, name in filter(None, (step.python, step.problem)):
        if not os.path.isfile(file):
            raise InputError(f"there is no {display_path(file)}; its path is relative to this file")
        text = _valid_python(read_bytes(file), display_path(file))
        if not re.search(rf"\b{name}\b|import \*", text):
            raise InputError(f"{display_path(file)} has no function {name}")
    return step
