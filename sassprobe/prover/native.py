"""Machine code for terms, made by the emulator's generator: on rows of samples, and in sweeps."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassprobe.emulator.native.compiler import Module
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.native.values import Operators
from sassprobe.emulator.vectors import Generator, Lanes, container
from sassprobe.ir.expr import Expr, Op, Table, const, joined, make, substitute, variable, walk
from sassprobe.ir.softfloat import without_narrow_floats
from sassprobe.prover.terms import Model
from sassprobe.toolkit.cache import Cache, digest
from sassprobe.toolkit.process import in_parallel

Row = NDArray[Any]  # a value for each sample. A wide one has several columns of 64 bits.
VECTOR = 16  # the values that the code works on at once
_CHUNK_BITS = 24  # of the inputs that a core takes at once, between two looks for Ctrl-C
_LOW, _HIGH = variable("the low word of a sweep's count"), variable("its high word")
_OPERATORS: dict[Hashable, Callable[..., int]] = {}


def new_row(width: int, samples: int) -> Row:
    bits = container(width)
    if bits <= 64:
        return np.zeros(samples, np.uint32 if bits <= 32 else np.uint64)
    return np.zeros((samples, bits // 64), np.uint64)


def _entries(table: Table) -> Row:
    return np.asarray(table.entries, np.uint32 if table.width <= 32 else np.uint64)


class _Loop:
    """A function that goes through `%i` from its first parameter up to its second."""

    def __init__(self, pointers: int) -> None:
        self._module, self._pointers = Module(), pointers
        self.code = code = Operators(self._module.declarations)
        self._generator = Generator(self._module, code, VECTOR)
        code.start("start")
        code.start("next")
        code.do("%i = phi i64 [%first, %start], [%following, %step]")

    def compute(self, root: Expr, inputs: Mapping[Expr, Lanes], tables: Mapping[Table, str]) -> str:
        made = dict(inputs)
        for term in walk(without_narrow_floats([root])):
            if term not in made:
                table = tables[term.detail] if term.op is Op.LOOKUP else ""
                made[term] = self._generator.generate(term, [made[a] for a in term.args], table)
        return self._generator.spread(made[term], root.width)

    def finish(self) -> str:
        """Returns its symbol, which is a digest of its code."""
        code = self.code
        code.start("step")
        code.do(f"%following = add i64 %i, {VECTOR}")
        code.branch(code.emit("icmp ult i64 %following, %last"), "next", "end")
        code.start("end")
        code.end("ret i64 -1")
        pointers = "".join(f", ptr %p{number}" for number in range(self._pointers))
        code.define("@prove", f"i64 @SYMBOL(i64 %first, i64 %last{pointers}) #0")
        return f"prove_{digest(str(self._module))[:32]}"

    def compiled(self, symbol: str, store: Cache, optimise: bool = False) -> Callable[..., int]:
        named = Module()
        named.declarations["all"] = str(self._module).replace("@SYMBOL", f"@{symbol}")
        address = jit().address(symbol, lambda: named, store, optimise)
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (3 + self._pointers))(address)


def _operator(term: Expr, store: Cache) -> Callable[..., int]:
    """It takes the result's row, the arguments' rows, and a look-up's table."""
    inputs = tuple(variable(number, a.width) for number, a in enumerate(term.args))
    loop = _Loop(len(inputs) + 1 + (term.op is Op.LOOKUP))
    code = loop.code

    def place(pointer: int, width: int) -> tuple[str, str]:
        element = f"i{max(container(width), 32)}"
        address = code.emit(f"getelementptr {element}, ptr %p{pointer}, i64 %i")
        return f"<{VECTOR} x {element}>", address

    values = {}
    for number, leaf in enumerate(inputs, 1):
        stored, address = place(number, leaf.width)
        value = code.emit(f"load {stored}, ptr {address}, align 4")
        if leaf.width == 1:
            value = code.emit(f"trunc {stored} {value} to <{VECTOR} x i1>")
        values[leaf] = Lanes(value, True)
    root = make(term.op, term.width, inputs, term.detail)
    tables = {term.detail: f"%p{len(inputs) + 1}"} if term.op is Op.LOOKUP else {}
    result = loop.compute(root.zext(max(root.width, 32)), values, tables)
    stored, address = place(0, term.width)
    code.do(f"store {stored} {result}, ptr {address}, align 4")
    return loop.compiled(loop.finish(), store)


