"""The one assumption of the fast path, put to nvdisasm itself."""

import re

import pytest

from sassprobe.binary.cubin import Cubin
from sassprobe.binary.words import SAMPLED_BITS
from sassprobe.isa.arch import Arch
from sassprobe.isa.control import FIRST_BIT
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.disassemble import decode_words

UNSAMPLED = [bit for bit in range(12, FIRST_BIT) if bit not in SAMPLED_BITS]


@pytest.mark.parametrize(("name", "probes"), [("sm_90a", "wgmma.cu"), ("sm_100a", "tcgen05.cu")])
def test_no_unsampled_bit_changes_an_opcode(toolkit, cubin, root, name, probes):
    arch = Arch.parse(name)
    cubins = [cubin(source, name).read_bytes() for source in ("kernels.cu", "evolving.cu")]
    cubins.append(
        compile_source(toolkit, root / "probes/tensor" / probes, arch, ["-rdc=true"]).cubin
    )
    words = [
        data[at : at + 16]
        for data in cubins
        for entry in Cubin(data).functions()
        for at in range(entry.offset, entry.offset + entry.size, 16)
    ]

    def opcodes(words):
        return [
            text and re.match(r"(?:@\S+ +)?(\w+)", text)[1]
            for text in decode_words(toolkit, b"".join(words), arch)
        ]

    examples = dict(zip(opcodes(words), words, strict=True))
    assert any(opcode.endswith("MMA") and opcode != "HMMA" for opcode in examples)
    flips = [
        (opcode, (int.from_bytes(word, "little") ^ 1 << bit).to_bytes(16, "little"))
        for opcode, word in examples.items()
        for bit in UNSAMPLED
    ]
    accepted = [
        (old, new) for (old, _), new in zip(flips, opcodes(w for _, w in flips), strict=True) if new
    ]
    assert len(accepted) > len(flips) * 0.8
    assert [(old, new) for old, new in accepted if old != new] == []
