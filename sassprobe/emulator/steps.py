"""How the scheduler calls a native function of the runtime.

Such a function takes the warp and the lanes that run it, then its operands, and returns a Status.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from sassprobe.emulator.native.compiler import Instance, Module, Native, is_static, signature_of
from sassprobe.emulator.native.jit import jit
from sassprobe.emulator.native.language import Pointer, u32
from sassprobe.emulator.native.values import Operators, Value, llvm_type, loaded_type
from sassprobe.emulator.state import Warp
from sassprobe.toolkit.cache import Cache

# One or more rows of the warp. The operand is the first one's offset.
Row = Annotated[Pointer[u32], "row"]
PARAMETERS = "(ptr %warp, ptr %operands, i64 %lanes)"


def operand(code: Operators, number: int) -> str:
    return code.load(code.offset("%operands", 8 * number), int).name


def bound(function: Native, given: Mapping[str, Any], store: Cache) -> tuple[int, list[int]]:
    """The address of its code for these static operands, and the other operands in order."""
    _, _, *parameters = signature_of(function)[0].items()
    statics = tuple((name, given[name]) for name, annotation in parameters if is_static(annotation))
    dynamic = {name: annotation for name, annotation in parameters if not is_static(annotation)}
    symbol = f"step {Instance(function, statics).symbol}"

    def build() -> Module:
        module = Module()
        code = Operators(module.declarations)
        arguments = {"warp": Value("%warp", Warp), "lanes": Value("%lanes", int), **dict(statics)}
        for number, (name, annotation) in enumerate(dynamic.items()):
            value = operand(code, number)
            if annotation == Row:
                value = code.offset("%warp", value)
            elif llvm_type(annotation) == "ptr":
                value = code.as_pointer(Value(value, int))
            arguments[name] = Value(value, loaded_type(annotation))
        code.end(f"ret i64 {code.coerce(module.call(code, function, arguments), int)}")
        code.define(f'@"{symbol}"', f'i64 @"{symbol}"{PARAMETERS} #0')
        return module

    return jit().address(symbol, build, store, optimise=True), [given[name] for name in dynamic]
