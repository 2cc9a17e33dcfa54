"""Machine code for each operator of an expression, on a vector of lanes or on one number."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from sassprobe.emulator.native.builder import mangled
from sassprobe.emulator.native.compiler import Module
from sassprobe.emulator.native.values import Operators
from sassprobe.ir.evaluate import rounded
from sassprobe.ir.expr import Expr, Op
from sassprobe.ir.floats import DOUBLE, SINGLE, Format, Mode
from sassprobe.sass.datatypes import Rounding

_WRAPPING = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul"}
_BITWISE = {Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_FLOAT_TYPES = {SINGLE: "float", DOUBLE: "double"}
_TO_WHOLE = {
    Rounding.NEAREST: "roundeven",
    Rounding.ZERO: "trunc",
    Rounding.DOWN: "floor",
    Rounding.UP: "ceil",
}
_ROUNDING_NUMBERS = {Rounding.ZERO: 0, Rounding.NEAREST: 1, Rounding.UP: 2, Rounding.DOWN: 3}


class Lanes(NamedTuple):
    """A value in the generated code. It is held in its container, extended with zeros."""

    name: str
    is_vector: bool


def container(width: int) -> int:
    """Narrow elements would cost shuffles to pack and unpack."""
    return 1 if width == 1 else max(32, 1 << (width - 1).bit_length())


class Generator:
    def __init__(self, module: Module, code: Operators, lanes: int) -> None:
        self._module, self._code, self._lanes = module, code, lanes
        self._is_vector = False  # of the operator at hand

    def generate(self, expr: Expr, arguments: Sequence[Lanes], table: str = "") -> Lanes:
        """`table` is the address of a look-up's entries."""
        self._is_vector = any(argument.is_vector for argument in arguments)
        pairs = zip(arguments, expr.args, strict=True)
        names = [self.spread(a, arg.width) if self._is_vector else a.name for a, arg in pairs]
        if expr.op is Op.CONST:
            name = str(expr.detail)
        elif expr.op is Op.LOOKUP:
            name = self._look_up(expr, names[0], table)
        elif isinstance(expr.detail, Mode):
            name = self._float(expr, names, expr.detail)
        else:
            name = self._integer(expr, names)
        return Lanes(name, self._is_vector)

    def spread(self, value: Lanes, width: int) -> str:
        if value.is_vector:
            return value.name
        element = f"i{container(width)}"
        if value.name.isdigit():
            return f"splat ({element} {value.name})"
        return self._code.splat(element, value.name, self._lanes)

    def _of(self, element: str) -> str:
        return f"<{self._lanes} x {element}>" if self._is_vector else element

    def _type(self, width: int) -> str:
        return self._of(f"i{container(width)}")

    def _number(self, number: int, width: int) -> str:
        number &= (1 << container(width)) - 1
        return f"splat (i{container(width)} {number})" if self._is_vector else str(number)

    def _binary(self, name: str, width: int, a: str, b: str | int) -> str:
        b = self._number(b, width) if isinstance(b, int) else b
        return self._code.emit(f"{name} {self._type(width)} {a}, {b}")

    def _select(self, condition: str, width: int, a: str | int, b: str | int) -> str:
        sides = (self._number(side, width) if isinstance(side, int) else side for side in (a, b))
        listed = ", ".join(f"{self._type(width)} {side}" for side in sides)
        return self._code.emit(f"select {self._type(1)} {condition}, {listed}")

    def _cut(self, value: str, width: int) -> str:
        is_full = width == container(width)
        return value if is_full else self._binary("and", width, value, (1 << width) - 1)

    def _signed(self, value: str, width: int) -> str:
        """With its sign through the rest of its container."""
        spare = container(width) - width
        return (
            self._binary("ashr", width, self._binary("shl", width, value, spare), spare)
            if spare
            else value
        )

    def _resized(self, value: str, source: int, width: int, extension: str = "zext") -> str:
        if container(source) == container(width):
            return value
        cast = extension if width > source else "trunc"
        return self._code.emit(f"{cast} {self._type(source)} {value} to {self._type(width)}")

    def _integer(self, expr: Expr, args: list[str]) -> str:
        op, width, source, a, b = expr.op, expr.width, expr.args[0].width, args[0], args[-1]
        spare = container(width) - width
        match op:
            case Op.ADD | Op.SUB | Op.MUL:
                return self._cut(self._binary(_WRAPPING[op], width, a, b), width)
            case Op.AND | Op.OR | Op.XOR:
                return self._binary(_BITWISE[op], width, a, b)
            case Op.NOT:
                return self._binary("xor", width, a, (1 << width) - 1)
            case Op.SHL | Op.LSHR | Op.ASHR:
                return self._shift(expr, a, b)
            case Op.EXTRACT:
                shifted = self._binary("lshr", source, a, expr.detail)
                return self._cut(self._resized(shifted, source, width), width)
            case Op.ZEXT:
                return self._resized(a, source, width)
            case Op.SEXT:
                return self._cut(
                    self._resized(self._signed(a, source), source, width, "sext"), width
                )
            case Op.CONCAT:
                low = expr.args[1].width
                high = self._binary("shl", width, self._resized(a, source, width), low)
                return self._binary("or", width, high, self._resized(b, low, width))
            case Op.SELECT:
                return self._select(a, width, args[1], args[2])
            case Op.EQ | Op.ULT:
                return self._binary(f"icmp {op.name.lower()}", source, a, b)
            case Op.SLT:
                return self._binary(
                    "icmp slt", source, self._signed(a, source), self._signed(b, source)
                )
            case Op.POPCOUNT:
                return self._code.intrinsic("ctpop", self._type(width), a)
            case Op.LEADING_ZEROS:
                zeros = self._code.intrinsic("ctlz", self._type(width), a, flag=True)
                return self._binary("sub", width, zeros, spare)
            case Op.REVERSE:
                reverse = self._code.intrinsic("bitreverse", self._type(width), a)
                return self._binary("lshr", width, reverse, spare)
        raise ValueError(f"{op} has no code")

    def _shift(self, expr: Expr, value: str, amount: str) -> str:
        """LLVM leaves a shift by the width or more undefined."""
        width = expr.width
        is_within = self._binary("icmp ule", width, amount, width - 1)
        if expr.op is Op.ASHR:
            amount = self._select(is_within, width, amount, width - 1)
            return self._cut(self._binary("ashr", width, self._signed(value, width), amount), width)
        shifted = self._binary(expr.op.name.lower(), width, value, amount)
        return self._cut(self._select(is_within, width, shifted, 0), width)

    def _look_up(self, expr: Expr, index: str, table: str) -> str:
        code, width, last = self._code, expr.width, len(expr.detail.entries) - 1
        source = max(expr.args[0].width, 32)
        index = self._resized(index, expr.args[0].width, source)
        index = self._select(self._binary("icmp ult", source, index, last), source, index, last)
        entry = f"i{container(max(width, 32))}"
        place = code.emit(f"getelementptr {entry}, ptr {table}, {self._type(source)} {index}")
        if self._is_vector:
            callee = f"@llvm.masked.gather.{mangled(self._of(entry))}.{mangled(self._of('ptr'))}"
            every_lane = self._type(1), self._number(1, 1)
            arguments = (
                (self._of("ptr"), place),
                ("i32", "4"),
                every_lane,
                (self._of(entry), "poison"),
            )
            loaded = code.call(self._of(entry), callee, *arguments)
        else:
            loaded = code.emit(f"load {entry}, ptr {place}")
        return self._resized(loaded, max(width, 32), width)

    # Floating point

    def _as_float(self, bits: str, of: Format) -> tuple[str, str]:
        float_type = self._of(_FLOAT_TYPES[of])
        return float_type, self._code.emit(f"bitcast {self._type(of.width)} {bits} to {float_type}")

    def _as_bits(self, value: str, of: Format) -> str:
        float_type = self._of(_FLOAT_TYPES[of])
        bits = self._code.emit(f"bitcast {float_type} {value} to {self._type(of.width)}")
        is_nan = self._code.emit(f"fcmp uno {float_type} {value}, {value}")
        return self._select(is_nan, of.width, of.nan, bits)

    def _float(self, expr: Expr, args: list[str], mode: Mode) -> str:
        code, op, (of, rounding, target) = self._code, expr.op, mode
        if op in (Op.FROM_SIGNED, Op.FROM_UNSIGNED):
            source, is_signed = expr.args[0].width, op is Op.FROM_SIGNED
            whole = self._signed(args[0], source) if is_signed else args[0]
            whole = self._resized(whole, source, max(source, 32), "sext" if is_signed else "zext")
            cast, typed = "sitofp" if is_signed else "uitofp", (self._type(max(source, 32)), whole)
            converted = self._rounding(cast, of, [typed], rounding)
            if not is_signed and rounding is Rounding.DOWN:
                # Without AVX-512, LLVM converts by a subtraction, which makes 0 into -0.
                converted = code.intrinsic("fabs", self._of(_FLOAT_TYPES[of]), converted)
            return self._as_bits(converted, of)
        floats = [self._as_float(bits, of) for bits in args]
        float_type, first = floats[0]
        if op in (Op.FEQ, Op.FLT):
            return code.emit(
                f"fcmp {'oeq' if op is Op.FEQ else 'olt'} {float_type} {first}, {floats[1][1]}"
            )
        if op is Op.FCONVERT and target:
            cast = "fpext" if target.width > of.width else "fptrunc"
            return self._as_bits(self._rounding(cast, target, floats, rounding), target)
        if op in (Op.FADD, Op.FMUL, Op.FMA):
            return self._as_bits(self._rounding(op.name.lower(), of, floats, rounding), of)
        whole = code.intrinsic(_TO_WHOLE[rounding], float_type, first)
        return self._as_bits(whole, of) if op is Op.FROUND else self._saturated(expr, whole, of)

    def _saturated(self, expr: Expr, whole: str, of: Format) -> str:
        code, width, float_type = self._code, expr.width, self._of(_FLOAT_TYPES[of])
        least = -(1 << width - 1) if expr.op is Op.TO_SIGNED else 0
        cast = "fptosi" if least else "fptoui"
        result = code.emit(f"{cast} {float_type} {whole} to {self._type(width)}")
        end = least + (1 << width)
        for relation, bound, saturated in (
            ("olt", least, least),
            ("oge", end, end - 1),
            ("uno", 0, 0),
        ):
            bits = self._number(rounded(Fraction(bound), of, Rounding.NEAREST), of.width)
            is_past = code.emit(
                f"fcmp {relation} {float_type} {whole}, {self._as_float(bits, of)[1]}"
            )
            result = self._select(is_past, width, saturated, result)
        return self._cut(result, width)

    def _rounding(
        self, name: str, of: Format, args: list[tuple[str, str]], rounding: Rounding
    ) -> str:
        """One of LLVM's operations whose result is rounded."""
        code, returns = self._code, self._of(_FLOAT_TYPES[of])
        values = [value for _, value in args]
        if rounding is not Rounding.NEAREST:
            types = [llvm_type for llvm_type, _ in args]
            return code.call(returns, self._directed(name, returns, types, rounding), *args)
        if name == "fma":
            return code.intrinsic(name, returns, *values)
        if len(args) == 2:
            return code.emit(f"{name} {returns} {', '.join(values)}")
        return code.emit(f"{name} {args[0][0]} {values[0]} to {returns}")

    def _directed(self, name: str, returns: str, types: list[str], rounding: Rounding) -> str:
        """A function of its own, so that nothing else runs while the processor's mode is set."""
        overloads = [returns] if len(types) > 1 else [returns, types[0]]
        operation = ".".join([name, *map(mangled, overloads)])
        function = f"@{operation}.{rounding.name}"
        code = Operators(self._module.declarations)

        def set_mode(mode: Rounding) -> None:
            code.call(
                "void",
                "@llvm.set.rounding",
                ("i32", str(_ROUNDING_NUMBERS[mode])),
                flags="strictfp",
            )

        parameters = [(llvm_type, f"%a{number}") for number, llvm_type in enumerate(types)]
        strictness = ("metadata", '!"round.dynamic"'), ("metadata", '!"fpexcept.strict"')
        set_mode(rounding)
        callee = f"@llvm.experimental.constrained.{operation}"
        result = code.call(returns, callee, *parameters, *strictness, flags="strictfp")
        set_mode(Rounding.NEAREST)
        code.end(f"ret {returns} {result}")
        listed = ", ".join(map(" ".join, parameters))
        code.define(function, f"internal {returns} {function}({listed}) noinline strictfp nounwind")
        return function
