"""C++ as tokens, with its brackets and scopes. Places are the indices of tokens."""

from __future__ import annotations

import re

_TOKEN = re.compile(
    r"""^\s*\#.*|"(?:\\.|[^"\\\n])*"|\w+|'(?:\\.|[^'\\\n])*'|<<<|>>>+|>>=|<<=?|\+\+|--|::|->"""
    r"|[-+*/%&|^=!<]=|(?<=\s)>=|\S",
    re.M,
)
_OPEN_SCOPES = {"namespace", "enum"}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<<<": ">>>"}


class Tokens:
    def __init__(self, text: str) -> None:
        tokens = _TOKEN.findall(text)
        self.tokens = [";", *(t for t in tokens if not t.lstrip().startswith("#")), ";", ";", ";"]
        self.partner: dict[int, int] = {}  # of each bracket
        self.around: list[int | None] = []  # each token's innermost opening bracket
        self.mentions: dict[str, list[int]] = {}
        opened: list[int] = []
        for at, token in enumerate(self.tokens):
            if opened and token == _CLOSERS[self.tokens[opened[-1]]]:
                self.partner[at], self.partner[opened[-1]] = opened[-1], at
                opened.pop()
            self.around.append(opened[-1] if opened else None)
            if token in _CLOSERS and self.tokens[at - 1] != "operator":
                opened.append(at)
            elif token.isidentifier():
                self.mentions.setdefault(token, []).append(at)

    def listed(self, opening: int) -> list[range]:
        return self.split(range(opening + 1, self.partner.get(opening, opening)))

    def split(self, span: range, has_angles: bool = False) -> list[range]:
        """At the commas outside all brackets."""
        parts, start, depth = [], span.start, 0
        for at in span:
            if self.around[at] == self.around[span.start]:
                depth += angles(self.tokens[at]) if has_angles else 0
                if self.tokens[at] == "," and not depth:
                    parts.append(range(start, at))
                    start = at + 1
        return [*parts, range(start, span.stop)] if span else []

    def scopes(self, at: int) -> list[int | None]:
        """The braces around a place, from the innermost. None is the file and its namespaces."""
        braces: list[int | None] = []
        while (opening := self.around[at]) is not None:
            at = opening
            if self.tokens[opening] == "{" and _OPEN_SCOPES.isdisjoint(self.head_of(opening)):
                braces.append(opening)
        return [*braces, None]

    def head_of(self, opening: int) -> list[str]:
        """The words before a brace, such as `struct Name`."""
        start = opening
        while self.tokens[start - 1] in ("::", ":", ",") or self.tokens[start - 1].isidentifier():
            start -= 1
        return self.tokens[start:opening]

    def is_in_class(self, at: int) -> bool:
        """Whether it is among a class's members, and not in the body of one."""
        scope = self.scopes(at)[0]
        return scope is not None and not {"struct", "class"}.isdisjoint(self.head_of(scope))

    def owner_of(self, at: int) -> str:
        """The name of the class or the namespace that a declaration is in."""
        opening = self.around[at]
        if opening is not None and "enum" in self.head_of(opening):
            opening = self.around[opening]
        return "" if opening is None else self.tokens[opening - 1]

    def name_before(self, opening: int) -> int:
        """Of what a bracket calls, before any template arguments."""
        at, depth = opening - 1, angles(self.tokens[opening - 1])
        while depth < 0 < at:
            at = self.partner.get(at, at) - 1 if self.tokens[at] == ")" else at - 1
            depth += angles(self.tokens[at])
        return at if at == opening - 1 else at - 1


def angles(token: str) -> int:
    """How many more template argument lists it opens than it closes."""
    return 1 if token == "<" else -len(token) if not token.strip(">") else 0
