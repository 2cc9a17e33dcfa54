"""The blocks in a source's `<<<...>>>`, read from the preprocessor's output.

This is no C++ compiler. It follows literals, arithmetic, and variables that are set once. A wrong
block would give wrong verdicts, so anything else leaves the block unknown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_FILE_MARKER = re.compile(r'^# \d+ "(.*)"([ \d]*)$', re.M)
_TOKEN = re.compile(
    r"""^\s*\#.*|"(?:\\.|[^"\\\n])*"|\w+|'(?:\\.|[^'\\\n])*'|<<<|>>>+|>>=|<<=?|\+\+|--|::|->"""
    r"|[-+*/%&|^=!]=|\S",
    re.M,
)
_INTEGER = re.compile(r"(0x[0-9a-f]+|[1-9]\d*|0)[ul]*", re.I | re.A)
_TYPE_WORD = re.compile(
    r"static|const|constexpr|inline|auto|dim3|unsigned|int|long|size_t|u?int\d+_t"
)
_CHANGES = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
_AS_PYTHON = {"/": "//", "true": "1", "false": "0"} | {
    t: t for t in ("+", "-", "*", "<<", "(", ")")
}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<<<": ">>>"}
_QUERIES = ("cudaFunc", "cudaOccupancy")  # they take a kernel, and do not launch it
_DEEPEST = 12  # variables that are made of one another
_AXES = ("x", "y", "z")


class LaunchSite(NamedTuple):
    """Its numbers are arithmetic, in which `$1` is the kernel's first template argument."""

    kernel: str  # without its scope
    template_arguments: Sequence[str | None]  # None for a type, or an unknown number
    block: str | None


class _NotConstant(Exception):
    pass


def launch_sites(preprocessed: str, system_folders: tuple[str, ...]) -> list[LaunchSite]:
    """A kernel whose address is taken has one more site, whose block is not known."""
    if "<<<" not in preprocessed:
        return []
    code = _Code(_TOKEN.findall("".join(_own_text(preprocessed, system_folders))))
    sites = [code.site_at(at) for at, token in enumerate(code.tokens) if token == "<<<"]
    escaping = filter(code.is_passed_on, {site.kernel for site in sites if site.block})
    return sites + [LaunchSite(kernel, (), None) for kernel in sorted(escaping)]


def _own_text(preprocessed: str, system_folders: tuple[str, ...]) -> Iterator[str]:
    pieces = _FILE_MARKER.split(preprocessed)
    for file, flags, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        # A system header's macro is marked as the system's, also where it is used.
        is_whole_header = "3" in flags and file.startswith("/usr/")
        if not (is_whole_header or file.startswith(system_folders)):
            yield text


