"""The constant numbers and `dim3`s in C++.

This is no C++ compiler. It follows literals, arithmetic, choices, and variables that are set once.
A wrong block would give wrong verdicts, so anything else is not constant.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from sassprobe.toolkit.source_tokens import Tokens, angles

_INTEGER = re.compile(r"(0x[0-9a-f]+|[1-9]\d*|0)[ul]*", re.I | re.A)
_TYPE_WORD = re.compile(
    r"static|const|constexpr|inline|auto|dim3|unsigned|int|long|size_t|u?int\d+_t"
)
_CHANGES = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
_AS_PYTHON = {"/": "//", "true": "1", "false": "0"} | {t: t for t in ("+", "-", "*", "<<")}
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_EXTREMES = {"min": "<", "max": ">"}
_SIZES = {"char": "1", "short": "2", "int": "4", "float": "4", "double": "8"}
_TAKE_VALUES = ("min", "max", "ceil", "printf", "fprintf", "static_cast", "float", "double")
_DEEPEST = 12  # variables that are made of one another
_MOST_TOKENS = 64  # of one expression
_LONGEST_TEXT = 1000  # of its arithmetic, with the variables written out
_AXES = ("x", "y", "z")


class NotConstant(Exception):
    pass


class Constants(Tokens):
    """Numbers come as arithmetic. `tied` has what stands for the names of template arguments."""

    def sides(self, span: range, tied: dict[str, str], depth: int) -> list[str]:
        """Of a `dim3`, or of a number that stands for one."""
        opening = span.start + (self.tokens[span.start] == "dim3")
        is_listed = self.tokens[opening] == "{" or opening > span.start
        if is_listed and self.partner.get(opening) == span.stop - 1:
            return self._constructed(opening, tied, depth)
        first = self.tokens[span.start]
        if len(span) == 1 and first.isidentifier() and first not in tied:
            return self._variable(span.start, tied, depth)
        return [self.number(span, tied, depth)]

    def _constructed(self, opening: int, tied: dict[str, str], depth: int) -> list[str]:
        parts = self.listed(opening)
        if len(parts) == 1:
            return self.sides(parts[0], tied, depth)
        if len(parts) not in (2, 3):
            raise NotConstant
        return [self.number(part, tied, depth) for part in parts]

    def number(self, span: range, tied: dict[str, str], depth: int) -> str:
        """A choice comes as Python's conditional expression."""
        if len(span) > _MOST_TOKENS:
            raise NotConstant
        marks = self._outside_brackets(span, ("?", ":"))
        if not marks:
            return self._arithmetic(span, tied, depth)
        if [self.tokens[at] for at in marks[:2]] != ["?", ":"]:
            raise NotConstant
        condition = self._condition(range(span.start, marks[0]), tied, depth)
        chosen = self._arithmetic(range(marks[0] + 1, marks[1]), tied, depth)
        other = self.number(range(marks[1] + 1, span.stop), tied, depth)
        return f"({chosen} if {condition} else {other})"

    def _outside_brackets(self, span: range, wanted: Sequence[str]) -> list[int]:
        level = self.around[span.start]
        return [at for at in span if self.tokens[at] in wanted and self.around[at] == level]

    def _condition(self, span: range, tied: dict[str, str], depth: int) -> str:
        """One comparison, or a number."""
        if self.tokens[span.start] == "(" and self.partner.get(span.start) == span.stop - 1:
            return self._condition(span[1:-1], tied, depth)
        relations = self._outside_brackets(span, _RELATIONS)
        if not relations:
            return self._arithmetic(span, tied, depth)
        at = relations[0]
        left = self._arithmetic(range(span.start, at), tied, depth)
        right = self._arithmetic(range(at + 1, span.stop), tied, depth)
        return f"{left} {self.tokens[at]} {right}"

    def _extreme(self, opening: int, tied: dict[str, str], depth: int) -> str:
        """Of a call of `min` or `max`."""
        arguments = [self.number(part, tied, depth) for part in self.listed(opening)]
        if len(arguments) != 2:
            raise NotConstant
        first, second = arguments
        relation = _EXTREMES[self.tokens[opening - 1]]
        return f"({first} if {first} {relation} {second} else {second})"

    def _arithmetic(self, span: range, tied: dict[str, str], depth: int) -> str:
        text, at = [], span.start
        while (at := self._past_cast(at)) < span.stop:
            token = self.tokens[at]
            name = at + 2 if self.tokens[at : at + 2] == ["std", "::"] else at
            if token in tied or token in _AS_PYTHON:
                text.append(tied.get(token) or _AS_PYTHON[token])
            elif token == "(" and at in self.partner:
                text.append(f"({self.number(range(at + 1, self.partner[at]), tied, depth)})")
                at = self.partner[at]
            elif self.tokens[name] in _EXTREMES and name + 1 in self.partner:
                text.append(self._extreme(name + 1, tied, depth))
                at = self.partner[name + 1]
            elif literal := _INTEGER.fullmatch(token):
                text.append(str(int(literal[1], 0)))
            elif token == "sizeof" and self.tokens[at + 2] in _SIZES and self.tokens[at + 3] == ")":
                text.append(_SIZES[self.tokens[at + 2]])
                at += 3
            elif token.isidentifier() and self.tokens[at + 1] != "(":
                at += 2 if self.tokens[at + 1] == "::" else 0
                sides, axis = [*self._variable(at, tied, depth), "1", "1"], 0
                if self.tokens[at + 1] == "." and self.tokens[at + 2] in _AXES:
                    axis, at = _AXES.index(self.tokens[at + 2]), at + 2
                text.append(f"({sides[axis]})")
            else:
                raise NotConstant
            at += 1
        if sum(map(len, text)) > _LONGEST_TEXT:
            raise NotConstant
        return " ".join(text)

    def _past_cast(self, at: int) -> int:
        """A cast to an integer type changes no side of a block."""
        for opening, closing in ((["static_cast", "<"], [">"]), (["("], [")"]), ([], [])):
            start = end = at + len(opening)
            while self.tokens[at:start] == opening and _TYPE_WORD.fullmatch(self.tokens[end]):
                end += 1
            if end > start and self.tokens[end : end + len(closing)] == closing:
                return end + len(closing)
        return at

    def _variable(self, use: int, tied: dict[str, str], depth: int) -> list[str]:
        """The sides that it was given where it was declared, and one by one after that."""
        if depth > _DEEPEST:
            raise NotConstant
        is_qualified = self.tokens[use - 1] == "::"
        name = self._member(use) if is_qualified else self._declaration(use)
        if self.tokens[name + 1] in ("(", "{"):
            sides = self._constructed(name + 1, tied, depth + 1)
        elif self.tokens[name + 1] == "=":
            sides = self.sides(self._value_after(name + 1), tied, depth + 1)
        elif "dim3" in self._specifiers(name):
            sides = ["1"]
        else:
            raise NotConstant
        for at in self._settings(name, use):
            sides = [*sides, "1", "1"][:3]
            side = self.number(self._value_after(at + 3), tied, depth + 1)
            sides[_AXES.index(self.tokens[at + 2])] = side
        return sides

    def _value_after(self, equals: int) -> range:
        scope_end = self.partner.get(self.around[equals] or 0, len(self.tokens))
        values = self.split(range(equals + 1, min(self.tokens.index(";", equals), scope_end)))
        if not values:
            raise NotConstant
        return values[0]

    def _settings(self, declared: int, use: int) -> list[int]:
        """The statements such as `block.y = 8;` that always run between the two."""
        return [
            at
            for at in self.mentions[self.tokens[declared]]
            if declared < at < use
            and self.around[at] == self.around[declared]
            and self.tokens[at + 2] in _AXES
            and (self.tokens[at - 1], self.tokens[at + 1], self.tokens[at + 3]) == (";", ".", "=")
        ]

    def _member(self, use: int) -> int:
        """The declaration of `Owner::NAME`, if that is the only constant of its name and owner."""
        owner = self.tokens[use - 2]
        declared = [
            at
            for at in self.mentions.get(self.tokens[use], ())
            if _is_const(self._specifiers(at)) and self.owner_of(at) == owner
        ]
        if len(declared) != 1 or any(map(self._renames, self.mentions[owner])):
            raise NotConstant
        return declared[0]

    def _renames(self, at: int) -> bool:
        """Whether an alias or a template's parameter takes this name."""
        is_parameter = self.tokens[at - 1] in ("class", "typename")
        after = self.tokens[at + 1]
        return after in ("=", ";") or (is_parameter and after in (",", ">"))

    def _declaration(self, use: int) -> int:
        """The nearest one in scope, if it is of an integer or a `dim3` that never changes."""
        mentions, scopes = self.mentions[self.tokens[use]], self.scopes(use)
        for at in reversed([mention for mention in mentions if mention < use]):
            if self.scopes(at)[0] not in scopes:
                continue
            specifiers = self._specifiers(at)
            if specifiers:
                if self.scopes(at) == [None]:
                    others = (mention for mention in mentions if mention != at)
                    if _is_const(specifiers) and not any(map(self._may_hide, others)):
                        return at
                elif _is_const(specifiers) or self._stays(at, use):
                    return at
            before = self.tokens[at - 1]
            is_bound = self.tokens[(self.around[at] or 1) - 1] in ("auto", "&")  # as in auto [a, b]
            is_declared = specifiers or before.isidentifier() or before == "&" or is_bound
            if is_declared or self.tokens[at + 1] == "=":
                break  # it is a parameter, or of a type that is not known, or it changes
        raise NotConstant

    def _may_hide(self, at: int) -> bool:
        """Whether it is declared in a namespace or a class, where lookup is not followed."""
        specifiers = self._specifiers(at)
        is_member = self.is_in_class(at) and (specifiers or self.tokens[at - 1].isidentifier())
        return bool(
            is_member or "static" in specifiers or (specifiers and self.scopes(at) == [None])
        )

    def _specifiers(self, name: int) -> list[str]:
        """Those of the statement that declares a name here. There are none if it is only used."""
        scope, before = self.around[name], self.tokens[name - 1]
        if scope is not None and self.tokens[scope] != "{":
            return []
        if scope is not None and "enum" in self.head_of(scope):
            return ["const"] if before in ("{", ",") else []
        if before != "," and not _TYPE_WORD.fullmatch(before):
            return []
        start = name
        while self.tokens[start - 1] not in (";", "{"):
            if self.tokens[start - 1] == "}" and self.tokens[start] != ",":
                break
            start = min(start - 1, self.partner.get(start - 1, start))
        end = start
        while _TYPE_WORD.fullmatch(self.tokens[end]):
            end += 1
        is_plain = end == name or (before == "," and "<" not in self.tokens[end:name])
        return self.tokens[start:end] if is_plain else []

    def _stays(self, declared: int, use: int) -> bool:
        """Whether a local variable is only ever read, apart from its settings."""
        if self.is_in_class(declared):
            return False  # a member can be set from anywhere
        end = self.partner.get(self.around[declared] or 0, 0)
        later = {at for at in self.mentions[self.tokens[declared]] if declared < at < end}
        return not any(map(self._may_change, later - set(self._settings(declared, use))))

    def _may_change(self, at: int) -> bool:
        tokens, first = self.tokens, at
        last = at + 2 if tokens[at + 1] == "." else at
        while self.partner.get(first - 1) == last + 1 and self._only_groups(first - 1):
            first, last = first - 1, last + 1
        before, after = tokens[first - 1], tokens[last + 1]
        is_read_in = tokens[first - 2 : first] == [">", ">"]
        if _CHANGES.fullmatch(after) or before in ("++", "--", "&") or is_read_in:
            return True
        if after not in (",", ")", ";", "}"):
            return False
        if before == "=":
            return tokens[first - 3] == "&"  # it is bound to a reference
        return before in ("(", ",", "{") and not self._copies_arguments(self.around[first] or 0)

    def _only_groups(self, opening: int) -> bool:
        """Whether a bracket is no call's, as those around a macro's argument are not."""
        before = self.tokens[opening - 1]
        is_call = before.isidentifier() or before in (")", "]") or angles(before) < 0
        return self.tokens[opening] == "(" and not is_call

    def _copies_arguments(self, opening: int) -> bool:
        """Whether the callee is known to take no reference through which it could write."""
        name = self.name_before(opening)
        callee = self.tokens[name]
        if self.tokens[opening] == "<<<" or "dim3" in self._specifiers(name):
            return True
        if self.tokens[name - 1] in (".", "->"):
            return False
        if callee in _TAKE_VALUES or _TYPE_WORD.fullmatch(callee):
            return True
        heads = [
            at
            for at in self.mentions.get(callee, ())
            if self.tokens[at + 1] == "(" and (self.scopes(at) == [None] or self.is_in_class(at))
        ]
        parameters = (self.tokens[p.start : p.stop] for at in heads for p in self.listed(at + 1))
        return bool(heads) and all(map(self._is_a_copy, parameters))

    def _is_a_copy(self, parameter: Sequence[str]) -> bool:
        """Any other type's name may stand for a reference."""
        if "const" in parameter or "*" in parameter or not parameter:
            return True
        mentions = self.mentions.get(parameter[0], ())
        is_generic = any(self.tokens[at - 1] in ("class", "typename") for at in mentions)
        return "&" not in parameter and (is_generic or bool(_TYPE_WORD.fullmatch(parameter[0])))


def _is_const(specifiers: Sequence[str]) -> bool:
    return not {"const", "constexpr"}.isdisjoint(specifiers)
