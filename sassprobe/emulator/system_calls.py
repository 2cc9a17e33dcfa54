"""printf, assert, malloc and free, which the driver supplies to a kernel."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from sassprobe.emulator.faults import fault_at
from sassprobe.emulator.launch import Launch
from sassprobe.emulator.module import SYSTEM_PCS
from sassprobe.emulator.native.language import U32, view
from sassprobe.emulator.runtime.divergence import code_address
from sassprobe.emulator.state import LANES, LOCAL_WINDOW, SHARED_WINDOW, Warp, register_offset
from sassprobe.sass.instruction import INSTRUCTION_BYTES

_FIRST_ARGUMENT, _RETURN_ADDRESS = 4, 20  # registers
_LONGEST_TEXT, _MOST_LINES, _HEAP_BYTES = 4096, 10_000, 8 << 20
_HEAP = "a block from malloc"
_CONVERSION = re.compile(
    r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh|h|ll|l|z|j|t|)([diouxXcspeEfFgGaA%])"
)


def perform(launch: Launch, warp: Warp) -> None:
    """The call at which the warp stands, for each active lane. Then the warp can return."""
    name = next(name for name, pc in SYSTEM_PCS.items() if pc == warp.pc)
    for lane in range(LANES):
        if warp.active >> lane & 1:
            getattr(_Caller(launch, warp, lane), name.strip("_"))()
    warp.pc += 1


class _Caller:
    def __init__(self, launch: Launch, warp: Warp, lane: int) -> None:
        self._launch, self._warp, self._lane = launch, warp, lane
        self._memory = launch.module.memory
        rows = view(warp.address + register_offset(0), (_RETURN_ADDRESS + 2) * LANES, U32)
        self._registers = rows[lane::LANES]

    def _pair(self, register: int) -> int:
        return int(self._registers[register]) | int(self._registers[register + 1]) << 32

    def _give(self, result: int) -> None:
        self._registers[_FIRST_ARGUMENT : _FIRST_ARGUMENT + 2] = result & 0xFFFFFFFF, result >> 32

    def _bytes(self, address: int) -> bytes:
        """Some from a generic address on, and none if it is stray."""
        native, (window, offset) = self._launch.native, divmod(address, 1 << 32)
        if window == LOCAL_WINDOW:
            memory = view(self._warp.local + self._lane * native.local_bytes, native.local_bytes)[
                offset:
            ]
        elif window == SHARED_WINDOW:
            memory = view(self._warp.block.shared, native.shared_bytes)[offset & 0xFFFFFF :]
        else:
            memory = self._memory.bytes_from(address)
        return memory[:_LONGEST_TEXT].tobytes()

    def _text(self, address: int) -> str:
        return self._bytes(address).partition(b"\0")[0].decode("utf-8", "replace")

    def _fail(self, kind: str, what: str) -> Exception:
        call = (self._pair(_RETURN_ADDRESS) - code_address(0)) // INSTRUCTION_BYTES - 1
        return fault_at(self._launch, self._warp, self._lane, call, kind, what)

    def vprintf(self) -> None:
        arguments = self._bytes(self._pair(_FIRST_ARGUMENT + 2))
        pieces = list(self._formatted(self._text(self._pair(_FIRST_ARGUMENT)), arguments))
        if len(self._launch.output) < _MOST_LINES:
            self._launch.output.append("".join(pieces))
        self._give(len(pieces) // 2)

    def _formatted(self, text: str, arguments: bytes) -> Iterator[str]:
        """The text between conversions, and each conversion, in turn."""
        end = offset = 0
        for match in _CONVERSION.finditer(text):
            flags, length, letter = match.groups()
            yield text[end : match.start()]
            end = match.end()
            if letter == "%":
                yield "%"
                continue
            is_long = length not in ("", "h", "hh") or letter in "sp"
            layout = "d" if letter in "eEfFgGaA" else "q" if is_long else "i"
            layout = layout.upper() if letter in "ouxXsp" else layout
            size = struct.calcsize(layout)
            offset += -offset % size
            (value,) = struct.unpack(layout, arguments[offset : offset + size].ljust(size, b"\0"))
            offset += size
            if letter in "spaA":
                value = (
                    self._text(value)
                    if letter == "s"
                    else hex(value)
                    if letter == "p"
                    else value.hex()
                )
                letter = "s"
            yield f"%{flags}{letter}" % (value & 0xFF if letter == "c" else value)
        yield text[end:]

    def assertfail(self) -> None:
        raise self._fail(
            "trap", f"the assertion `{self._text(self._pair(_FIRST_ARGUMENT))}` failed"
        )

    def malloc(self) -> None:
        """As on the GPU, the heap has 8 MiB, and a request past that gives a null pointer."""
        size = self._pair(_FIRST_ARGUMENT)
        if size + sum(len(a.contents) for a in self._memory if a.name == _HEAP) > _HEAP_BYTES:
            self._give(0)
            return
        allocation = self._memory.allocate(size, _HEAP)
        self._memory.set_written(allocation, False)
        self._give(allocation.address)

    def free(self) -> None:
        address = self._pair(_FIRST_ARGUMENT)
        allocation = self._memory.nearest(address)
        if allocation and allocation.name == _HEAP and allocation.address == address:
            self._memory.free(allocation)
        elif address:
            raise self._fail("out-of-bounds", f"it frees {address:#x}, which malloc did not give")
