"""The step that evaluates expressions and stores their values in the warp.

Registers and immediates are its operands, so all instructions of one form share one piece of code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassprobe.emulator.native.compiler import Module
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.native.language import offset_of
from sassprobe.emulator.native.values import Operators, Value
from sassprobe.emulator.state import LANES, Warp
from sassprobe.emulator.steps import PARAMETERS, operand
from sassprobe.emulator.vectors import Generator, Lanes, container
from sassprobe.ir.expr import Expr, Op, Table, substitute, variable, walk
from sassprobe.ir.softfloat import without_narrow_floats
from sassprobe.toolkit.cache import Cache, digest

_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)
_MOST_UNROLLED = 24  # nodes; a larger expression loops over the lanes, and so compiles sooner


class Storage(Enum):
    ROW = "a word for each lane"
    MASK = "a bit for each lane"
    SCALAR = "one word; as a truth, all ones or zero"
    BANK = "a word of the constant banks"
    IMMEDIATE = "the operand itself"


class Place(NamedTuple):
    storage: Storage
    operand: int  # an offset, or the immediate


Assignment = tuple[Place, Expr]


@cache
def _entries(table: Table) -> NDArray[np.uint32 | np.uint64]:
    return np.array(table.entries, np.uint32 if table.width <= 32 else np.uint64)


def _built_in_constants(nodes: Sequence[Expr]) -> set[Expr]:
    """Those that make for better code if the compiler knows them, and that have few values."""
    amounts = {node.args[1] for node in nodes if node.op in _SHIFTS}
    factors = {node.args[1] for node in nodes if node.op is Op.MUL and node.width > 32}
    powers = {factor for factor in factors if (factor.value or 0).bit_count() == 1}
    return (
        amounts
        | powers
        | {node for node in nodes if node.value == 0 or node.width not in range(2, 65)}
    )


def compute(
    assignments: Sequence[Assignment], locate: Callable[[Expr], Place], store: Cache
) -> tuple[int, list[int]]:
    """The address of the step's code, and its operands. `locate` says where an input is."""
    nodes = list(walk(value for _, value in assignments))
    built_in, numbers = _built_in_constants(nodes), {node: n for n, node in enumerate(nodes)}
    inputs: dict[Expr, Place] = {}
    form: list[object] = []
    for node in nodes:
        if node.op is Op.INPUT or (node.op is Op.CONST and node not in built_in):
            place = locate(node) if node.op is Op.INPUT else Place(Storage.IMMEDIATE, node.detail)
            inputs[node] = place
            form.append((place.storage.name, node.width))
        else:
            detail = len(node.detail.entries) if node.op is Op.LOOKUP else str(node.detail)
            form.append((node.op.name, node.width, detail, *map(numbers.get, node.args)))
    form += ((place.storage.name, numbers[value]) for place, value in assignments)
    tables = list(dict.fromkeys(node.detail for node in nodes if node.op is Op.LOOKUP))
    form += (tables.index(node.detail) for node in nodes if node.op is Op.LOOKUP)
    symbol = f"compute {digest(form)[:32]}"

    def build() -> Module:
        return _Function(assignments, inputs, tables).module(symbol)

    operands = [place.operand for place in (*inputs.values(), *(p for p, _ in assignments))]
    operands += (_entries(table).ctypes.data for table in tables)
    return jit().address(symbol, build, store, optimise=False), operands


