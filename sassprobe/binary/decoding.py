"""What nvdisasm says that some instruction words are."""

from __future__ import annotations

import math
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, compress

from sassprobe.errors import SassprobeError
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import BRANCHES, OpcodeSet
from sassprobe.sass.instruction import (
    INSTRUCTION_BYTES,
    Mnemonic,
    immediate_of,
    mnemonic_of,
    parse_text,
)
from sassprobe.sass.operation import Operation
from sassprobe.toolkit.disassemble import RAW_BASE, decode_words
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel

REFUSED = 0  # the mnemonic number of a word that nvdisasm does not accept
_MOST_OPERATIONS = 200_000  # kept parsed
_SMALLEST_RUN, _LARGEST_RUN = 40_000, 200_000  # nvdisasm's start-up is worth 40,000 words
_MOST_AT_ONCE = 8  # runs, which bounds memory
_NAME = re.compile(r"(?:@\S+ +|)([A-Z][\w.]*|).*\n", re.A)
_NAN = re.compile("NAN(?<=[QS]NAN)")
_TWO_ZEROS = re.compile("RZ, RZ")
_ZERO_PRODUCT = re.compile(r"(?:@\S+ +)?([A-Z][\w.]*) +[^,]*, -?RZ, RZ(?:,| *$)", re.A)


class _Operations(dict[int, Operation]):
    """Each word's operation, parsed when it is first asked for."""

    def __init__(self, text_of: Callable[[int], str], immediates: Mapping[int, int]) -> None:
        self._text_of, self._immediates = text_of, immediates

    def __missing__(self, row: int) -> Operation:
        if len(self) > _MOST_OPERATIONS:
            self.clear()
        parts = parse_text.__wrapped__(self._text_of(row))
        operation = self[row] = Operation(*parts, self._immediates.get(row))
        return operation


class Decoded:
    """The text of each word, and its mnemonic as a number."""

    def __init__(self, runs: Sequence[str], words: bytes) -> None:
        """Each run has a line for each word."""
        # One long text takes a quarter of the memory of many, and worker processes can share it.
        self._text = "".join(f"{run}\n" for run in runs)
        self._starts, self._run_starts = array("I", [0]), [0]
        self.numbers, self.has_refusals = array("I"), False
        numbered = {mnemonic_of("", False): REFUSED}
        for run in runs:
            lengths = map(len, f"{run}\n".splitlines(keepends=True))
            self._starts.extend(accumulate(lengths, initial=self._starts.pop()))
            names = _NAME.findall(f"{run}\n")
            number_of = {
                name: numbered.setdefault(mnemonic_of(name, False), len(numbered))
                for name in dict.fromkeys(names)
            }
            self.numbers.extend(map(number_of.__getitem__, names))
            self._run_starts.append(len(self.numbers))
            self.has_refusals |= REFUSED in number_of.values()
        text, starts = self._text, self._starts
        self.text_of: Callable[[int], str] = lambda row: text[starts[row] : starts[row + 1] - 1]
        for zeros in _TWO_ZEROS.finditer(text):  # few lines have them, so the others are spared
            row = bisect_right(starts, zeros.start()) - 1
            if product := _ZERO_PRODUCT.match(self.text_of(row)):
                mnemonic = mnemonic_of(product[1], True)
                self.numbers[row] = numbered.setdefault(mnemonic, len(numbered))
        self.immediates: dict[int, int] = {}  # of the rows whose text has a NaN
        for nan in _NAN.finditer(text):
            row = bisect_right(starts, nan.start()) - 1
            self.immediates[row] = immediate_of(words, row * INSTRUCTION_BYTES)
        self.operations: Mapping[int, Operation] = _Operations(self.text_of, self.immediates)
        self.mnemonics: list[Mnemonic] = list(numbered)
        self._numbers_of: dict[str, list[int]] = {}  # by opcode
        for mnemonic, number in numbered.items():
            self._numbers_of.setdefault(mnemonic.opcode, []).append(number)
        self._masks: dict[OpcodeSet, bytes] = {}

    def address_of(self, row: int) -> int:
        """Where the word lay when it was decoded, which its branch target is relative to."""
        run_start = self._run_starts[bisect_right(self._run_starts, row) - 1]
        return RAW_BASE + (row - run_start) * INSTRUCTION_BYTES

    def jump_of(self, row: int) -> tuple[str, int]:
        """The text before a jump's target, and by how many instructions it leaps.

        Without a target, that is all of the text, and zero.
        """
        text = self.text_of(row).rstrip()
        before, _, last = text.rpartition(" ")
        if not last.startswith("0x"):
            return text, 0
        return before, (int(last, 16) - self.address_of(row)) // INSTRUCTION_BYTES

    @cached_property
    def branches_back(self) -> bytes:
        """For each row, whether it is a BRA to an earlier instruction."""
        flags, is_branch = bytearray(len(self.numbers)), self.mask(BRANCHES)
        for row in compress(range(len(flags)), map(is_branch.__getitem__, self.numbers)):
            flags[row] = self.jump_of(row)[1] < 0
        return bytes(flags)

    def mask(self, opcodes: OpcodeSet) -> bytes:
        """For each mnemonic number, whether it is one of these opcodes."""
        if opcodes not in self._masks:
            flags = bytearray(len(self.mnemonics))
            for opcode in opcodes.among(self._numbers_of.keys()):
                for number in self._numbers_of[opcode]:
                    flags[number] = True
            self._masks[opcodes] = bytes(flags)
        return self._masks[opcodes]


def decode(toolkit: Toolkit, words: Mapping[Arch, bytes]) -> dict[Arch, Decoded | SassprobeError]:
    """Decode the words of several archs, in as few runs as keep every core busy."""
    jobs = min(toolkit.jobs, _MOST_AT_ONCE)
    share = sum(map(len, words.values())) / INSTRUCTION_BYTES / jobs
    rounds = max(1, math.ceil(share / _LARGEST_RUN))  # whole ones, or a core would idle in the last
    per_run = max(share / rounds, _SMALLEST_RUN)
    runs = [(arch, piece) for arch in words for piece in _pieces(words[arch], per_run)]

    def decode_run(run: tuple[Arch, bytes]) -> str | SassprobeError:
        try:
            return "\n".join(decode_words(toolkit, run[1], run[0]))
        except SassprobeError as error:
            return error

    toolkit.disassemblers  # noqa: B018 (found once, before the threads would each look)
    answers = list(in_parallel(decode_run, runs, jobs))
    decoded: dict[Arch, Decoded | SassprobeError] = {}
    for arch in words:
        of_arch = [answer for (of, _), answer in zip(runs, answers, strict=True) if of == arch]
        errors = [answer for answer in of_arch if isinstance(answer, SassprobeError)]
        texts = [answer for answer in of_arch if isinstance(answer, str)]
        decoded[arch] = errors[0] if errors else Decoded(texts, words[arch])
    return decoded


def _pieces(words: bytes, per_run: float) -> Iterator[bytes]:
    count = len(words) // INSTRUCTION_BYTES
    step = -(-count // max(1, round(count / per_run))) * INSTRUCTION_BYTES
    return (words[at : at + step] for at in range(0, len(words), step or 1))
