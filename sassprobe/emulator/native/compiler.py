"""From native functions, in the subset of Python that `language` describes, to LLVM's IR."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator as op
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from sassprobe.emulator.native.language import lanes_of, layout_of
from sassprobe.emulator.native.primitives import PRIMITIVES
from sassprobe.emulator.native.values import (
    Operators,
    Value,
    is_pointer,
    is_struct,
    llvm_type,
    loaded_type,
    type_of,
)

Native = Callable[..., Any]
# For operands that are known at compile time.
_FOLDS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: op.add, ast.Sub: op.sub, ast.Mult: op.mul, ast.Div: op.truediv,
    ast.FloorDiv: op.floordiv, ast.Mod: op.mod, ast.Pow: op.pow,
    ast.BitAnd: op.and_, ast.BitOr: op.or_, ast.BitXor: op.xor,
    ast.LShift: op.lshift, ast.RShift: op.rshift,
    ast.Not: op.not_, ast.Invert: op.invert, ast.USub: op.neg,
    ast.Eq: op.eq, ast.NotEq: op.ne, ast.Lt: op.lt, ast.LtE: op.le,
    ast.Gt: op.gt, ast.GtE: op.ge, ast.Is: op.is_, ast.IsNot: op.is_not,
    ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip


class Instance(NamedTuple):
    """A native function, with values for its static parameters."""

    function: Native
    statics: tuple[tuple[str, Any], ...] = ()

    @property
    def symbol(self) -> str:
        values = "".join(f" {value!r}" for _, value in self.statics).replace('"', "'")
        return f"{self.function.__module__}.{self.function.__name__}{values}"


def is_static(annotation: Any) -> bool:
    return get_origin(annotation) is Annotated and "static" in get_args(annotation)[1:]


@cache
def signature_of(function: Native) -> tuple[dict[str, Any], Any]:
    """The types of its parameters, and of its result."""
    hints = get_type_hints(function, include_extras=True)
    return {name: hints[name] for name in inspect.signature(function).parameters}, hints["return"]


@cache
def _definitions_in(path: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(Path(path).read_bytes())
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


class Module:
    """The functions that are compiled together."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.needs: list[Instance] = []  # outlined functions, which are compiled apart

    def __str__(self) -> str:
        return "\n".join(self.declarations.values())

    def define(self, instance: Instance, is_exported: bool = False) -> str:
        name = f'@"{instance.symbol}"'
        if name not in self.declarations:
            self.declarations[name] = ""
            _Function(self, instance).compile(name, "" if is_exported else "internal")
        return name

    def call(self, code: Operators, function: Native, arguments: Mapping[str, Any]) -> Value | None:
        parameters, returns = signature_of(function)
        statics = {name: arguments[name] for name in parameters if is_static(parameters[name])}
        if any(isinstance(value, Value) for value in statics.values()):
            raise TypeError(f"a static argument of {function.__name__} is not known")
        instance = Instance(function, tuple(statics.items()))
        if getattr(function, "is_outlined", False):
            assert not statics
            self.needs.append(instance)
        else:
            self.define(instance)
        typed = [
            (llvm_type(annotation), code.coerce(arguments[name], annotation))
            for name, annotation in parameters.items()
            if name not in statics
        ]
        result = code.call(llvm_type(returns), f'@"{instance.symbol}"', *typed)
        return Value(result, loaded_type(returns)) if result else None