class _Function:
    def __init__(
        self, assignments: Sequence[Assignment], inputs: dict[Expr, Place], tables: list[Table]
    ) -> None:
        self._module = Module()
        self._code = Operators(self._module.declarations)
        self._inputs = [place.storage for place in inputs.values()]
        self._outputs = [place.storage for place, _ in assignments]
        self._tables = tables
        numbered = {node: variable(number, node.width) for number, node in enumerate(inputs)}
        self._values = without_narrow_floats(substitute([v for _, v in assignments], numbered))
        self._nodes = list(walk(self._values))
        is_whole = len(self._nodes) <= _MOST_UNROLLED or Storage.SCALAR in self._outputs
        self._lanes = LANES if is_whole else 16 if jit().has_wide_vectors else 8
        self._generator = Generator(self._module, self._code, self._lanes)
        self._first = "0"  # the first of the lanes at hand

    def module(self, symbol: str) -> Module:
        code = self._code
        if self._lanes == LANES:
            self._body()
        else:
            code.start("start")
            code.start("lanes.next")
            self._first = code.emit("phi i64 [0, %start], [%following, %lanes.next]")
            self._body()
            code.do(f"%following = add i64 {self._first}, {self._lanes}")
            code.branch(code.emit(f"icmp ult i64 %following, {LANES}"), "lanes.next", "end")
            code.start("end")
        code.end("ret i64 0")
        code.define(f'@"{symbol}"', f'i64 @"{symbol}"{PARAMETERS} #0')
        return self._module

    def _body(self) -> None:
        code, made = self._code, dict[Expr, Lanes]()
        first_table = len(self._inputs) + len(self._outputs)
        for node in self._nodes:
            if node.op is Op.INPUT:
                made[node] = self._read(node.detail, node.width)
                continue
            table = ""
            if node.op is Op.LOOKUP:
                address = operand(code, first_table + self._tables.index(node.detail))
                table = code.as_pointer(Value(address, int))
            made[node] = self._generator.generate(node, [made[a] for a in node.args], table)
        for number, (storage, value) in enumerate(zip(self._outputs, self._values, strict=True)):
            self._write(
                storage, operand(code, len(self._inputs) + number), made[value], value.width
            )

    def _address(self, storage: Storage, offset: str) -> str:
        code, start = self._code, "%warp"
        if storage is Storage.BANK:
            start = code.emit(f"load ptr, ptr {code.offset(start, offset_of(Warp, 'constants'))}")
        elif storage is Storage.ROW:
            start = code.offset(start, code.emit(f"shl i64 {self._first}, 2"))
        elif storage is Storage.MASK:
            start = code.offset(start, code.emit(f"lshr i64 {self._first}, 3"))
        return code.offset(start, offset)

    def _read(self, number: int, width: int) -> Lanes:
        code, storage, lanes = self._code, self._inputs[number], self._lanes
        given = operand(code, number)
        if storage is Storage.IMMEDIATE:
            is_whole = container(width) == 64
            return Lanes(given if is_whole else code.emit(f"trunc i64 {given} to i32"), False)
        address = self._address(storage, given)
        if storage is Storage.ROW:
            return Lanes(code.emit(f"load <{lanes} x i32>, ptr {address}, align 32"), True)
        if storage is Storage.MASK:
            bits = code.emit(f"load i{lanes}, ptr {address}")
            return Lanes(code.emit(f"bitcast i{lanes} {bits} to <{lanes} x i1>"), True)
        word = code.emit(f"load i32, ptr {address}")
        return Lanes(code.emit(f"icmp ne i32 {word}, 0") if width == 1 else word, False)

    def _write(self, storage: Storage, offset: str, value: Lanes, width: int) -> None:
        code, lanes, address = self._code, self._lanes, self._address(storage, offset)
        if storage is Storage.SCALAR:
            word = value.name
            if value.is_vector:
                lane = code.intrinsic("cttz", "i64", "%lanes", flag=True)
                word = code.emit(f"extractelement <{lanes} x i{width}> {word}, i64 {lane}")
            word = code.emit(f"sext i1 {word} to i32") if width == 1 else word
            code.do(f"store i32 {word}, ptr {address}")
            return
        new = self._generator.spread(value, width)
        running = code.emit(f"trunc i64 {code.emit(f'lshr i64 %lanes, {self._first}')} to i{lanes}")
        if storage is Storage.MASK:
            old = code.emit(f"load i{lanes}, ptr {address}")
            new = code.emit(f"bitcast <{lanes} x i1> {new} to i{lanes}")
            changed = code.emit(
                f"and i{lanes} {code.emit(f'xor i{lanes} {old}, {new}')}, {running}"
            )
            code.do(f"store i{lanes} {code.emit(f'xor i{lanes} {old}, {changed}')}, ptr {address}")
            return
        row = f"<{lanes} x i32>"
        mask = code.emit(f"bitcast i{lanes} {running} to <{lanes} x i1>")
        old = code.emit(f"load {row}, ptr {address}, align 32")
        merged = code.emit(f"select <{lanes} x i1> {mask}, {row} {new}, {row} {old}")
        code.do(f"store {row} {merged}, ptr {address}, align 32")
