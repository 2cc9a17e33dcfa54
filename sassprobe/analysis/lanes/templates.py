"""Instructions' meanings, lifted once for all that differ only in their registers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from sassprobe.analysis.lanes.shapes import leaves_of
from sassprobe.ir.expr import Expr, Op, inputs_of, walk
from sassprobe.isa.arch import Arch
from sassprobe.sass.instruction import Mnemonic
from sassprobe.sass.operands import FIRST_PREDICATE, Kind
from sassprobe.sass.operation import Operation
from sassprobe.semantics import Undefined, lift
from sassprobe.semantics.meaning import Ballot, Effect, ReadClock, Reduce, Register, Result, Shuffle

_REGISTER = re.compile(r"\bU?([RP])\d+")
_SPACING = 8  # between the placeholders of two operands, since each may name several registers
_FOLLOWED_EFFECTS = (Ballot, Shuffle, Reduce, ReadClock)
_LARGEST = 80  # operators in an expression that is worth following


@dataclass(frozen=True, eq=False, slots=True)
class Formula:
    """What an instruction writes to one register, in terms of placeholder registers."""

    expr: Expr
    effects: tuple[Effect, ...]
    inputs: tuple[Expr, ...]  # those of its effects too, but not their results
    can_ignore_inputs: bool  # it selects among them, or has lanes exchange them


_formula = lru_cache(maxsize=1 << 13)(Formula)  # equal ones are one object, which is quick to hash


class Bound(NamedTuple):
    """A formula, with the register that each of its inputs stands for. None is for any other."""

    formula: Formula
    registers: tuple[int | None, ...]


def formulas_of(operation: Operation, arch: Arch) -> dict[int, Bound]:
    """By the register that is written. There are none if its meaning cannot be followed."""
    texts = []
    for position, operand in enumerate(operation.operands):
        if operand.kind <= Kind.PREDICATE:
            texts.append(_with_placeholder(operand.text, position))
        elif operand.terms or operand.register is not None:
            return {}
        else:
            texts.append(operand.text)
    return {
        register_for(written, operation): Bound(formula, _registers_of(formula, operation))
        for written, formula in _formulas_of_form(operation.mnemonic, tuple(texts), arch).items()
    }


def _registers_of(formula: Formula, operation: Operation) -> tuple[int | None, ...]:
    named = [leaf.detail for leaf in formula.inputs]
    return tuple(
        [register_for(n.number, operation) if isinstance(n, Register) else None for n in named]
    )


@lru_cache(maxsize=1 << 12)
def _with_placeholder(text: str, position: int) -> str:
    return _REGISTER.sub(
        lambda m: f"P{position}" if m[1] == "P" else f"R{_SPACING * position}", text
    )


def register_for(placeholder: int, operation: Operation) -> int:
    if placeholder < FIRST_PREDICATE:
        position, word = divmod(placeholder, _SPACING)
        return (operation.operands[position].register or 0) + word
    position, operands = placeholder - FIRST_PREDICATE, operation.operands
    named = operands[position] if position < len(operands) else None
    if named and named.kind is Kind.PREDICATE and named.register is not None:
        return named.register
    return placeholder  # one of the whole file of predicates


@lru_cache(maxsize=1 << 13)
def _formulas_of_form(mnemonic: Mnemonic, texts: tuple[str, ...], arch: Arch) -> dict[int, Formula]:
    try:
        _, effects, writes = lift(Operation(None, mnemonic, texts), arch)
    except Undefined:
        return {}
    if not all(isinstance(effect, _FOLLOWED_EFFECTS) for effect in effects):
        return {}
    of_effects = inputs_of(a for effect in effects for a in effect.arguments()) if effects else []
    formulas = {}
    for register, expr in writes.items():
        if sum(1 for _ in walk([expr])) <= _LARGEST:
            leaves = dict.fromkeys([*leaves_of(expr), *of_effects])
            inputs = tuple(leaf for leaf in leaves if not isinstance(leaf.detail, Result))
            selects = expr.op is Op.SELECT and expr.width > 1 and expr.args[0].op is Op.INPUT
            formulas[register] = _formula(expr, effects, inputs, selects or bool(effects))
    return formulas
