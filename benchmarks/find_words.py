"""Find an sm_90 instruction word for each form of arithmetic, for `sassprobe conform` to test.

    python benchmarks/find_words.py [LIBRARY...]

Some come from real code, that of the PTX snippets and of the libraries, with the registers
changed. Others come from a search: it sweeps the opcode field, and changes bits until nvdisasm
prints no new mnemonic. Both kinds then have their operands varied. It adds to the
record each new form that sassprobe defines. Afterwards, run `record_hopper.py`.
"""

from __future__ import annotations

import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from sassprobe.binary.containers import images_in
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.region import Region
from sassprobe.binary.words import samples, words_at
from sassprobe.conformance import record, snippets, suite
from sassprobe.conformance.assembler import ARCH, RESULT, SOURCES, scheduled
from sassprobe.conformance.forms import Word
from sassprobe.isa.control import FIRST_BIT
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.operation import Operation
from sassprobe.semantics import Undefined, lift
from sassprobe.toolkit.disassemble import decode_words
from sassprobe.toolkit.discover import Toolkit

_SEARCHED = """
BMSK BREV DADD DFMA DMUL DSETP F2F F2I F2IP FADD FCHK FFMA FMNMX FMUL FRND FSEL FSET FSETP FSWZADD
HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD3 IDP IMNMX ISETP LOP3 MUFU P2R
PLOP3 POPC PRMT R2P REDUX SEL SGXT SHF SHFL UBMSK UBREV UISETP ULOP3 UMOV UP2UR UPLOP3 UPOPC UPRMT
UR2UP USEL USGXT USHF VHMNMX VIADD VIADDMNMX VIMNMX3 VOTE VOTEU
"""
# These have fields that nvdisasm hides, or does not check, so only real words are a safe start.
_ONLY_REAL = "F2FP FLO IMAD LEA MATCH MOV UFLO UIADD3 UIMAD ULEA VABSDIFF VABSDIFF4 VIMNMX"
_UNTESTABLE = re.compile(
    r"""
    INVALID | \? | \[
    | ^\S+\ (U?R\d+,\ )?(U?P\d),\ \2,            # two writes to one predicate
    # nvdisasm prints these, and the GPU traps.
    | BF16_V2\S*\.(FTZ|FMZ|SAT)
    | ^HFMA2.*\.F32 | ^HADD2\S*\.F32(?!\ R16,\ -RZ,\ \S+_H\d$)
    | ^(F2IP|I2IP|VI)\S*\.U\d\S*RELU
    | ^U?(IADD3|LEA)\S*\ .*[-~]U?R8,\ [-~]U?R
    """,
    re.VERBOSE,
)
_A, _B, _C = SOURCES
_FIELDS = {16: RESULT, 24: _A, 32: _B, 64: _C}  # by lowest bit
_UNGUARDED = 0x7000
_REGISTERS = _UNGUARDED | sum(register << bit for bit, register in _FIELDS.items())
_UNIFORM = 1 << 91
_OPERAND_BITS = (*range(58, 64), *range(72, 91))
_CHANGES = [1 << bit for bit in range(58, 91)] + [3 << bit for bit in range(72, 90)]
_JUMPS = 6000
_VARIANTS = 24  # for each opcode, and one more for every eight mnemonics


def _is_testable(word: Word, opcodes: str) -> bool:
    if word.opcode not in opcodes.split() or _UNTESTABLE.search(word.text):
        return False
    # Where it shows one of IADD3's two carries, nvdisasm does not say which.
    if "IADD3" in word.opcode and word.bits >> 81 & 7 == 7 != word.bits >> 84 & 7:
        return False
    return set(map(int, re.findall(r"\bU?R(\d+)\b", word.text))) <= set(_FIELDS.values())


def _is_defined(word: Word) -> bool:
    try:
        lift(Operation(*parse_text(word.text), word.bits >> 32 & 0xFFFFFFFF), ARCH)
    except Undefined:
        return False
    return True


def _without_registers(text: str) -> str:
    return re.sub(r"\b(U?R)\d+\b", r"\1", text)


def _form(text: str) -> str:
    without_numbers = re.sub(r"-?0x\w+|(?<![\w.])[-+]?(\d[\d.e+-]*|INF|[QS]NAN)", "N", text)
    return re.sub(r"\b(U?P)\d", r"\1", _without_registers(without_numbers))


