"""A function together with all that it calls, as if they had been compiled as one."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from sassprobe.isa.opcodes import SYSTEM_CALLS, OpcodeSet
from sassprobe.sass.function import WHOLE, Function
from sassprobe.sass.instruction import INSTRUCTION_BYTES, UNNAMED, Instruction, Mnemonic
from sassprobe.sass.names import qualified_name
from sassprobe.sass.operation import Operation

_LOCAL_CALL = Operation(None, Mnemonic("CALL", ()), ())


def reached_from(function: Function) -> tuple[list[Function], list[str]]:
    """It and the callees whose code is at hand, and why each of the others is not."""
    unit = function.unit
    reached, seen, unseen = [function], {function.symbol, *SYSTEM_CALLS}, []
    if not (function.callees or function.calls_pointers):
        return reached, []
    for caller in reached:
        if caller.calls_pointers and (unit.is_relocatable or not unit.pointees):
            unseen.append(f"{caller.name} calls through a pointer, perhaps into another file")
        for symbol in (*caller.callees, *(unit.pointees if caller.calls_pointers else ())):
            if symbol in seen:
                continue
            seen.add(symbol)
            if symbol in unit.functions:
                reached.append(unit.functions[symbol])
            elif symbol == UNNAMED:
                unseen.append("cuobjdump's listing does not name what it calls")
            else:
                unseen.append(f"it calls {qualified_name(symbol)}, whose code is in another file")
    return reached, unseen


class JoinedCode:
    """The callees follow the function, and its calls lead to them."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.functions = functions
        sizes = (function.code.size() * INSTRUCTION_BYTES for function in functions)
        self._starts = list(accumulate(sizes, initial=0))
        self._entries = {f.symbol: at for f, at in zip(functions, self._starts, strict=False)}

    def home(self, address: int) -> tuple[Function, int]:
        """The function that an address is in, and the address there."""
        number = bisect_right(self._starts, address) - 1
        return self.functions[number], address - self._starts[number]

    def _placed(self, number: int, instructions: Iterable[Instruction]) -> list[Instruction]:
        function, start = self.functions[number], self._starts[number]
        placed = []
        for instruction in instructions:
            targets = tuple(start + target for target in instruction.targets)
            callees = instruction.callees
            if instruction.opcode == "CALL" and not targets and "ABS" in instruction.modifiers:
                if instruction.is_indirect_call and function.calls_pointers:
                    callees = (*callees, *function.unit.pointees)
                targets = tuple(self._entries[name] for name in callees if name in self._entries)
            placed.append(
                instruction._replace(
                    address=start + instruction.address, targets=targets, callees=callees
                )
            )
        return placed

    def histogram(self, opcodes: OpcodeSet) -> Mapping[Mnemonic, int]:
        counts: Counter[Mnemonic] = Counter()
        for function in self.functions:
            counts.update(function.code.histogram(opcodes))
        return counts

    def select(self, opcodes: OpcodeSet, *, operands: bool = False) -> Sequence[Instruction]:
        parts = (function.code.select(opcodes, operands=operands) for function in self.functions)
        return [i for number, part in enumerate(parts) for i in self._placed(number, part)]

    def mnemonics(self) -> Mapping[int, Mnemonic]:
        return {
            start + address: mnemonic
            for function, start in zip(self.functions, self._starts, strict=False)
            for address, mnemonic in function.code.mnemonics().items()
        }

    def operations(self) -> Sequence[Operation]:
        operations = [op for function in self.functions for op in function.code.operations()]
        for call in self.select(OpcodeSet(["CALL"])):
            if call.targets and not call.is_predicated:  # the callee's own code says what it does
                operations[call.address // INSTRUCTION_BYTES] = _LOCAL_CALL
        return operations

    def controls(self, part: slice = WHOLE) -> Sequence[int] | None:
        controls: list[int] = []
        for function in self.functions:
            if (own := function.code.controls()) is None:
                return None
            controls += own[: function.code.size()]
        return controls[part]

    def most_writes(self, register: int) -> int:
        return sum(function.code.most_writes(register) for function in self.functions)

    def size(self) -> int:
        return self._starts[-1] // INSTRUCTION_BYTES

    size_bound = size

    def listing(self) -> Sequence[Instruction]:
        parts = (function.code.listing() for function in self.functions)
        return [i for number, part in enumerate(parts) for i in self._placed(number, part)]
