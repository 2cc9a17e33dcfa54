"""The kinds of thing under test: an instruction word, a snippet of PTX, and a tensor form."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassprobe.isa.arch import Arch

# Every kernel has this name and this block, and gives so many words for each form and thread.
KERNEL, BLOCK, RESULT_WORDS = "conform", 128, 4

FAMILIES = (
    *("integer", "predicate", "float32", "float64", "half", "bfloat"),
    *("convert", "special", "warp", "memory", "tensor", "programs"),
)
_OPCODES = {
    "convert": "F2F F2FP F2I F2IP FRND I2F I2FP I2I I2IP",
    "special": "MUFU",
    "float32": "FADD FCHK FFMA FMNMX FMUL FSEL FSET FSETP FSWZADD",
    "float64": "DADD DFMA DMUL DSETP",
    "half": "HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 VHMNMX",
    "predicate": "ISETP P2R PLOP3 R2P SEL UISETP UP2UR UPLOP3 UR2UP USEL",
    "warp": "MATCH REDUX SHFL VOTE VOTEU",
}
_FAMILY_OF = {opcode: name for name, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_UNARY = {"BREV", "F2F", "F2FP", "F2I", "FLO", "FRND", "I2F", "I2FP", "I2I", "IABS", "MUFU", "POPC"}


class Word(NamedTuple):
    """One instruction of sm_90, with the registers that `assembler` gives it."""

    text: str
    bits: int  # without those that schedule

    @property
    def mnemonic(self) -> str:
        return self.text.partition(" ")[0]

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]

    @property
    def family(self) -> str:
        return "bfloat" if "BF16_V2" in self.mnemonic else _FAMILY_OF.get(self.opcode, "integer")

    @property
    def kind(self) -> str:
        """Of its operands, as `inputs.KINDS` names it."""
        opcode, *modifiers = self.mnemonic.split(".")
        if opcode.startswith("I2"):
            return "i64" if {"S64", "U64"} & set(modifiers) else "i32"
        if self.family in ("convert", "special"):
            formats = [name for name in modifiers if name in ("F16", "BF16", "F32", "F64")]
            return formats[-1].lower() if formats else "f32"
        kinds = {"float32": "f32", "float64": "f64", "half": "f16", "bfloat": "bf16"}
        return kinds.get(self.family, "i32")

    @property
    def reads_uniform(self) -> bool:
        """Then all the threads of a warp must be given the same operands."""
        operands = self.text.removeprefix(self.mnemonic)
        return self.opcode not in ("REDUX", "VOTEU") and bool(re.search("U[RP]", operands))

    @property
    def source_registers(self) -> list[int]:
        return [int(number) for number in re.findall(r"\bR(\d+)\b", self.text)][1:]

    @property
    def swept_bits(self) -> int:
        """The width of its one operand. It is 0 for several, or one that is wider or modified."""
        is_plain = re.fullmatch(r"\S+ R\d+, (RZ, )?R\d+(, RZ)?", self.text)
        if self.opcode not in _UNARY or not is_plain or self.kind.endswith("64"):
            return 0
        if self.opcode == "I2F":
            return 16 if re.search(r"\.[SU](8|16)\b", self.mnemonic) else 32
        if self.opcode == "F2FP":
            return 16 if self.mnemonic.endswith("UNPACK_B") else 32
        return 16 if self.kind.endswith("16") else 32


class Snippet(NamedTuple):
    """PTX, with the registers that `snippets` gives it."""

    text: str
    family: str
    kind: str  # of its operands
    ptx: str
    instead: str = ""  # the same for archs before `since`
    since: int = 0
    first: int = 0  # the oldest arch that has either
    nans: str = ""  # the kind of its results, if their NaNs all count as one

    @property
    def reads_uniform(self) -> bool:
        return False

    def ptx_for(self, arch: Arch) -> str:
        return self.ptx if arch.number >= self.since else self.instead


class Part(NamedTuple):
    """Consecutive words of a thread's row."""

    kind: str  # a type of PTX, or another kind that `tensor_inputs` knows
    words: int


class TensorForm(NamedTuple):
    """PTX with operands that a warp shares, which takes rows of its own and gives more words."""

    text: str
    kind: str  # mma, wgmma or ldmatrix
    archs: range
    parts: tuple[Part, ...]  # a tile for shared memory comes last
    results: int
    ptx: str
    like_hopper: range = range(1000)  # the archs for which Hopper's record holds

    @property
    def family(self) -> str:
        return "tensor"

    @property
    def first(self) -> int:
        return self.archs.start

    @property
    def reads_uniform(self) -> bool:
        return False

    @property
    def row_words(self) -> int:
        return sum(part.words for part in self.parts)


Form = Word | Snippet | TensorForm
