"""Deriving the modifiers that nvdisasm can print for each opcode. `make modifiers` runs this.

It starts from the words of real libraries and a sweep of the opcode field. It then changes a few
bits of each word that showed something new, until nothing new turns up.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from textwrap import fill

from sassprobe._files import write_text
from sassprobe.binary.containers import images_in
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.region import Region
from sassprobe.binary.words import samples, words_at
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.disassemble import decode_words
from sassprobe.toolkit.discover import Toolkit

_TABLE = Path(__file__).parents[1] / "isa" / "modifiers.toml"
_HEAD = """\
# Each modifier that nvdisasm {version} prints for an opcode, on any arch. `make modifiers` writes
# this file. It serves only to refuse a ban that could never fail.
"""
_MNEMONIC = re.compile(r"(?:@\S+ +)?([A-Z]\S*)")
_UNUSED_ENCODING = re.compile(r"INVALID|\?")
_PLAIN_WORD = 0x000FC00000000000_0000000000007000  # no guard, no counters, and R0 throughout
_UNIFORM_FORM = 1 << 91
_NO_PREDICATES = 0x3F << 81 | 0x7 << 87
# Modifiers lie in the upper half, or where an instruction has no use for its second source.
_CHANGES = sorted(
    {1 << bit for bit in range(32, 105)}
    | {field << bit for bit in range(72, 103) for field in (3, 5, 7)}
    | {3 << bit for bit in range(52, 63)}
)
_MOST_WORDS = 200_000  # for one run of nvdisasm


class _Vocabulary:
    def __init__(self) -> None:
        self.modifiers: dict[str, set[str]] = {}
        self.orders: dict[str, set[tuple[str, str]]] = {}

    def learn(self, mnemonic: str) -> bool:
        """Whether it had a modifier that was not known."""
        opcode, *printed = mnemonic.split(".")
        modifiers = [modifier for modifier in printed if not _UNUSED_ENCODING.search(modifier)]
        known = self.modifiers.setdefault(opcode, set())
        is_new = not known.issuperset(modifiers)
        known.update(modifiers)
        self.orders.setdefault(opcode, set()).update(combinations(modifiers, 2))
        return is_new

    def in_either_order(self, opcode: str) -> set[str]:
        orders = self.orders[opcode]
        return {first for first, second in orders if (second, first) in orders}


def _mnemonics(toolkit: Toolkit, words: Sequence[int], arch: Arch) -> Iterator[tuple[int, str]]:
    for start in range(0, len(words), _MOST_WORDS):
        batch = words[start : start + _MOST_WORDS]
        data = b"".join(word.to_bytes(16, "little") for word in batch)
        for word, text in zip(batch, decode_words(toolkit, data, arch), strict=True):
            if match := _MNEMONIC.match(text):
                yield word, match[1]


def _real_words(libraries: Iterable[Path], toolkit: Toolkit) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {}
    for library in libraries:
        for image in images_in(Region.of_file(library), toolkit):
            data = image.read() if image.kind == "cubin" and image.arch.number >= 75 else b""
            spans = [(f.offset, f.size) for f in Cubin(data).functions()] if data else []
            if spans:
                rows = samples(words_at(data, spans)).tolist()
                found.setdefault(image.arch.number, set()).update(a | b << 64 for a, b in rows)
    return found


def _explore(toolkit: Toolkit, arch: Arch, real: set[int], vocabulary: _Vocabulary) -> None:
    forms = (0, _UNIFORM_FORM, _NO_PREDICATES, _UNIFORM_FORM | _NO_PREDICATES)
    words = [*sorted(real), *(_PLAIN_WORD | form | low for form in forms for low in range(1 << 12))]
    seen: set[tuple[str, int]] = set()
    while words:
        telling = []
        for word, mnemonic in _mnemonics(toolkit, words, arch):
            encoding = mnemonic.partition(".")[0], word & 0x1FF
            if vocabulary.learn(mnemonic) or encoding not in seen:
                seen.add(encoding)
                telling.append(word)
        words = sorted({word ^ change for word in telling for change in _CHANGES})


def derive(libraries: Iterable[Path], toolkit: Toolkit) -> str:
    nvdisasm = toolkit.disassemblers[0]
    real, vocabulary = _real_words(libraries, toolkit), _Vocabulary()
    names = toolkit.readable_archs(nvdisasm)
    for number in sorted({Arch.parse(name).number for name in names}):
        arch = Arch(number, "a" if f"SM{number}a" in names else "")
        nearest = min(real, key=lambda other: abs(other - number), default=number)
        _explore(toolkit, arch, real.get(nearest, set()), vocabulary)

    def table(name: str, rows: dict[str, set[str]]) -> Iterator[str]:
        yield f"[{name}]"
        for opcode, modifiers in sorted(rows.items()):
            text = fill(" ".join(sorted(modifiers)), 84)
            yield f'{opcode} = """\n{text}"""' if "\n" in text else f'{opcode} = "{text}"'

    either = {opcode: vocabulary.in_either_order(opcode) for opcode in vocabulary.modifiers}
    return "\n".join(
        [
            _HEAD.format(version=nvdisasm.version),
            *table("modifiers", vocabulary.modifiers),
            "",
            "# Those whose place has a meaning, as in F2F.F32.F64 and F2F.F64.F32.",
            *table("in_either_order", {opcode: pairs for opcode, pairs in either.items() if pairs}),
            "",
        ]
    )


if __name__ == "__main__":
    write_text(_TABLE, derive(map(Path, sys.argv[1:]), Toolkit()))
