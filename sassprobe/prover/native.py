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
from sassprobe.ir.expr import Expr, Op, Table, make, variable, walk
from sassprobe.ir.softfloat import without_narrow_floats
from sassprobe.toolkit.cache import Cache, digest
from sassprobe.toolkit.process import in_parallel

Row = NDArray[Any]  # a value for each sample. A wide one has several columns of 64 bits.
VECTOR = 16  # the values that the code works on at once
_CHUNK = 1 << 24  # the inputs that a core takes at once, between two looks for Ctrl-C
LOW_COUNT, HIGH_COUNT = variable("the low word of a sweep's count"), variable("its high word")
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


def first_found(
    tests: Sequence[Expr], starts: Sequence[int], size: int, store: Cache, cores: int
) -> int | None:
    """The first count for which the last test holds, in boxes of this size.

    Each test must hold wherever the next does, and the next is computed only where it does.
    It is cached by the loop's code, and so archs that have the same terms share it.
    """
    tables = list(dict.fromkeys(term.detail for term in walk(tests) if term.op is Op.LOOKUP))
    loop, entries = _search(tests, tables), list(map(_entries, tables))
    symbol = loop.finish()
    key = digest("sweep", symbol, starts, size, *(row.tobytes() for row in entries))
    if cached := store.get(key):
        return None if cached[0] is None else int(cached[0])
    search = loop.compiled(symbol, store, optimise=size * len(starts) > _CHUNK)
    pointers, step = [row.ctypes.data for row in entries], min(size, _CHUNK)
    firsts = [first for start in starts for first in range(start, start + size, step)]

    def search_chunk(at: int) -> int | None:
        finds = (search(n, n + step, *pointers) for n in firsts[at : at + _CHUNK // step])
        return next((count for count in finds if count >= 0), None)

    with closing(in_parallel(search_chunk, range(0, len(firsts), _CHUNK // step), cores)) as finds:
        found = next((count for count in finds if count is not None), None)
    store.put(key, found)
    return found


def _search(tests: Sequence[Expr], tables: Sequence[Table]) -> _Loop:
    """It returns the first count for which the last test holds, or -1."""
    loop = _Loop(len(tables))
    code = loop.code
    first = code.splat("i32", code.emit("trunc i64 %i to i32"), VECTOR)
    lanes = ", ".join(f"i32 {lane}" for lane in range(VECTOR))
    inputs = {
        LOW_COUNT: Lanes(code.emit(f"or <{VECTOR} x i32> {first}, <{lanes}>"), True),
        HIGH_COUNT: Lanes(code.emit(f"trunc i64 {code.emit('lshr i64 %i, 32')} to i32"), False),
    }
    for number, test in enumerate(tests):
        holds = loop.compute(test, inputs, {table: f"%p{n}" for n, table in enumerate(tables)})
        mask = code.emit(f"bitcast <{VECTOR} x i1> {holds} to i{VECTOR}")
        code.branch(code.emit(f"icmp ne i{VECTOR} {mask}, 0"), f"passed{number}", "step")
        code.start(f"passed{number}")
    lane = code.intrinsic("cttz", "i64", code.emit(f"zext i{VECTOR} {mask} to i64"), flag=True)
    code.end(f"ret i64 {code.emit(f'add i64 %i, {lane}')}")
    return loop
