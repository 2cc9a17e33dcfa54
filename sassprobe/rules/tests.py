"""The tests in a pattern's square brackets."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.analysis.accesses import COSTS, has_cost, sides_of
from sassprobe.analysis.body import Body
from sassprobe.analysis.summaries import cost_of
from sassprobe.errors import InputError, did_you_mean
from sassprobe.rules.bounds import Bound
from sassprobe.sass.classify import kind_of
from sassprobe.sass.instruction import Instruction
from sassprobe.sass.kinds import Conversion, Space

if TYPE_CHECKING:
    from sassprobe.rules.pattern import Pattern

# In the order in which they are tried, the cheapest first.
_PLAIN = ("predicated", "jump", "scalar", "reused")
_ORDER = (*_PLAIN, "stall", "lead", "fed by", "feeds", "divergent", "sectors", "conflicts")
_RANGES = {"stall": (0, 15), "lead": (0, 1 << 60), "sectors": (1, 32), "conflicts": (1, 32)}
_WITH_PATTERN = ("fed by", "feeds")
_FORM = re.compile(r"(not\s+)?(fed\s+by|[a-z]+)\b\s*(.*)", re.I | re.S)
_HALF = re.compile(r"\.H0_H0|\.H1_H1|\.F32\b")


class Test(NamedTuple):
    name: str
    is_negated: bool = False
    bound: Bound | None = None
    pattern: Pattern | None = None

    def __str__(self) -> str:
        argument = self.pattern.canonical if self.pattern else self.bound or ""
        return f"{'not ' if self.is_negated else ''}{self.name} {argument}".rstrip()

    @property
    def cost(self) -> int:
        return _ORDER.index(self.name)

    @property
    def needs_whole_function(self) -> bool:
        return self.name not in (*_PLAIN, "stall")

    @property
    def reads_lanes(self) -> bool:
        return self.name in ("divergent", *COSTS) or bool(self.pattern and self.pattern.reads_lanes)

    def passes(self, instruction: Instruction, body: Body) -> bool:
        """Raises InputError where the code does not show."""
        return _TESTS[self.name](self, instruction, body) != self.is_negated


def parse_test(text: str, parse_pattern: Callable[[str], Pattern]) -> Test:
    match = _FORM.fullmatch(text)
    name = " ".join(match[2].lower().split()) if match else text
    if not match or name not in _ORDER:
        raise InputError(
            f"there is no test {name!r}{did_you_mean(name, _ORDER)} The tests are "
            f"{', '.join(sorted(_ORDER))}"
        )
    is_negated, argument = bool(match[1]), match[3]
    if name in _WITH_PATTERN:
        if not argument:
            raise InputError(f"a pattern is missing, as in `{name} HMMA`")
        return Test(name, is_negated, pattern=parse_pattern(argument))
    if name in _RANGES:
        if not (comparison := re.fullmatch(r"([=!<>]+)\s*(\S+)", argument)):
            raise InputError(f"a comparison is missing, as in `{name} > 1`")
        bound = Bound.parse(*comparison.groups())
        if bound.holds_for_all(*_RANGES[name]) == is_negated:
            raise InputError(f"no instruction has `{text}`, so it checks nothing")
        return Test(name, is_negated, bound=bound)
    if argument:
        raise InputError(f"`{name}` takes nothing after it; part tests with commas")
    return Test(name, is_negated)


def _is_jump(_test: Test, instruction: Instruction, _body: Body) -> bool:
    """ptxas writes a far jump as a CALL that never returns."""
    return bool(instruction.targets) and not instruction.callees


def _is_scalar(_test: Test, instruction: Instruction, _body: Body) -> bool:
    """Whether a packed instruction works on just one value."""
    operands = instruction.operands
    if isinstance(kind_of(instruction.mnemonic), Conversion) and instruction.opcode != "HADD2":
        return "UNPACK_B" not in instruction.modifiers and not {"RZ", "URZ"}.isdisjoint(
            operands[1:3]
        )
    sources = [operand for operand in operands[1:] if re.search(r"R\d|c\[", operand)]
    return bool(sources) and all(map(_HALF.search, sources))


def _is_reused(_test: Test, instruction: Instruction, body: Body) -> bool:
    control = body.control(instruction)
    if control is None:  # then it is a listing, which marks the operands
        return bool(instruction.reused)
    return bool(control.reuse)


def _stall(test: Test, instruction: Instruction, body: Body) -> bool:
    assert test.bound
    control = body.control(instruction)
    if control is None:
        raise InputError(
            "the input has no control bits; check the binary, or a listing with its hex"
        )
    return test.bound.holds(control.stall)


def _lead(test: Test, instruction: Instruction, body: Body) -> bool:
    """A result that nothing uses has no lead."""
    assert test.bound
    leads = [lead for site in body.sites(instruction) for lead in body.ssa.uses(site).values()]
    return bool(leads) and test.bound.holds(min(leads))


def _is_linked(test: Test, instruction: Instruction, body: Body) -> bool:
    assert test.pattern
    others = body.matching(test.pattern)
    sites = body.sites(instruction) if others else ()
    linked = (
        other for site in sites for other in body.ssa.through_moves(site, test.name == "feeds")
    )
    return any(site.address in others for site in linked)


def _is_divergent(_test: Test, instruction: Instruction, body: Body) -> bool:
    sites = body.sites(instruction)
    if any(map(body.divergence.is_divergent, sites)):
        return True
    if body.widest and any(map(body.widest.divergence.is_divergent, sites)):
        raise InputError(
            f"whether {instruction.mnemonic} at {instruction.address:#06x} is divergent depends "
            "on the block; give it with --block or `// sass: block`"
        )
    return False


def _access_cost(test: Test, instruction: Instruction, body: Body) -> bool:
    assert test.bound
    what = f"the {test.name} of {instruction.mnemonic} at {instruction.address:#06x}"
    if any(side.space is Space.GENERIC for side in sides_of(kind_of(instruction.mnemonic))):
        raise InputError(f"{what} cannot be worked out: it names no address space")
    if not has_cost(test.name, instruction.mnemonic):
        return False
    cost = cost_of(test.name, instruction, body)
    if cost is None:
        return False
    if cost.low is None or cost.high is None:
        raise InputError(f"{what} cannot be worked out: {cost.unknown}")
    answer = test.bound.holds_for_all(cost.low, cost.high)
    if answer is None:
        between = f"{cost.low:.3g} to {cost.high:.3g}"
        raise InputError(f"{what} are {between}, depending on an offset that only the run knows")
    return answer


_TESTS: dict[str, Callable[[Test, Instruction, Body], bool]] = {
    "predicated": lambda _test, instruction, _body: instruction.is_predicated,
    "jump": _is_jump,
    "scalar": _is_scalar,
    "reused": _is_reused,
    "stall": _stall,
    "lead": _lead,
    "fed by": _is_linked,
    "feeds": _is_linked,
    "divergent": _is_divergent,
    "sectors": _access_cost,
    "conflicts": _access_cost,
}
