"""The roundings that PTX leaves to ptxas.

A `mul` and an `add` that name no rounding may become one FMA. `ptxas -O0` never fuses them, so
its results may rightly differ from the optimised code's. Writing the optimiser's choices into the
PTX as `fma` gives another program that PTX allows, and that one must agree bit for bit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from sassprobe.verify.ptx_text import functions_in

OpcodesByLine = Mapping[int, Set[str]]  # the SASS that each line of PTX became

_STATEMENT = re.compile(
    r"(?<![\w.$%])(?P<guard>@!?[\w$%]+\s+)?(?P<name>[a-z]\w*)(?P<modifiers>(?:\.[\w:]+)+)\s+"
    r"(?P<operands>(?:[^;{}]|\{[^;{}]*\})+);"
)
_UNROUNDED = re.compile(r"(?:\.ftz|\.sat)*\.(?P<type>f32|f64|b?f16(?:x2)?|f32x2)")
_REGISTER_TYPES = {"f32": "b32", "f64": "b64", "f16": "b16", "bf16": "b16", "f32x2": "b64"}
_ONE = "0f3F800000"
_FUSED = {"FFMA", "DFMA", "HFMA2", "FFMA2", "UFFMA"}
_ADDS = {"FADD", "DADD", "HADD2", "FADD2", "UFADD"}
_MULTIPLIES = {"FMUL", "DMUL", "HMUL2", "FMUL2", "UFMUL"}
# Whether a sum's line has an add, whether it has an FMA, and how many of its products are gone.
_KEPT, _MERGED = (True, False, 0), (False, True, 1)


class _Product(NamedTuple):
    statement: re.Match[str]
    line: int
    is_negated: bool = False


class _Sum(NamedTuple):
    """An unrounded `add` or `sub`, with the unrounded product that each operand is, if any."""

    statement: re.Match[str]
    line: int
    products: tuple[_Product | None, _Product | None]


def _operands(statement: re.Match[str]) -> list[str]:
    return [operand.strip() for operand in statement["operands"].split(",")]


def _sums(ptx: str, start: int, end: int) -> Iterator[_Sum]:
    """A register is taken to hold what the text last gave it. If that is wrong, the proof fails."""
    products: dict[str, _Product] = {}
    line, counted = 1, 0
    for statement in _STATEMENT.finditer(ptx, start, end):
        line, counted = line + ptx.count("\n", counted, statement.start()), statement.start()
        name, (target, *sources) = statement["name"], _operands(statement)
        is_unrounded = _UNROUNDED.fullmatch(statement["modifiers"])
        held = [products.get(source) for source in sources]
        products.pop(target, None)
        if name in ("add", "sub") and is_unrounded and len(held) == 2:
            yield _Sum(statement, line, (held[0], held[1]))
        elif statement["guard"]:
            continue
        elif name == "mul" and is_unrounded and ".sat" not in statement["modifiers"]:
            products[target] = _Product(statement, line)
        elif name == "div" and statement["modifiers"].startswith((".full", ".approx")):
            products[target] = _Product(statement, line)  # by the divisor's reciprocal
        elif name in ("mov", "neg") and len(held) == 1 and held[0]:
            products[target] = held[0]._replace(is_negated=held[0].is_negated != (name == "neg"))


def may_fuse(ptx: str) -> bool:
    return any(any(total.products) for total in _sums(ptx, 0, len(ptx)))


def are_fusions_plain(ptx: str, opcodes: OpcodesByLine) -> bool:
    """Whether the SASS leaves no doubt which sums were fused, and with which product."""
    for total in _sums(ptx, 0, len(ptx)):
        became = opcodes.get(total.line, set())
        if any(product and product.statement["name"] == "div" for product in total.products):
            return False  # its factors are ptxas's own, unless it divides by a constant
        lines = (opcodes.get(product.line, set()) for product in total.products if product)
        vanished = sum(line.isdisjoint(_MULTIPLIES | _FUSED) for line in lines)
        if (bool(became & _ADDS), bool(became & _FUSED), vanished) not in (_KEPT, _MERGED):
            return False
    return True


def with_fusions(ptx: str, opcodes: OpcodesByLine) -> str:
    """With an `fma` for each sum that the SASS fused. No line moves."""
    edits: dict[tuple[int, int], str] = {}
    for _, start, end in functions_in(ptx):
        declarations = {}
        for total in _sums(ptx, start, end):
            if not any(total.products) or _FUSED.isdisjoint(opcodes.get(total.line, ())):
                continue
            position, product = _fused_operand(total, opcodes)
            kind = product.statement["modifiers"].rpartition(".")[2]
            # The factors' registers may be reused before the sum, so it takes copies.
            at, register = product.statement.start(), _REGISTER_TYPES.get(kind, "b32")
            copies = f"%factor{at}a", f"%factor{at}b"
            declarations[at] = f".reg .{register} {', '.join(copies)}; "
            edits[at, at] = _copying(product.statement, register, copies)
            edits[total.statement.span()] = _fma(total.statement, position, product, copies)
        body = ptx.find("{", start, end) + 1
        edits[body, body] = "".join(declarations.values())
    pieces, done = list[str](), 0
    for (start, end), text in sorted(edits.items()):
        pieces += ptx[done:start], text, "\n" * ptx.count("\n", start, end)
        done = end
    return "".join(pieces) + ptx[done:]


def _copying(product: re.Match[str], register: str, copies: tuple[str, str]) -> str:
    _, left, right = _operands(product)
    second = f"mov.{register} {copies[1]}, {right}"
    if product["name"] == "div":
        second = f"div{product['modifiers']} {copies[1]}, {_ONE}, {right}"
    return f"mov.{register} {copies[0]}, {left}; {second}; "


def _fused_operand(total: _Sum, opcodes: OpcodesByLine) -> tuple[int, _Product]:
    """Of two products, it is the one that left no multiply behind."""
    choices = [(position, product) for position, product in enumerate(total.products) if product]
    return min(choices, key=lambda choice: bool(_MULTIPLIES & set(opcodes.get(choice[1].line, ()))))


def _fma(total: re.Match[str], position: int, product: _Product, factors: tuple[str, str]) -> str:
    target, *terms = _operands(total)
    modifiers, is_difference = total["modifiers"], total["name"] == "sub"
    kind = modifiers.rpartition(".")[2]
    register = _REGISTER_TYPES.get(kind, "b32")
    steps = [
        f".reg .{register} %left, %addend",
        f"mov.{register} %left, {factors[0]}",
        f"mov.{register} %addend, {terms[1 - position]}",
    ]
    if product.is_negated != (is_difference and position == 1):
        steps.append(f"neg.{kind} %left, %left")
    if is_difference and position == 0:
        steps.append(f"neg.{kind} %addend, %addend")
    steps.append(f"{total['guard'] or ''}fma.rn{modifiers} {target}, %left, {factors[1]}, %addend")
    return "{ " + "; ".join(steps) + "; }"