class Search:
    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self.random = random.Random(0)

    def decode(self, candidates: Iterable[int]) -> dict[int, str]:
        words = list(dict.fromkeys(candidates))
        data = b"".join(scheduled(bits).to_bytes(16, "little") for bits in words)
        texts = decode_words(self.toolkit, data, ARCH) if words else []
        return {bits: " ".join(text.split()) for bits, text in zip(words, texts, strict=True)}

    def words(self, candidates: Iterable[int]) -> list[Word]:
        return [Word(text, bits) for bits, text in self.decode(candidates).items()]

    def real(self, code: Iterable[int]) -> list[Word]:
        """A word for each form in some code."""
        decoded = self.decode(bits % (1 << FIRST_BIT) & ~0xF000 | _UNGUARDED for bits in code)
        words = list({_form(text): Word(text, bits) for bits, text in decoded.items()}.values())
        for bit, register in _FIELDS.items():
            changed = [word.bits & ~(0xFF << bit) | register << bit for word in words]
            texts = self.decode(changed)
            for place, (word, bits) in enumerate(zip(words, changed, strict=True)):
                text = texts[bits]
                if text != word.text and _without_registers(text) == _without_registers(word.text):
                    words[place] = Word(text, bits)
        return [word for word in words if _is_testable(word, f"{_SEARCHED} {_ONLY_REAL}")]

    def searched(self) -> list[Word]:
        """A word for each mnemonic, with registers as its operands where it can have them."""
        opcodes = sorted(range(1 << 12), key=lambda low: low >> 9)
        # A conversion is illegal unless the fields of its two formats suit each other.
        formats = ((0, 0), (1, 0), (1, 1), (2, 2), (3, 3), (2, 1), (2, 3), (3, 2))
        highs = [source << 84 | result << 75 for source, result in formats]
        seeds = [_REGISTERS | low | high for low in opcodes for high in highs]
        seeds += [_REGISTERS | low | high | _UNIFORM for low in opcodes for high in highs[:2]]
        found: dict[str, Word] = {}
        self._explore(seeds, found)
        # Some conversions lie several changes away from any other.
        conversions = {word.bits & 0xFFF for word in found.values() if word.opcode == "F2F"}
        jumps = [
            _REGISTERS | low | self.random.getrandbits(19) << 72
            for low in sorted(conversions)
            for _ in range(_JUMPS)
        ]
        self._explore(sorted(jumps, key=int.bit_count), found)
        return self._cleaned(dict.fromkeys(found.values(), 0))

    def _explore(self, seeds: list[int], found: dict[str, Word]) -> None:
        while seeds:
            new = []
            for word in self.words(seeds):
                if word.mnemonic not in found and _is_testable(word, _SEARCHED):
                    found[word.mnemonic] = word
                    new.append(word)
            seeds = [word.bits ^ change for word in new for change in _CHANGES]

    def _varied(self, word: Word) -> int:
        """With other signs, selectors and predicates, or an immediate or a uniform register."""
        bits = word.bits
        if word.opcode in _SEARCHED.split() and self.random.random() < 0.4:
            form = self.random.choice((1, 2, 4, 4, 6, 7))
            bits = bits & ~(7 << 9) | form << 9 | (_UNIFORM if form > 5 else 0)
            if form in (2, 4):
                immediate = self.random.getrandbits(self.random.choice((5, 16, 32, 32)))
                bits = bits & ~(0xFFFFFFFF << 32) | immediate << 32
        for bit in _OPERAND_BITS:
            bits ^= (self.random.random() < 0.2) << bit
        if word.opcode.endswith(("PLOP3", "ISETP")):  # these have more fields in place of R12
            bits ^= self.random.getrandbits(8) << 64
        if word.opcode.endswith("PLOP3"):
            bits ^= self.random.getrandbits(8) << 16
        return bits

    def variants(self, plain: list[Word]) -> list[Word]:
        by_opcode: dict[str, list[Word]] = defaultdict(list)
        for word in plain:
            by_opcode[word.opcode].append(word)
        quotas = {
            opcode: _VARIANTS + len({word.mnemonic for word in words}) // 8
            for opcode, words in by_opcode.items()
        }
        origins = {}
        for opcode, words in by_opcode.items():
            for origin in self.random.choices(words, k=16 * quotas[opcode]):
                origins[self._varied(origin)] = origin
        seen, chosen = {word.text for word in plain}, {}
        for word in self.words(origins):
            origin = origins[word.bits]
            is_new = word.mnemonic == origin.mnemonic and word.text not in seen
            if (
                is_new
                and quotas[word.opcode]
                and _is_testable(word, word.opcode)
                and _is_defined(word)
            ):
                seen.add(word.text)
                quotas[word.opcode] -= 1
                chosen[word] = origin.bits
        return self._cleaned(chosen)

    def _cleaned(self, origins: dict[Word, int]) -> list[Word]:
        """Each word, with the bits that nvdisasm does not show as they are in its origin."""

        def changed_bits(word: Word) -> list[int]:
            first = 64 if "NAN" in word.text.partition(" ")[2] else 16  # payloads print alike
            return [1 << bit for bit in range(first, 91) if (word.bits ^ origins[word]) >> bit & 1]

        texts = self.decode(word.bits ^ bit for word in origins for bit in changed_bits(word))
        cleaned = []
        for word in origins:
            hidden = sum(bit for bit in changed_bits(word) if texts[word.bits ^ bit] == word.text)
            cleaned.append(word._replace(bits=word.bits ^ hidden))
        texts = self.decode(word.bits for word in cleaned)
        return [word for word in cleaned if texts[word.bits] == word.text]


def find(toolkit: Toolkit, code: Iterable[int]) -> list[Word]:
    search = Search(toolkit)
    plain = list(filter(_is_defined, search.searched() + search.real(code)))
    by_text = {word.text: word for word in plain + search.variants(plain)}
    return [by_text[text] for text in sorted(by_text)]


def _real_code(toolkit: Toolkit, libraries: Iterable[Path]) -> Iterator[int]:
    batches = suite.batches(snippets.table())
    cubins = [suite.sample_launch(toolkit, ARCH, batch, record.SEED).cubin for batch in batches]
    for library in libraries:
        images = images_in(Region.of_file(library), toolkit)
        cubins += (i.read() for i in images if i.kind == "cubin" and i.arch.number == ARCH.number)
    for cubin in cubins:
        if spans := [(function.offset, function.size) for function in Cubin(cubin).functions()]:
            yield from (low | high << 64 for low, high in samples(words_at(cubin, spans)).tolist())


def main() -> None:
    toolkit = Toolkit()
    found = find(toolkit, _real_code(toolkit, map(Path, sys.argv[1:])))
    known = {_form(word.text) for word in record.words()}
    new = [record.Entry(word.text, word.bits) for word in found if _form(word.text) not in known]
    print(f"{len(new)} new words")
    record.write([*record.entries().values(), *new])


if __name__ == "__main__":
    main()
