"""How a function's floating-point arithmetic changed, in a programmer's words.

Each kind of change is a mark that one side's instructions have more of than the other's.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sassprobe.sass.instruction import Instruction, SourceLine

_Code = Sequence[Instruction]
_MOST_LINES = 3
_ARITHMETIC = {"FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA", "HADD2", "HMUL2", "HFMA2"}
_CONVERSIONS = {"F2F", "F2FP", "F2I", "F2IP", "I2F", "I2FP", "FRND"}
_ROUNDINGS = {"RZ", "RM", "RP", "TRUNC", "FLOOR", "CEIL"}


def _is(opcode: str, *modifiers: str) -> Callable[[Instruction], bool]:
    return lambda i: i.opcode == opcode and set(modifiers) <= set(i.modifiers)


def _among(code: _Code, test: Callable[[Instruction], bool]) -> list[Instruction]:
    return [instruction for instruction in code if test(instruction)]


def _unrefined(code: _Code, function: str) -> list[Instruction]:
    """The MUFUs whose source line has no FMA that would make their results exact."""
    refined = {i.sources for i in code if i.opcode == "FFMA"}
    has_slow_path = any(i.opcode == "CALL" for i in code)
    estimates = _among(code, _is("MUFU", function))
    return [i for i in estimates if not (has_slow_path and i.sources in refined)]


def _has_reduced_exponential(code: _Code) -> bool:
    """`expf` finds the integer part of its exponent with an FMA that rounds down."""
    return any(map(_is("FFMA", "RM"), code))


def _approximations(code: _Code) -> dict[str, list[Instruction]]:
    """By operation, the instructions that estimate it and stop there."""
    return {
        "division": _unrefined(code, "RCP"),
        "square root": _among(code, _is("MUFU", "SQRT")) + _unrefined(code, "RSQ"),
        "exponential": [] if _has_reduced_exponential(code) else _among(code, _is("MUFU", "EX2")),
        "logarithm": _among(code, _is("MUFU", "LG2")),
        "sine": _among(code, _is("MUFU", "SIN")),
        "cosine": _among(code, _is("MUFU", "COS")),
        "hyperbolic tangent": _among(code, _is("MUFU", "TANH")),
    }


class Change(NamedTuple):
    text: str  # with a {} for its lines
    instructions: list[Instruction]

    def __str__(self) -> str:
        lines = sorted({i.source.line for i in self.instructions if i.source})
        listed = ", ".join(map(str, lines[:_MOST_LINES])) + (", ..." if lines[_MOST_LINES:] else "")
        where = f" at line{'s' if lines[1:] else ''} {listed}" if lines else ""
        return self.text.format(where)


def _more(ours: list[Instruction], theirs: list[Instruction]) -> list[Instruction]:
    """If there are more of ours: those on the lines that have more of them, or else all."""

    def line_of(instruction: Instruction) -> int:
        return instruction.source.line if instruction.source else 0

    if len(ours) <= len(theirs):
        return []
    lines = Counter(map(line_of, ours)) - Counter(map(line_of, theirs))
    return [instruction for instruction in ours if line_of(instruction) in lines]


def _either_way(
    old: list[Instruction], new: list[Instruction], gained: str, lost: str
) -> Iterator[Change]:
    if more := _more(new, old):
        yield Change(gained, more)
    elif fewer := _more(old, new):
        yield Change(lost, fewer)


def _accuracy(old: _Code, new: _Code) -> Iterator[Change]:
    before, after = _approximations(old), _approximations(new)
    for name in before:
        gained, lost = (
            f"the {name}{{}} became approximate",
            f"the {name}{{}} is no longer approximate",
        )
        yield from _either_way(before[name], after[name], gained, lost)
    exact = [_among(code, _is("FCHK")) for code in (old, new)]
    if len(before["division"]) == len(after["division"]):
        gained, lost = "an exact division{} is new", "the exact division{} is gone"
        yield from _either_way(exact[0], exact[1], gained, lost)


def _presence(
    old: _Code, new: _Code, test: Callable[[Instruction], bool], gained: str, lost: str
) -> Iterator[Change]:
    before, after = _among(old, test), _among(new, test)
    if not (before and after):
        yield from _either_way(before, after, gained, lost)


def _precision(old: _Code, new: _Code) -> Iterator[Change]:
    def is_double(i: Instruction) -> bool:
        return i.opcode in ("DADD", "DMUL", "DFMA")

    def is_half(i: Instruction) -> bool:
        is_narrowing = i.opcode in ("F2FP", "F2F") and {"F16", "BF16"} & set(i.modifiers[:2])
        return bool(is_narrowing) or (_is_arithmetic(i) and i.opcode[0] == "H")

    def is_tensor(i: Instruction) -> bool:
        return i.opcode.endswith("MMA")

    for test, what in (
        (is_double, "FP64"),
        (is_half, "16-bit floats"),
        (is_tensor, "tensor cores"),
    ):
        gained, lost = (
            f"the arithmetic{{}} now uses {what}",
            f"the arithmetic{{}} no longer uses {what}",
        )
        yield from _presence(old, new, test, gained, lost)


def _is_arithmetic(instruction: Instruction) -> bool:
    is_widening = instruction.opcode == "HADD2" and "F32" in instruction.modifiers
    return instruction.opcode in _ARITHMETIC and not (instruction.mnemonic.is_move or is_widening)


def _roundings(old: _Code, new: _Code) -> Iterator[Change]:
    def rounds_otherwise(i: Instruction) -> bool:
        return (_is_arithmetic(i) or i.opcode in _CONVERSIONS) and bool(_ROUNDINGS & {*i.modifiers})

    before, after = _among(old, rounds_otherwise), _among(new, rounds_otherwise)
    if sorted(str(i.mnemonic) for i in before) != sorted(str(i.mnemonic) for i in after):
        yield Change("the rounding{} changed its direction", after or before)
        return
    (fused, plain), (now_fused, now_plain) = _fused_and_plain(old), _fused_and_plain(new)
    if (more := _more(now_fused, fused)) and len(now_plain) < len(plain):
        yield Change("the multiply and add{} are now fused, and round once", more)
    elif (fewer := _more(fused, now_fused)) and len(now_plain) > len(plain):
        yield Change("the multiply and add{} are no longer fused, and round twice", fewer)


def _fused_and_plain(code: _Code) -> tuple[list[Instruction], list[Instruction]]:
    steps = _among(code, _is_arithmetic)
    return [i for i in steps if "FMA" in i.opcode], [i for i in steps if "FMA" not in i.opcode]


def _flushing(old: _Code, new: _Code) -> Iterator[Change]:
    def flushes(code: _Code) -> list[Instruction]:
        """Exact library routines flush in some steps, so it counts only if all steps do."""
        steps = [i for i in code if _is_arithmetic(i) and i.opcode[0] == "F"]
        return steps if all("FTZ" in step.modifiers for step in steps) else []

    before, after = flushes(old), flushes(new)
    if not (before and after):
        gained, lost = "subnormals{} are now flushed to zero", "subnormals{} are no longer flushed"
        yield from _either_way(before, after, gained, lost)


def float_changes(old: _Code, new: _Code, parting: Sequence[SourceLine] = ()) -> list[str]:
    """Those on the lines at which a counterexample parts come first."""
    changes = [*_accuracy(old, new), *_precision(old, new)]
    if not changes:  # otherwise a whole routine came or went, with its FMAs and roundings
        changes += _roundings(old, new)
    changes += _flushing(old, new)
    places = {(os.path.basename(file), line) for file, line in parting}

    def is_elsewhere(change: Change) -> bool:
        lines = (i.source for i in change.instructions if i.source)
        return places.isdisjoint((os.path.basename(file), line) for file, line in lines)

    return list(map(str, sorted(changes, key=is_elsewhere)))
