"""Writing one function of LLVM's IR as text, which is quicker than llvmlite's builder."""

from __future__ import annotations

import re
from itertools import count

_VECTOR = re.compile(r"<(\d+) x (\w+)>")
_MANGLED = {"float": "f32", "double": "f64", "ptr": "p0"}


def mangled(llvm_type: str) -> str:
    """As it stands in the name of an intrinsic."""
    if vector := _VECTOR.fullmatch(llvm_type):
        return f"v{vector[1]}{mangled(vector[2])}"
    return _MANGLED.get(llvm_type, llvm_type)


class Builder:
    def __init__(self, declarations: dict[str, str]) -> None:
        """`declarations` are the module's, by name."""
        self._declarations = declarations
        self._numbers = count()
        self._entry: list[str] = []
        self._lines: list[str] = []
        self.is_open = True  # whether the current block has yet to end

    def emit(self, instruction: str) -> str:
        """Returns the name of its result."""
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        if not self.is_open:  # code after a return
            self.start(self.label())
        self._lines.append(instruction)

    def slot(self, llvm_type: str, alignment: int = 8) -> str:
        name = f"%v{next(self._numbers)}"
        self._entry.append(f"{name} = alloca {llvm_type}, align {alignment}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        """The block before falls into this one."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self.is_open = True

    def end(self, terminator: str) -> None:
        if self.is_open:
            self._lines.append(terminator)
        self.is_open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.end(f"br i1 {condition}, label %{if_true}, label %{if_false}")

    def call(self, returns: str, callee: str, *arguments: tuple[str, str], flags: str = "") -> str:
        """Each argument is a type and a value. A callee that starts with @ is declared."""
        if callee.startswith("@"):
            types = ", ".join(llvm_type for llvm_type, _ in arguments)
            self._declarations.setdefault(callee, f"declare {returns} {callee}({types})")
        listed = ", ".join(f"{llvm_type} {value}" for llvm_type, value in arguments)
        instruction = f"call {returns} {callee}({listed}) {flags}"
        if returns == "void":
            self.do(instruction)
            return ""
        return self.emit(instruction)

    def intrinsic(self, name: str, llvm_type: str, *values: str, flag: bool = False) -> str:
        """One whose arguments and result have one type. `flag` adds a last argument, false."""
        arguments = [(llvm_type, value) for value in values] + [("i1", "false")] * flag
        return self.call(llvm_type, f"@llvm.{name}.{mangled(llvm_type)}", *arguments)

    def splat(self, element: str, value: str, lanes: int) -> str:
        vector = f"<{lanes} x {element}>"
        first = self.emit(f"insertelement {vector} poison, {element} {value}, i32 0")
        return self.emit(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def define(self, name: str, head: str) -> None:
        """Make it a function of the module. `head` is all between `define` and the brace."""
        self.end("unreachable")
        self._declarations[name] = "\n".join([f"define {head} {{", *self._entry, *self._lines, "}"])
