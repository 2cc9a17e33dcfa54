"""What a baseline asks of every function in a library.

`select` can answer each question, and does where the code is listed. After a scan, the same
answers come in a tenth of the time without building every instruction.
"""

from __future__ import annotations

from collections.abc import Sequence

from sassprobe.binary.code import CubinCode
from sassprobe.isa.opcodes import BRANCHES, CALLS, OpcodeSet
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import INSTRUCTION_BYTES, Instruction, Mnemonic

_WARP_SYNCS = OpcodeSet(["NOP", "WARPSYNC"])


def places_of(code: Code, opcodes: OpcodeSet, within: range) -> list[tuple[int, Mnemonic]]:
    """The number and the mnemonic of each."""
    if isinstance(code, CubinCode) and (places := code.places(opcodes, within)) is not None:
        return places
    everywhere = ((i.address // INSTRUCTION_BYTES, i.mnemonic) for i in code.select(opcodes))
    return [(number, mnemonic) for number, mnemonic in everywhere if number in within]


def backward_branches(code: Code) -> list[range]:
    """For each, the numbers of the instructions from its target to itself."""
    branches = code.backward_branches() if isinstance(code, CubinCode) else None
    if branches is None:
        jumps = ((i.address, target) for i in code.select(BRANCHES) for target in i.targets)
        branches = [(at // INSTRUCTION_BYTES, to // INSTRUCTION_BYTES) for at, to in jumps]
    return [range(target, at + 1) for at, target in branches if target < at]


def warp_syncs(code: Code) -> list[int] | None:
    """The number of each `__syncwarp`. None for a listing, in which many look like padding."""
    if not isinstance(code, CubinCode):
        return None
    marked = {address // INSTRUCTION_BYTES for address in code.entry.links.warp_wide}
    places = places_of(code, _WARP_SYNCS, range(min(marked), max(marked) + 1)) if marked else []
    return [n for n, mnemonic in places if n in marked and "COLLECTIVE" not in mnemonic.modifiers]


def distinct_calls(code: Code) -> Sequence[Instruction]:
    """At least one for each callee."""
    calls = code.distinct_calls() if isinstance(code, CubinCode) else None
    return code.select(CALLS) if calls is None else calls
