"""What each check's cure would do to the instructions of its findings.

Where the cured code is not plain, the edit removes too much. A price may then be too high, but a
finding that matters is never taken for a hint.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sassprobe.analysis.cycles.edits import Edit, Edits
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.isa.control import carry_waits, plain_control, without_write_counter
from sassprobe.lint.checks import slow_convert
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.sass.instruction import INSTRUCTION_BYTES, mnemonic_of
from sassprobe.sass.kinds import (
    Arithmetic,
    Branch,
    Comparison,
    Conversion,
    InstructionKind,
    Mma,
    Move,
    Operator,
    Space,
)
from sassprobe.sass.operation import Operation

_WIDEST_ACCESS = 16  # bytes
_SHUFFLES_IN_A_TREE = 5
# How many instructions each of these takes, beside those that its finding names.
_RECIPROCAL, _QUOTIENT, _SOFTWARE_ROUNDING = 10, 10, 40


class _Change(NamedTuple):
    """By the numbers of instructions."""

    removed: Iterable[int] = ()
    ideal: Iterable[int] = ()
    packed: Iterable[tuple[int, str]] = ()  # each with the mnemonic that it becomes
    unawaited: Iterable[int] = ()


def _numbers(sites: Iterable[Site]) -> list[int]:
    return [site.number for site in sites]


def _nearest(
    code: Inspection,
    start: Site,
    neighbours: Callable[[Site], Iterable[Site]],
    test: Callable[[InstructionKind], bool],
    most: int,
) -> list[Site]:
    """Those that pass, along the data flow and within one loop."""
    found, pending = {start: None}, deque([start])
    while pending and len(found) <= most:
        for site in neighbours(pending.popleft()):
            is_near = code.loop_of(site) is code.loop_of(start)
            if site not in found and is_near and test(code[site].kind):
                found[site] = None
                pending.append(site)
    return list(found)[1 : most + 1]


def _is_integer_work(kind: InstructionKind) -> bool:
    return isinstance(kind, Arithmetic | Comparison) and kind.type.is_integer


def _is_reciprocal_work(kind: InstructionKind) -> bool:
    is_special = isinstance(kind, Arithmetic) and kind.operator is Operator.SPECIAL
    return is_special or _is_integer_work(kind) or isinstance(kind, Conversion)


def _with_callee(code: Inspection, call: Site) -> Iterator[int]:
    graph, nodes = code.body.graph, [call.node]
    yield call.number
    for node in nodes:
        for successor in graph.successors[node]:
            if graph.is_in_helper(successor) and successor not in nodes:
                nodes.append(successor)
                yield from graph.spans[successor]


def _without_waste(code: Inspection, sites: Sequence[Site]) -> _Change:
    return _Change(ideal=_numbers(sites))


def _without_copies(code: Inspection, sites: Sequence[Site]) -> _Change:
    return _Change(removed=_numbers(sites))


def _overlapped(code: Inspection, sites: Sequence[Site]) -> _Change:
    return _Change(unawaited=_numbers(sites))


def _widened(code: Inspection, sites: Sequence[Site]) -> _Change:
    joined = max(1, _WIDEST_ACCESS // code.body.accesses.at(sites[0])[-1].size)
    numbers = sorted(_numbers(sites))
    return _Change(removed=set(numbers) - set(numbers[::joined]), ideal=numbers[::joined])


def _packed(code: Inspection, sites: Sequence[Site]) -> _Change:
    """Every second conversion does the work of two."""
    numbers, absorbed = sorted(_numbers(sites)), slow_convert.absorbed_by_f2ip(code, sites)
    kind = code[sites[0]].kind
    to_integer = isinstance(kind, Conversion) and kind.result.is_integer
    mnemonic = "F2IP.S8.F32.NTZ" if to_integer else "F2FP.F16.F32.PACK_AB"
    removed = [*numbers[::2], *(_numbers(absorbed) if to_integer else ())]
    return _Change(removed, packed=[(number, mnemonic) for number in numbers[1::2]])


def _in_fp32(code: Inspection, sites: Sequence[Site]) -> _Change:
    """With the conversions and the halves of constants that feed them."""
    behind = (producer for site in sites for producer in code.body.ssa.producers(site))
    feeding = (site for site in behind if isinstance(code[site].kind, Conversion | Move))
    return _Change(removed=_numbers((*sites, *feeding)))


def _in_registers(code: Inspection, sites: Sequence[Site]) -> _Change:
    """An array also loses the accesses that have a constant index."""
    return _Change(removed=[access.site.number for access in code.accesses(Space.LOCAL)])


def _multiplied(code: Inspection, sites: Sequence[Site]) -> _Change:
    """A division keeps only the high product that its finding names."""
    removed: list[int] = []
    for site in sites:
        if isinstance(code[site].kind, Branch):
            removed += _with_callee(code, site)
        else:
            before = _nearest(code, site, code.producers, _is_reciprocal_work, _RECIPROCAL)
            after = _nearest(code, site, code.users, _is_integer_work, _QUOTIENT)
            removed += _numbers((*before, *after))
    return _Change(removed)


def _native(code: Inspection, sites: Sequence[Site]) -> _Change:
    removed: list[int] = []
    for place, site in enumerate(sites):
        kind = code[site].kind
        if isinstance(kind, Branch):
            removed += _with_callee(code, site)
        elif isinstance(kind, Mma):  # half as many would do, without their conversions
            behind = code.body.ssa.producers(site)
            removed += (s.number for s in behind if isinstance(code[s].kind, Conversion))
            removed += [site.number] if place % 2 else []
        else:
            after = _nearest(code, site, code.users, _is_integer_work, _SOFTWARE_ROUNDING)
            removed += _numbers((site, *after))
    return _Change(removed)


def _reduced(code: Inspection, sites: Sequence[Site]) -> _Change:
    """One shuffle of each tree stands for its REDUX."""
    shuffles = [site for place, site in enumerate(sites) if place % _SHUFFLES_IN_A_TREE]
    joins = (user for site in sites for user in code.users(site))
    return _Change(removed=_numbers((*shuffles, *joins)))


_CURES: dict[str, Callable[[Inspection, Sequence[Site]], _Change]] = {
    "bank-conflict": _without_waste,
    "uncoalesced": _without_waste,
    "constant-divergent": _without_waste,
    "contended-atomic": _without_waste,
    "operand-copies": _without_copies,
    "serial-loads": _overlapped,
    "narrow-access": _widened,
    "slow-convert": _packed,
    "stray-fp64": _in_fp32,
    "local-memory": _in_registers,
    "division": _multiplied,
    "emulated": _native,
    "warp-reduce": _reduced,
}


def can_be_priced(check: str, finding: Finding) -> bool:
    return check in _CURES and bool(finding.addresses)


def edits_for(code: Inspection, cured: Iterable[tuple[str, Sequence[int]]]) -> Edits:
    """With all these cured. Each is a check's name, and the addresses of some of its findings."""
    controls, operations = code.body.controls, code.body.operations
    if controls is None:
        raise InputError("the listing has no control bits")
    edits: dict[int, Edit] = {}  # by number
    gone: set[int] = set()
    for check, addresses in cured:
        sites = [site for address in addresses for site in code.body.sites_at(address)[:1]]
        change = _CURES[check](code, sites) if sites else _Change()
        gone.update(change.removed)
        for number in change.ideal:
            edits[number] = Edit(operations[number], controls[number], is_ideal=True)
        for number in change.unawaited:
            edit = edits.get(number, Edit(operations[number], controls[number]))
            edits[number] = edit._replace(control=without_write_counter(edit.control))
        for number, mnemonic in change.packed:
            control = carry_waits(plain_control(stall=2), controls[number])
            edits[number] = Edit(_packing(operations[number], mnemonic), control)
    waits = 0
    for number in range(min(gone, default=0), len(operations) if gone else 0):
        edit = edits.get(number, Edit(operations[number], controls[number]))
        if number in gone:  # the next instruction waits for what it did
            waits = carry_waits(waits, edit.control)
            edits[number] = Edit(None, 0)
        elif waits:
            edits[number], waits = edit._replace(control=carry_waits(edit.control, waits)), 0
    return {number * INSTRUCTION_BYTES: edit for number, edit in edits.items()}


def _packing(conversion: Operation, mnemonic: str) -> Operation:
    result, source = (operand.text for operand in conversion.operands[:2])
    others = ("RZ", "RZ") if mnemonic.startswith("F2IP") else ("RZ",)
    return Operation(None, mnemonic_of(mnemonic, False), (result, source, *others))