class _Function:
    def __init__(self, module: Module, instance: Instance) -> None:
        self._module, self._function = module, instance.function
        self._code = Operators(module.declarations)
        self._statics = dict(instance.statics)
        self._slots: dict[str, Value] = {}  # each variable's address and type
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def compile(self, name: str, linkage: str) -> None:
        parameters, self._returns = signature_of(self._function)
        dynamic = {n: loaded_type(t) for n, t in parameters.items() if n not in self._statics}
        for parameter, annotation in dynamic.items():
            self._assign_name(parameter, Value(f"%{parameter}.in", annotation))
        path = self._function.__code__.co_filename
        self._block(_definitions_in(path)[self._function.__name__].body)
        if llvm_type(self._returns) == "void":
            self._code.end("ret void")
        listed = ", ".join(f"{llvm_type(t)} %{n}.in" for n, t in dynamic.items())
        self._code.define(name, f"{linkage} {llvm_type(self._returns)} {name}({listed}) #0")

    # Statements

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self._code.is_open:
                return
            try:
                self._statement(statement)
            except (TypeError, KeyError, AttributeError, ValueError) as error:
                place = self._function.__code__.co_filename, statement.lineno, 0, None
                raise SyntaxError(f"not native code: {error!r}", place) from error

    def _statement(self, statement: ast.stmt) -> None:
        code = self._code
        match statement:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                values = list(map(self._value, sources))
                for target, computed in zip(targets, values, strict=True):
                    self._assign(target, computed)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.If(test, body, otherwise):
                self._if(
                    self._value(test), lambda: self._block(body), lambda: self._block(otherwise)
                )
            case ast.While(test, body, []):
                self._loop(lambda: self._value(test), lambda: self._block(body), lambda: None)
            case ast.For(target, ast.Call(function, arguments), body, []):
                self._for(target, self._value(function), list(map(self._value, arguments)), body)
            case ast.Continue() | ast.Break():
                code.jump(self._loops[-1][isinstance(statement, ast.Break)])
            case ast.Return(None):
                code.end("ret void")
            case ast.Return(ast.expr() as value):
                result = code.coerce(self._value(value), self._returns)
                code.end(f"ret {llvm_type(self._returns)} {result}")
            case _:
                raise TypeError(type(statement).__name__)

    def _if(self, test: Any, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if not isinstance(test, Value):
            (then if test else otherwise)()
            return
        code = self._code
        sides, end = (code.label(), code.label()), code.label()
        code.branch(code.coerce(test, bool), *sides)
        for label, side in zip(sides, (then, otherwise), strict=True):
            code.start(label)
            side()
            code.jump(end)
        code.start(end)

    def _loop(
        self, test: Callable[[], Any], body: Callable[[], None], advance: Callable[[], None]
    ) -> None:
        code = self._code
        head, inside, latch, end = (code.label() for _ in range(4))
        code.start(head)
        code.branch(code.coerce(test(), bool), inside, end)
        code.start(inside)
        self._loops.append((latch, end))
        body()
        self._loops.pop()
        code.start(latch)
        advance()
        code.jump(head)
        code.start(end)

    def _for(self, target: ast.expr, over: Any, arguments: list[Any], body: list[ast.stmt]) -> None:
        code, state = self._code, self._code.slot("i64")
        if over is not range and over is not lanes_of:
            raise TypeError("a loop is over range or lanes_of")
        if over is range and len(arguments) == 1:
            arguments = [0, *arguments]
        code.store(state, int, arguments[0])

        def test() -> Any:
            now = code.load(state, int)
            return code.comparison(ast.Lt(), now, arguments[1]) if over is range else now

        def run() -> None:
            now = code.load(state, int)
            if over is lanes_of:
                now = Value(code.intrinsic("cttz", "i64", now.name, flag=True), int)
            self._assign(target, now)
            self._block(body)

        def advance() -> None:
            now = code.load(state, int)
            if over is range:
                following = code.arithmetic(ast.Add(), now, [*arguments, 1][2])
            else:
                following = code.arithmetic(ast.BitAnd(), now, code.arithmetic(ast.Sub(), now, 1))
            code.store(state, int, following)

        self._loop(test, run, advance)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._assign_name(target.id, value)
        else:
            assert isinstance(target, ast.Attribute | ast.Subscript)
            address, annotation, _ = self._place(self._value(target.value), target)
            self._code.store(address, annotation, value)

    def _assign_name(self, name: str, value: Any) -> None:
        """A variable keeps the type of its first value."""
        if name not in self._slots:
            self._slots[name] = Value(self._code.slot(llvm_type(type_of(value))), type_of(value))
        slot = self._slots[name]
        if slot.type is bool and type_of(value) is not bool:
            raise TypeError(f"{name} is a bool")
        stored = self._code.coerce(value, slot.type)
        self._code.do(f"store {llvm_type(slot.type)} {stored}, ptr {slot.name}, align 8")

    # Expressions

    def _place(self, base: Value, node: ast.Attribute | ast.Subscript) -> tuple[str, Any, bool]:
        """Its address and its type, and whether the address itself is its value."""
        if isinstance(node, ast.Attribute):
            offset, annotation, count = layout_of(base.type)[0][node.attr]
            return self._code.offset(base.name, offset), annotation, bool(count)
        (element,) = get_args(base.type)
        return (
            self._code.element_address(base, self._value(node.slice)),
            element,
            is_struct(element),
        )

    def _value(self, node: ast.expr) -> Any:
        code = self._code
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name) if name in self._slots:
                slot = self._slots[name]
                loaded = code.emit(f"load {llvm_type(slot.type)}, ptr {slot.name}, align 8")
                return Value(loaded, slot.type)
            case ast.Name(name):
                scopes = self._statics, self._function.__globals__, vars(builtins)
                return next((scope for scope in scopes if name in scope), {})[name]
            case ast.Attribute() | ast.Subscript():
                return self._member(self._value(node.value), node)
            case ast.Tuple(elements):
                return tuple(map(self._value, elements))
            case ast.BinOp(left, operator, right):
                a, b = self._value(left), self._value(right)
                return (
                    _FOLDS[type(operator)](a, b)
                    if _known(a, b)
                    else code.arithmetic(operator, a, b)
                )
            case ast.UnaryOp(operator, operand):
                return self._unary(operator, self._value(operand))
            case ast.Compare(left, [relation], [right]):
                a, b = self._value(left), self._value(right)
                if _known(a, b):
                    return _FOLDS[type(relation)](a, b)
                return code.comparison(relation, a, b)
            case ast.BoolOp(operator, [first, *rest]):
                others = ast.BoolOp(operator, rest) if rest[1:] else rest[0]
                sides = [others, ast.Constant(isinstance(operator, ast.Or))]
                then, otherwise = sides if isinstance(operator, ast.And) else sides[::-1]
                return self._choice(self._value(first), then, otherwise, bool)
            case ast.IfExp(test, then, otherwise):
                return self._choice(self._value(test), then, otherwise)
            case ast.Call(function, arguments, keywords):
                named = {str(keyword.arg): self._value(keyword.value) for keyword in keywords}
                return self._call(self._value(function), list(map(self._value, arguments)), named)
        raise TypeError(type(node).__name__)

    def _member(self, base: Any, node: ast.Attribute | ast.Subscript) -> Any:
        if not isinstance(base, Value):
            if isinstance(node, ast.Attribute):
                return getattr(base, node.attr)
            return base[self._value(node.slice)]
        if isinstance(node, ast.Attribute) and node.attr == "address":
            return Value(self._code.emit(f"ptrtoint ptr {base.name} to i64"), int)
        address, annotation, is_inline = self._place(base, node)
        return Value(address, annotation) if is_inline else self._code.load(address, annotation)

    def _unary(self, operator: ast.unaryop, operand: Any) -> Any:
        code = self._code
        if _known(operand):
            return _FOLDS[type(operator)](operand)
        if isinstance(operator, ast.Not):
            return Value(code.emit(f"xor i1 {code.coerce(operand, bool)}, true"), bool)
        if isinstance(operator, ast.Invert):
            return code.arithmetic(ast.BitXor(), operand, -1)
        if operand.type is float:
            return Value(code.emit(f"fneg double {operand.name}"), float)
        return code.arithmetic(ast.Sub(), 0, operand)

    def _choice(self, test: Any, then: ast.expr, otherwise: ast.expr, of: Any = None) -> Any:
        """Only the chosen side is evaluated. The result has the first side's type."""
        if _known(test):
            chosen = self._value(then if test else otherwise)
            return chosen if of is None else self._call(of, [chosen], {})
        variable = self._code.label()

        def keep(side: ast.expr) -> None:
            value = self._value(side)
            self._assign_name(variable, value if of is None else self._call(of, [value], {}))

        self._if(test, lambda: keep(then), lambda: keep(otherwise))
        return self._value(ast.Name(variable))

    def _call(self, function: Any, arguments: list[Any], named: dict[str, Any]) -> Any:
        if is_struct(function) or is_pointer(function):
            return Value(self._code.as_pointer(*arguments), function)
        is_ours = function.__module__.startswith(__name__.rpartition(".native")[0])
        if _known(*arguments) and not is_ours:  # such as `max` of two static numbers
            return function(*arguments, **named)
        if function in PRIMITIVES:
            return PRIMITIVES[function](self._code, *arguments)
        bound = inspect.signature(function).bind(*arguments, **named)
        bound.apply_defaults()
        return self._module.call(self._code, function, bound.arguments)


def _known(*values: Any) -> bool:
    return not any(isinstance(value, Value) for value in values)
