"""An expression's number in every thread and case, where all its inputs are known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.analysis.lanes.values import Untraceable
from sassprobe.ir.evaluate import evaluate
from sassprobe.ir.expr import Expr, Op, walk

Numbers = NDArray[np.uint64]
WIDEST = 64
_MOST_ONE_BY_ONE = 1024
_PLAIN = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.NOT: np.invert,
    Op.EQ: np.equal,
    Op.ULT: np.less,
    Op.SELECT: np.where,
}


def numbers_of(root: Expr, inputs: Mapping[Expr, NDArray[Any]]) -> Numbers:
    known: dict[Expr, Numbers] = {}
    for expr in walk([root]):
        if expr.width > WIDEST:
            raise Untraceable("is too wide to follow")
        if expr.op is Op.CONST:
            result: NDArray[Any] = np.full((1, 1), expr.detail, np.uint64)
        elif expr.op is Op.INPUT:
            result = inputs[expr]
        else:
            result = _apply(expr, [known[argument] for argument in expr.args])
        known[expr] = result.astype(np.uint64) & np.uint64((1 << expr.width) - 1)
    return known[root]


def _signed(numbers: Numbers, width: int) -> NDArray[np.int64]:
    spare = WIDEST - width
    return (numbers << np.uint64(spare)).view(np.int64) >> spare


def _apply(expr: Expr, arguments: list[Numbers]) -> Any:
    a, b, width = arguments[0], arguments[-1], expr.args[0].width
    match expr.op:
        case op if op in _PLAIN:
            return _PLAIN[op](*arguments)  # type: ignore[operator]
        case Op.SHL | Op.LSHR:
            shift = np.left_shift if expr.op is Op.SHL else np.right_shift
            return np.where(b < width, shift(a, b % np.uint64(WIDEST)), np.uint64(0))
        case Op.ASHR:
            return _signed(a, width) >> np.minimum(b, np.uint64(width - 1)).view(np.int64)
        case Op.EXTRACT:
            return a >> np.uint64(expr.detail)
        case Op.ZEXT:
            return a
        case Op.SEXT:
            return _signed(a, width)
        case Op.CONCAT:
            return a << np.uint64(expr.args[1].width) | b
        case Op.SLT:
            return _signed(a, width) < _signed(b, width)
    return _one_by_one(expr, arguments)


def _one_by_one(expr: Expr, arguments: list[Numbers]) -> Numbers:
    """By the operator's definition, once for each distinct row of arguments."""
    together = np.stack(np.broadcast_arrays(*arguments), axis=-1)
    rows, places = np.unique(together.reshape(-1, len(arguments)), axis=0, return_inverse=True)
    if len(rows) > _MOST_ONE_BY_ONE:
        raise Untraceable("depends on too many values that only the run knows")
    widths = [argument.width for argument in expr.args]
    results = [evaluate(expr.op, expr.width, row, widths, expr.detail) for row in rows.tolist()]
    return np.array(results, np.uint64)[places.ravel()].reshape(together.shape[:-1])
