"""How a function's floating-point arithmetic changed, in a programmer's words.

Each kind of change is a mark that one side's instructions have more of than the other's.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sassprobe.sass.instruction import Instruction, SourceLine

_Code = Sequence[Instruction]
_MOST_LINES = 3
_ARITHMETIC = {"FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA", "HADD2", "HMUL2", "HFMA2"}
_CONVERSIONS = {"F2F", "F2FP", "F2I", "F2IP", "I2F", "I2FP", "FRND"}
_ROUNDINGS = frozenset(("RZ", "RM", "RP", "TRUNC", "FLOOR", "CEIL"))
_ROUTINE = "__cuda_"  # in the name of each subroutine that ptxas adds
_TANH = "hyperbolic tangent"
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]\d+)?")


def _is(opcode: str, *modifiers: str) -> Callable[[Instruction], bool]:
    return lambda i: i.opcode == opcode and set(modifiers) <= set(i.modifiers)


def _among(code: _Code, test: Callable[[Instruction], bool]) -> list[Instruction]:
    return [instruction for instruction in code if test(instruction)]


def _calls(*routines: str) -> Callable[[Instruction], bool]:
    """ptxas gives each exact division and root a call, for the operands that are hard."""
    return lambda i: any(
        _ROUTINE in callee and routine in callee for callee in i.callees for routine in routines
    )


def _without_routines(code: _Code) -> list[Instruction]:
    starts = {target for i in _among(code, _calls("")) for target in i.targets}
    kept, is_within = [], False
    for instruction in code:
        is_within = is_within or instruction.address in starts
        if not is_within:
            kept.append(instruction)
        elif instruction.opcode == "RET" and not instruction.is_predicated:
            is_within = False
    return kept


def _line_of(instruction: Instruction) -> int:
    return instruction.source.line if instruction.source else 0


def _more(ours: _Code, theirs: _Code) -> list[Instruction]:
    """If there are more of ours: those on the lines that have more of them."""
    if len(ours) <= len(theirs):
        return []
    lines = Counter(map(_line_of, ours)) - Counter(map(_line_of, theirs))
    return [instruction for instruction in ours if _line_of(instruction) in lines]


class _Uses(NamedTuple):
    """Of one operation, such as division."""

    approximate: list[Instruction]
    exact: list[Instruction]  # as far as they have a mark


def _uses(code: _Code) -> dict[str, _Uses]:
    def uses(functions: str, exact: list[Instruction], others: _Code = ()) -> _Uses:
        """An exact operation starts from an estimate too."""
        estimates = [i for name in functions.split() for i in _among(code, _is("MUFU", name))]
        refined, approximate = Counter(map(_line_of, [*exact, *others])), []
        for estimate in estimates:
            refined[_line_of(estimate)] -= 1
            if refined[_line_of(estimate)] < 0:
                approximate.append(estimate)
        return _Uses(approximate[: max(len(estimates) - len(exact) - len(others), 0)], exact)

    divisions = _among(
        code, _calls("div_rn_noftz_f32", "div_rn_ftz_f32", "rcp_rn_f32", "rcp_rn_ftz")
    )
    of_integers = _among(code, _is("I2F", "RP"))
    # `expf` finds the integer part of its exponent with an FMA that rounds down.
    reductions = _among(code, _is("FFMA", "RM")) if _among(code, _is("MUFU", "EX2")) else []
    return {
        "division": uses("RCP", divisions, of_integers),
        "square root": uses("SQRT RSQ", _among(code, _calls("_sqrt_rn"))),
        "exponential": uses("EX2", reductions),
        "logarithm": uses("LG2", []),
        "sine": uses("SIN", []),
        "cosine": uses("COS", []),
        _TANH: uses("TANH", []),
    }


class Change(NamedTuple):
    text: str  # with a {} for its lines
    instructions: list[Instruction]

    def __str__(self) -> str:
        lines = sorted({i.source.line for i in self.instructions if i.source})
        listed = ", ".join(map(str, lines[:_MOST_LINES])) + (", ..." if lines[_MOST_LINES:] else "")
        where = f" at line{'s' if lines[1:] else ''} {listed}" if lines else ""
        return self.text.format(where)


def _either_way(
    old: list[Instruction], new: list[Instruction], gained: str, lost: str
) -> Iterator[Change]:
    if more := _more(new, old):
        yield Change(gained, more)
    elif fewer := _more(old, new):
        yield Change(lost, fewer)


def _became_approximate(old: _Uses, new: _Uses) -> list[Instruction]:
    """More copies of an approximation may only mean that its loop was unrolled."""
    lines = [set(map(_line_of, uses.approximate)) for uses in (old, new)]
    is_new = len(lines[1]) > len(lines[0]) or len(new.exact) < len(old.exact)
    return _more(new.approximate, old.approximate) if is_new else []


def _accuracy(old: _Code, new: _Code) -> Iterator[Change]:
    olds, news = _uses(old), _uses(new)
    # The accurate `tanhf` has a rough exponential and division of its own.
    swaps_routine = bool(olds[_TANH].approximate) != bool(news[_TANH].approximate)
    for (name, before), after in zip(olds.items(), news.values(), strict=True):
        if name in ("division", "exponential") and swaps_routine:
            continue
        if gained := _became_approximate(before, after):
            yield Change(f"the {name}{{}} became approximate", gained)
        elif lost := _became_approximate(after, before):
            yield Change(f"the {name}{{}} is no longer approximate", lost)
        elif not (before.exact and after.exact):
            texts = f"an exact {name}{{}} is new", f"the exact {name}{{}} is gone"
            yield from _either_way(before.exact, after.exact, *texts)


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


def _directions(code: _Code) -> dict[str, dict[frozenset[str], Instruction]]:
    """For each opcode that rounds, an instruction for each direction that it rounds in."""
    directions: dict[str, dict[frozenset[str], Instruction]] = {}
    for i in code:
        if _is_arithmetic(i) or i.opcode in _CONVERSIONS:
            directions.setdefault(i.opcode, {})[_ROUNDINGS.intersection(i.modifiers)] = i
    return directions


def _roundings(old: _Code, new: _Code) -> Iterator[Change]:
    before, after = _directions(old), _directions(new)
    turned = [
        instruction
        for opcode in sorted(before.keys() & after.keys())
        for side, other in ((after, before), (before, after))
        for direction, instruction in side[opcode].items()
        if direction and direction not in other[opcode]
    ]
    if turned:
        yield Change("the rounding{} changed its direction", turned)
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


def _constants(old: _Code, new: _Code) -> Iterator[Change]:
    def constants(code: _Code) -> dict[float, Instruction]:
        operands = ((text, i) for i in _among(code, _is_arithmetic) for text in i.operands)
        return {float(text): i for text, i in operands if _NUMBER.fullmatch(text)}

    before, after = constants(old), constants(new)
    lost, gained = before.keys() - after.keys(), after.keys() - before.keys()
    if len(lost) == len(gained) == 1:
        was, now = lost.pop(), gained.pop()
        yield Change(f"the constant{{}} was {was:.9g}, and is now {now:.9g}", [after[now]])


def _steps(old: _Code, new: _Code) -> Iterator[Change]:
    before, after = (Counter(i.opcode for i in _among(code, _is_arithmetic)) for code in (old, new))
    if before != after:
        was, now = (
            ", ".join(f"{count} {opcode}" for opcode, count in sorted(counts.items())) or "none"
            for counts in (before, after)
        )
        yield Change(f"the floating-point arithmetic was {was}, and is now {now}", [])
    elif before:
        yield Change("the arithmetic has the same steps, in another order or on other values", [])


def float_changes(
    old: _Code, new: _Code, parting: Sequence[SourceLine] = (), is_close: bool = True
) -> list[str]:
    """Those on the lines at which a counterexample parts come first.

    `is_close` says whether the results differ so little that roundings could be the cause.
    """
    old, new = _without_routines(old), _without_routines(new)
    changes = [*_accuracy(old, new), *_precision(old, new)]
    if not changes:  # otherwise a whole routine came or went, with its FMAs and roundings
        changes += [*_roundings(old, new), *_constants(old, new)]
    changes += _flushing(old, new)
    if is_close and not changes:
        changes += _steps(old, new)
    places = {(os.path.basename(file), line) for file, line in parting}

    def is_elsewhere(change: Change) -> bool:
        lines = (i.source for i in change.instructions if i.source)
        return places.isdisjoint((os.path.basename(file), line) for file, line in lines)

    return list(map(str, sorted(changes, key=is_elsewhere)))