class _Code:
    """Places are the indices of tokens."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = [";", *(t for t in tokens if not t.lstrip().startswith("#")), ";", ";", ";"]
        self._partner: dict[int, int] = {}  # of each bracket
        self._around: list[int | None] = []  # each token's innermost opening bracket
        self._mentions: dict[str, list[int]] = {}
        opened: list[int] = []
        for at, token in enumerate(self.tokens):
            if opened and token == _CLOSERS[self.tokens[opened[-1]]]:
                self._partner[at], self._partner[opened[-1]] = opened[-1], at
                opened.pop()
            self._around.append(opened[-1] if opened else None)
            if token in _CLOSERS and self.tokens[at - 1] != "operator":
                opened.append(at)
            elif token.isidentifier():
                self._mentions.setdefault(token, []).append(at)

    def site_at(self, chevron: int) -> LaunchSite:
        name, arguments = self._callee(chevron)
        tied = {
            self.tokens[argument.start]: f"${position}"
            for position, argument in enumerate(arguments, 1)
            if len(argument) == 1 and self.tokens[argument.start].isidentifier()
        }
        numbers = [self._attempt(argument, {}) for argument in arguments]
        configuration = self._listed(chevron)
        try:
            sides = self._sides(configuration[1], tied, 0) if configuration[1:] else None
        except _NotConstant:
            sides = None
        return LaunchSite(name, numbers, ",".join(sides) if sides else None)

    def is_passed_on(self, kernel: str) -> bool:
        """Whether it may be used as a pointer, and so be launched in some other way."""
        for at in self._mentions.get(kernel, ()):
            before, after = at - 1, self._past_template_arguments(at + 1)
            while self.tokens[before] == "::":
                before -= 2
            is_operand = self.tokens[before] in ("(", ")", ",", "=", "&", "{", "?", ":", "return")
            if is_operand and self.tokens[after] in (",", ")", ";", "}", ":"):
                call = self._around[at]
                if call is None or not self.tokens[call - 1].startswith(_QUERIES):
                    return True
        return False

    def _past_template_arguments(self, at: int) -> int:
        depth = 0
        for place in range(at, len(self.tokens)):
            token = self.tokens[place]
            if not depth and token != "<":
                return place
            if token == ";":
                break
            depth = max(0, depth + _angles(token))
        return at

    def _callee(self, chevron: int) -> tuple[str, list[range]]:
        """Its name and its template arguments. It may stand in parentheses."""
        end = chevron - 1
        while self.tokens[end] == ")":
            end -= 1
        at, depth = end, _angles(self.tokens[end])
        while depth < 0 < at:
            at = self._partner.get(at, at) - 1 if self.tokens[at] == ")" else at - 1
            depth += _angles(self.tokens[at])
        if at == end:
            return self.tokens[at], []
        return self.tokens[at - 1], self._split(range(at + 1, end), has_angles=True)

    def _listed(self, opening: int) -> list[range]:
        return self._split(range(opening + 1, self._partner.get(opening, opening)))

    def _split(self, span: range, has_angles: bool = False) -> list[range]:
        """At the commas outside all brackets."""
        parts, start, depth = [], span.start, 0
        for at in span:
            if self._around[at] == self._around[span.start]:
                depth += _angles(self.tokens[at]) if has_angles else 0
                if self.tokens[at] == "," and not depth:
                    parts.append(range(start, at))
                    start = at + 1
        return [*parts, range(start, span.stop)] if span else []

    def _attempt(self, span: range, tied: dict[str, str]) -> str | None:
        try:
            return self._number(span, tied, 0)
        except _NotConstant:
            return None

    def _sides(self, span: range, tied: dict[str, str], depth: int) -> list[str]:
        """Of a `dim3`, or of a number that stands for one."""
        opening = span.start + (self.tokens[span.start] == "dim3")
        is_listed = self.tokens[opening] == "{" or opening > span.start
        if is_listed and self._partner.get(opening) == span.stop - 1:
            return self._constructed(opening, tied, depth)
        first = self.tokens[span.start]
        if len(span) == 1 and first.isidentifier() and first not in tied:
            return self._variable(span.start, tied, depth)
        return [self._number(span, tied, depth)]

    def _constructed(self, opening: int, tied: dict[str, str], depth: int) -> list[str]:
        parts = self._listed(opening)
        if len(parts) == 1:
            return self._sides(parts[0], tied, depth)
        if len(parts) not in (2, 3):
            raise _NotConstant
        return [self._number(part, tied, depth) for part in parts]

    def _number(self, span: range, tied: dict[str, str], depth: int) -> str:
        text, at = [], span.start
        while at < span.stop:
            token = self.tokens[at]
            if token in tied or token in _AS_PYTHON:
                text.append(tied.get(token) or _AS_PYTHON[token])
            elif literal := _INTEGER.fullmatch(token):
                text.append(str(int(literal[1], 0)))
            elif token.isidentifier() and self.tokens[at + 1] not in ("(", "::"):
                sides, axis = [*self._variable(at, tied, depth), "1", "1"], 0
                if self.tokens[at + 1] == "." and self.tokens[at + 2] in _AXES:
                    axis, at = _AXES.index(self.tokens[at + 2]), at + 2
                text.append(f"({sides[axis]})")
            else:
                raise _NotConstant
            at += 1
        return " ".join(text)

    def _variable(self, use: int, tied: dict[str, str], depth: int) -> list[str]:
        """The sides that it was given where it was declared."""
        name = self._declaration(use)
        if depth > _DEEPEST:
            raise _NotConstant
        if self.tokens[name + 1] in ("(", "{"):
            return self._constructed(name + 1, tied, depth + 1)
        if self.tokens[name + 1] != "=":
            raise _NotConstant
        value = self._split(range(name + 2, self.tokens.index(";", name)))
        if not value:
            raise _NotConstant
        return self._sides(value[0], tied, depth + 1)

    def _declaration(self, use: int) -> int:
        """The nearest one in scope, if it is of an integer or a `dim3` that never changes."""
        mentions, scopes = self._mentions[self.tokens[use]], self._scopes(use)
        for at in reversed([mention for mention in mentions if mention < use]):
            if self._scopes(at)[0] not in scopes:
                continue
            specifiers = self._specifiers(at)
            if specifiers:
                is_const = not {"const", "constexpr"}.isdisjoint(specifiers)
                if self._scopes(at) == [None]:
                    if is_const and not any(self._may_hide(m) for m in mentions if m != at):
                        return at
                elif is_const or self._stays(at, mentions):
                    return at
            before = self.tokens[at - 1]
            if specifiers or before.isidentifier() or before == "&" or self.tokens[at + 1] == "=":
                break  # it is a parameter, or of a type that is not known, or it changes
        raise _NotConstant

    def _may_hide(self, at: int) -> bool:
        """Whether it is declared in a namespace or a class, where lookup is not followed."""
        specifiers = self._specifiers(at)
        return "static" in specifiers or bool(specifiers and self._scopes(at) == [None])

    def _scopes(self, at: int) -> list[int | None]:
        """The braces around a place, from the innermost. None is the file and its namespaces."""
        braces: list[int | None] = []
        while (opening := self._around[at]) is not None:
            at = head = opening
            while self.tokens[head - 1] == "::" or self.tokens[head - 1].isidentifier():
                head -= 1
            if self.tokens[opening] == "{" and "namespace" not in self.tokens[head:opening]:
                braces.append(opening)
        return [*braces, None]

    def _specifiers(self, name: int) -> list[str]:
        """Those of the statement that declares a name here. There are none if it is only used."""
        scope, before = self._around[name], self.tokens[name - 1]
        if scope is not None and self.tokens[scope] != "{":
            return []
        if before != "," and not _TYPE_WORD.fullmatch(before):
            return []
        start = name
        while self.tokens[start - 1] not in (";", "{"):
            if self.tokens[start - 1] == "}" and self.tokens[start] != ",":
                break
            start = min(start - 1, self._partner.get(start - 1, start))
        end = start
        while _TYPE_WORD.fullmatch(self.tokens[end]):
            end += 1
        is_plain = end == name or (before == "," and "<" not in self.tokens[end:name])
        return self.tokens[start:end] if is_plain else []

    def _stays(self, declared: int, mentions: Sequence[int]) -> bool:
        """Whether a local variable is only ever read."""
        scope = self._around[declared] or 0
        for at in (m for m in mentions if declared < m < self._partner.get(scope, 0)):
            before, around = self.tokens[at - 1], self._around[at] or 0
            after = self.tokens[at + 3 if self.tokens[at + 1] == "." else at + 1]
            if _CHANGES.fullmatch(after) or before in ("++", "--", "&", ">"):
                return False
            is_copied = self.tokens[around] == "<<<" or self.tokens[around - 1] == "dim3"
            is_copied = is_copied or "dim3" in self._specifiers(around - 1)
            if before in ("(", ",", "=") and after in (",", ")", ";") and not is_copied:
                return False  # it may be bound to a reference
        return True


def _angles(token: str) -> int:
    """How many more template argument lists it opens than it closes."""
    return 1 if token == "<" else -len(token) if not token.strip(">") else 0