def on_rows(term: Expr, arguments: Sequence[Row], store: Cache) -> Row:
    """The term's operator, on its arguments' rows. Their length is a multiple of VECTOR."""
    form = term.op, term.width, term.detail, *[argument.width for argument in term.args]
    if form not in _OPERATORS:
        _OPERATORS[form] = _operator(term, store)
    result = new_row(term.width, len(arguments[0]))
    rows = [result, *arguments, *([_entries(term.detail)] if term.op is Op.LOOKUP else [])]
    _OPERATORS[form](0, len(result), *[row.ctypes.data for row in rows])
    return result


def sweep(goal: Expr, masks: Mapping[Expr, int], store: Cache, cores: int = 1) -> Model | None:
    """Try every value of these bits of the inputs, for one on which the goal holds."""
    count, used, spread = joined([_LOW, _HIGH]), 0, {}
    for leaf, mask in masks.items():
        pieces, at = [], 0
        while at < leaf.width:
            is_swept = mask >> at & 1
            ends = (end for end in range(at, leaf.width) if mask >> end & 1 != is_swept)
            length = next(ends, leaf.width) - at
            pieces.append(count.bits(used, length) if is_swept else const(0, length))
            at, used = at + length, used + length * is_swept
        spread[leaf] = joined(pieces)
    (counted,) = substitute([goal], spread)
    tables = list(dict.fromkeys(term.detail for term in walk([counted]) if term.op is Op.LOOKUP))
    entries = list(map(_entries, tables))
    found = _first_found(_search(counted, tables), entries, used, store, cores)
    if found < 0:
        return None
    place = Model({_LOW: found % (1 << 32), _HIGH: found >> 32})
    return Model({leaf: place[value] for leaf, value in spread.items()})


def _first_found(loop: _Loop, tables: Sequence[Row], bits: int, store: Cache, cores: int) -> int:
    """It is cached by the loop's code, and so archs that have the same terms share it."""
    symbol = loop.finish()
    key = digest("sweep", symbol, bits, *(table.tobytes() for table in tables))
    if cached := store.get(key):
        return int(cached[0])
    search = loop.compiled(symbol, store, optimise=bits > _CHUNK_BITS)
    pointers, step = [table.ctypes.data for table in tables], 1 << min(bits, _CHUNK_BITS)

    def search_chunk(first: int) -> int:
        return search(first, first + step, *pointers)

    with closing(in_parallel(search_chunk, range(0, 1 << bits, step), cores)) as finds:
        found = next((count for count in finds if count >= 0), -1)
    store.put(key, found)
    return found


def _search(goal: Expr, tables: Sequence[Table]) -> _Loop:
    """It returns the first count for which the goal holds, or -1."""
    loop = _Loop(len(tables))
    code = loop.code
    first = code.splat("i32", code.emit("trunc i64 %i to i32"), VECTOR)
    lanes = ", ".join(f"i32 {lane}" for lane in range(VECTOR))
    inputs = {
        _LOW: Lanes(code.emit(f"or <{VECTOR} x i32> {first}, <{lanes}>"), True),
        _HIGH: Lanes(code.emit(f"trunc i64 {code.emit('lshr i64 %i, 32')} to i32"), False),
    }
    holds = loop.compute(goal, inputs, {table: f"%p{n}" for n, table in enumerate(tables)})
    mask = code.emit(f"bitcast <{VECTOR} x i1> {holds} to i{VECTOR}")
    code.branch(code.emit(f"icmp ne i{VECTOR} {mask}, 0"), "found", "step")
    code.start("found")
    lane = code.intrinsic("cttz", "i64", code.emit(f"zext i{VECTOR} {mask} to i64"), flag=True)
    code.end(f"ret i64 {code.emit(f'add i64 %i, {lane}')}")
    return loop
