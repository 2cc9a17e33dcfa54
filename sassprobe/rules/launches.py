"""A LAUNCH as a user describes it, and its parser. `measure.launches` makes its arguments."""

from __future__ import annotations

import ast
import operator
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe.errors import InputError, did_you_mean
from sassprobe.sass.geometry import Shape, require_possible_grid
from sassprobe.sass.launch import Block

LAUNCH_KEYS = ("with", "grid", "block", "args", "shared", "cluster")
ELEMENT_BYTES = {
    **{f"{kind}{8 * size}": size for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
    "bool": 1,
}
_MOST_BITS, _LONGEST_NUMBER = 64, 200
EXAMPLE = "--grid 32 --block 256 --args 'f32[8192]=0, f16[8192], 8192, 0.5'"
_BUFFER = re.compile(r"(\w+)\s*\[([^][]*)\]\s*(?:=(.*))?", re.S)
_BETWEEN_ARGUMENTS = re.compile(r",(?![^][]*\])")  # and not within a buffer's brackets
_TYPED = re.compile(r"([a-z]\w*)\s*\((.*)\)", re.S)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a // b if isinstance(a + b, int) and a % b == 0 else a / b,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: lambda a, b: a << min(b, _MOST_BITS + 1),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_WORDS = {"inf": float("inf"), "nan": float("nan"), "true": 1, "false": 0}

Number = int | float


class PythonFunction(NamedTuple):
    file: Path
    name: str

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"


class Array(NamedTuple):
    """Its values are random, unless `span` has one value, or two ends to draw between."""

    type: str
    length: int
    span: tuple[Number, ...] = ()


class Scalar(NamedTuple):
    value: Number
    type: str | None = None  # without one, it takes the size of its parameter


class Spelled(NamedTuple):
    """A launch that is written out in full."""

    grid: Shape
    block: Block | None  # Triton's record may have it
    arguments: tuple[Array | Scalar, ...]
    shared: int = 0
    cluster: Shape | None = None


LaunchDescription = PythonFunction | Spelled


def parse_launch(given: Mapping[str, str], folder: Path) -> LaunchDescription | None:
    """The keys are options without their dashes. A block alone describes no launch."""
    for key in given:
        if key not in LAUNCH_KEYS:
            raise InputError(f"a launch has no {key!r}{did_you_mean(key, LAUNCH_KEYS)}")
    if "with" in given:
        if others := [key for key in given if key != "with"]:
            raise InputError(f"--with gives the whole launch, so leave out --{others[0]}")
        if not (match := re.fullmatch(r"(.+\.py)\s*:\s*(\w+)", given["with"].strip())):
            raise InputError(f"--with takes FILE.py:FUNC, not {given['with']!r}")
        return PythonFunction(folder / match[1], match[2])
    if set(given) <= {"block"}:
        return None
    if "grid" not in given:
        raise InputError(f"a launch needs its --grid, as in {EXAMPLE}")
    listed = given.get("args", "")
    grid = _shape(given["grid"], "grid")
    require_possible_grid(grid)
    return Spelled(
        grid,
        Block.parse(given["block"]) if "block" in given else None,
        tuple(map(_argument, _BETWEEN_ARGUMENTS.split(listed))) if listed.strip() else (),
        whole_number(given.get("shared", "0"), "--shared", least=0),
        _shape(given["cluster"], "cluster") if "cluster" in given else None,
    )


def parse_launch_text(text: str, folder: Path) -> LaunchDescription:
    """As a gate's `launch` key has it: the options in one string, or just FILE.py:FUNC."""
    if not text.lstrip().startswith("-"):
        text = f"--with {shlex.quote(text.strip().removeprefix('with '))}"
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read the launch {text!r}: {error}") from None
    given = {}
    while words:
        option, has_value, value = words.pop(0).partition("=")
        key = option.removeprefix("--")
        if key == option or key in given or not (has_value or words):
            raise InputError(f"cannot read the launch at {option!r}; write it like {EXAMPLE}")
        given[key] = value if has_value else words.pop(0)
    if (launch := parse_launch(given, folder)) is None:
        raise InputError(f"a launch needs its --grid, as in {EXAMPLE}")
    return launch


def options_of(launch: LaunchDescription) -> tuple[str, ...]:
    """The words that give it on a command line, but for `--block`."""
    if isinstance(launch, PythonFunction):
        return "--with", f"{launch.file}:{launch.name}"
    given = {
        "--grid": ",".join(map(str, launch.grid)),
        "--args": ", ".join(map(_spelling, launch.arguments)),
        "--shared": str(launch.shared or ""),
        "--cluster": ",".join(map(str, launch.cluster or ())),
    }
    return tuple(word for pair in given.items() if pair[1] for word in pair)


def _spelling(argument: Array | Scalar) -> str:
    if isinstance(argument, Scalar):
        return f"{argument.type}({argument.value})" if argument.type else str(argument.value)
    span = "=" + "..".join(map(str, argument.span)) if argument.span else ""
    return f"{argument.type}[{argument.length}]{span}"


def _shape(text: str, name: str) -> Shape:
    sides = [whole_number(side, f"a side of --{name}", least=1) for side in text.split(",")]
    if len(sides) > 3:
        raise InputError(f"--{name} has up to three sides, not {text!r}")
    x, y, z = [*sides, 1, 1][:3]
    return x, y, z


def _argument(text: str) -> Array | Scalar:
    text = text.strip()
    if match := _BUFFER.fullmatch(text):
        name, length = _type(match[1]), whole_number(match[2], f"the count of {text}", least=0)
        ends = () if match[3] is None else match[3].split("..", 1)
        span = tuple(_value_of(name, end) for end in ends)
        if span[1:] and not abs(span[1] - span[0]) == span[1] - span[0] < _WORDS["inf"]:
            raise InputError(f"the range of {text} must be finite, with its lower end first")
        return Array(name, length, span)
    if match := _TYPED.fullmatch(text):
        return Scalar(_value_of(_type(match[1]), match[2]), match[1])
    return Scalar(0 if text in ("null", "nullptr") else _number(text))


def _type(name: str) -> str:
    if name not in ELEMENT_BYTES:
        raise InputError(f"there is no type {name}; the types are {', '.join(ELEMENT_BYTES)}")
    return name


def _value_of(name: str, text: str) -> Number:
    value, bits = _number(text), 1 if name == "bool" else 8 * ELEMENT_BYTES[name]
    least = -(1 << bits - 1) if name.startswith("i") else 0
    if "f" not in name and not (isinstance(value, int) and 0 <= value - least < 1 << bits):
        raise InputError(f"{name} cannot hold {text.strip()}")
    return value


def whole_number(text: str, what: str, least: int) -> int:
    value: Number | None = None
    with suppress(InputError):  # whose advice is for --args
        value = _number(text)
    if not isinstance(value, int) or value < least:
        raise InputError(
            f"{what} must be a whole number from {least} up, not {text.strip()[:_LONGEST_NUMBER]}"
        )
    return value


def _number(text: str) -> Number:
    """Arithmetic on literals. It is parsed, and never run."""
    try:
        return _evaluate(ast.parse(text.strip()[: _LONGEST_NUMBER + 1], mode="eval").body, text)
    except (SyntaxError, ValueError, TypeError, KeyError, ArithmeticError):
        raise InputError(
            f"cannot read {text.strip()[:_LONGEST_NUMBER]!r}; give a number such as 4096*4 or 0.5, "
            "or a buffer such as f32[1024] or f32[1024]=0"
        ) from None


def _evaluate(node: ast.expr, text: str) -> Number:
    value: Any = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.Name):
        value = _WORDS[node.id]
    elif isinstance(node, ast.UnaryOp):
        value = _OPERATORS[type(node.op)](_evaluate(node.operand, text))
    elif isinstance(node, ast.BinOp):
        value = _OPERATORS[type(node.op)](_evaluate(node.left, text), _evaluate(node.right, text))
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        sides = _evaluate(node.left, text), _evaluate(node.comparators[0], text)
        value = int(_OPERATORS[type(node.ops[0])](*sides))
    elif isinstance(node, ast.IfExp):
        value = _evaluate(node.body if _evaluate(node.test, text) else node.orelse, text)
    is_number = type(value) is float or (type(value) is int and value.bit_length() <= _MOST_BITS)
    if not is_number or len(text.strip()) > _LONGEST_NUMBER:
        raise ValueError(text)
    number: Number = value
    return number
