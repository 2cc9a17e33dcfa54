"""sm_90 kernels around bare instruction words, which reach the forms that no PTX does.

A word under test finds its operands in R8, R10 and R12, each with the next register, and leaves
its result in R16 and R17. The uniform registers of those numbers serve likewise. All predicates
are both inputs and results.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from sassprobe.binary.cubin import Cubin
from sassprobe.conformance.forms import BLOCK, KERNEL, RESULT_WORDS, Word
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.isa.control import FIRST_BIT
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

ARCH = Arch(90)
SOURCES, RESULT = (8, 10, 12), 16
UNWRITTEN = 0x5A5AA5A5  # what a result's registers hold beforehand
SWEPT_BY_THREAD = 4096

_RZ, _ALL_PREDICATES = 255, 0x7F
_PARAMETERS = 0x210
_UNIFORM = 1 << 91
_UNROLLED = 16
_ODD = 0x9E3779B1
_VARIABLE_LATENCY = {"BREV", "F2F", "F2I", "FCHK", "FLO", "FRND", "I2F", "MATCH", "MOVM", "MUFU"}
_VARIABLE_LATENCY |= {"POPC", "REDUX", "SHFL"}


def scheduled(bits: int, signals: bool = False, holds_operands: bool = False) -> int:
    """With the longest stall, and a wait for both of the scoreboards that are used here."""
    written, read = 0 if signals else 7, 1 if holds_operands else 7
    return bits | (15 | written << 5 | read << 8 | 0b11 << 11) << FIRST_BIT


def _word(opcode: int, d: int = 0, a: int = 0, b: int = 0, high: int = 0) -> int:
    return 0x7000 | opcode | d << 16 | a << 24 | b << 32 | high << 64


def _plain(opcode: int, d: int = 0, a: int = 0, b: int = 0, high: int = 0) -> int:
    return scheduled(_word(opcode, d, a, b, high))


def _move(register: int, value: int) -> int:
    return _plain(0x802, register, b=value, high=0xF00)


def _add(register: int, source: int, value: int) -> int:
    return _plain(0x810, register, source, value, 0x07FFE0FF)


def _from_uniform(register: int, source: int) -> int:
    return _plain(0xC02, register, b=source, high=0xF00) | _UNIFORM


def _multiply_add(register: int, source: int, factor: int, addend: int, wide: bool = False) -> int:
    return _plain(0x825 if wide else 0x824, register, source, factor, 0x078E0000 | addend)


def _parameter(register: int, offset: int) -> int:
    return scheduled(_word(0xB82, register, _RZ, _PARAMETERS + offset << 6, 0xA00), signals=True)


def _load(register: int, address: int, offset: int) -> int:
    return scheduled(_word(0x981, register, address, 4 | offset << 8, 0x0C1E1D00), signals=True)


def _store(address: int, offset: int, register: int, size: int) -> int:
    high = 0x0C101D04 if size == 16 else 0x0C101B04
    return scheduled(_word(0x986, 0, address, register | offset << 8, high), holds_operands=True)


_NOP = _plain(0x918)
_EXIT = _plain(0x94D, high=0x03800000)
_THREAD_IN_R0 = (
    _plain(0xAB9, 4, b=0x208 << 6, high=0xA00),  # ULDC.64 UR4: the descriptor of global memory
    scheduled(_word(0x919, 0, high=0x2100), signals=True),  # S2R R0, SR_TID.X
    scheduled(_word(0x919, 2, high=0x2500), signals=True),  # S2R R2, SR_CTAID.X
    _multiply_add(0, 2, BLOCK, 0),
)


def _tested(word: Word) -> int:
    return scheduled(word.bits, signals=word.opcode in _VARIABLE_LATENCY)


def _slot(word: Word, offset: int) -> list[int]:
    pair = (RESULT, RESULT + 1)
    before = [_plain(0x804, 0, 14, _ALL_PREDICATES)]  # R2P PR, R14
    after = [_plain(0x803, RESULT + 2, _RZ, _ALL_PREDICATES)]  # P2R R18
    if f"UR{RESULT}" in word.text:
        before += [_plain(0x882, register, b=UNWRITTEN) for register in pair]  # UMOV
        after += [_from_uniform(register, register) for register in pair]
    else:
        before += [_move(register, UNWRITTEN) for register in pair]
    if "UP" in word.text.removeprefix(word.mnemonic):
        before += [_plain(0x884, 0, 15, _ALL_PREDICATES) | _UNIFORM, _NOP]  # UR2UP UPR, UR15
        after += [_plain(0x883, 6, 63, _ALL_PREDICATES) | _UNIFORM]  # UP2UR UR6
        after += [_from_uniform(RESULT + 3, 6)]
    else:
        after += [_move(RESULT + 3, 0)]
    return [*before, _tested(word), _NOP, *after, _store(4, offset, RESULT, 16)]


def sample_code(words: Sequence[Word]) -> list[int]:
    """`kernel(rows, results)`: a thread reads its row, and writes RESULT_WORDS for each word."""
    size = 4 * RESULT_WORDS
    code = [*_THREAD_IN_R0, _parameter(2, 0), _parameter(4, 8)]
    code += [_multiply_add(2, 0, 32, 2, wide=True), _load(8, 2, 0), _load(12, 2, 16)]
    code += [_multiply_add(4, 0, size * len(words), 4, wide=True)]
    if any(word.reads_uniform for word in words):
        code += [_plain(0x2CA, register, register, high=0xE0000) for register in range(8, 16)]
    for index, word in enumerate(words):
        code += _slot(word, size * index)
    return [*code, _EXIT]


def sweep_code(word: Word) -> list[int]:
    """`kernel(first, sums)`: a thread gives a weighted sum of SWEPT_BY_THREAD results."""
    operand, counter, total = 2, 3, 6
    code = [*_THREAD_IN_R0, _parameter(operand, 0), _parameter(4, 8)]
    code += [_multiply_add(4, 0, 8, 4, wide=True), _multiply_add(operand, 0, SWEPT_BY_THREAD, 2)]
    code += [_move(register, 0) for register in (counter, total, total + 1)]
    (source,) = word.source_registers
    results = (RESULT, RESULT + 1) if "64" in word.mnemonic.removesuffix("64H") else (RESULT,)
    loop, weight = [], 1
    for offset in range(_UNROLLED):
        loop += [_add(source, operand, offset), _tested(word)]
        for register in results:
            weight = weight * _ODD % (1 << 32)
            loop += [_multiply_add(total, register, weight, total, wide=True)]
    loop += [_multiply_add(total, total, _ODD, _RZ)]  # so that the order of the rounds counts
    loop += [_add(operand, operand, _UNROLLED), _add(counter, counter, _UNROLLED)]
    loop += [_plain(0x80C, 0, counter, SWEPT_BY_THREAD, 0x03F05270)]  # ISETP.NE P0
    distance = -4 * (len(loop) + 1) % (1 << 56)  # in units of 4 bytes, split over two fields
    loop += [scheduled(0x947 | (distance & 0xFF) << 16 | distance >> 8 << 34 | 7 << 87)]  # @P0 BRA
    return [*code, *loop, _store(4, 0, total, 8), _EXIT]


def _container(length: int) -> str:
    """PTX whose kernel has the parameters, the registers and the room for the code above."""
    vectors = [", ".join(f"r{4 * row + column}" for column in range(4)) for row in range(6)]
    lines = [".version 8.0", f".target {ARCH}", ".address_size 64"]
    lines += [f".entry {KERNEL}(.param .b64 a, .param .b64 b) {{", ".reg .b32 r<24>;"]
    lines += [".reg .b64 p, q;", "ld.param.b64 p, [a];", "ld.param.b64 q, [b];"]
    lines += [f"ld.volatile.global.v4.b32 {{{vector}}}, [p];" for vector in vectors]
    lines += ["pmevent 0;"] * length
    lines += [f"st.volatile.global.v4.b32 [q], {{{vector}}};" for vector in vectors]
    return "\n".join([*lines, "ret;", "}"])


def assemble(toolkit: Toolkit, code: Sequence[int]) -> bytes:
    """A cubin whose kernel has this code."""
    length = -(-len(code) // 128) * 128  # few sizes, so that the cache has them
    cubin = compile_source(toolkit, Path("/words.ptx"), ARCH, text=_container(length)).cubin
    (function,) = Cubin(cubin).functions()
    room = function.size // INSTRUCTION_BYTES
    if room < len(code):
        raise ToolError(f"{toolkit.compiler} left no room for the instructions under test")
    padded = [*code, *[_EXIT] * (room - len(code))]
    data = b"".join(word.to_bytes(INSTRUCTION_BYTES, "little") for word in padded)
    return cubin[: function.offset] + data + cubin[function.offset + function.size :]
