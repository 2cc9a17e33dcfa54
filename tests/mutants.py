"""Seeded mutants of a function's SASS, each given to the prover and to the emulator."""

import random
import re
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from sassprobe.backends.cpu import Cpu
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.layouts import edge_values
from sassprobe.backends.protocol import Fault
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.measure.trials import describe
from sassprobe.prover.comparison import Options
from sassprobe.prover.functions import Signature, compare_functions
from sassprobe.prover.verdicts import Proved, Side, cached
from sassprobe.sass.instruction import parse_text

INPUTS = 1 << 14
SWAPS = [
    *(("LT", "LE"), ("GT", "GE"), ("EQ", "NE"), ("GEU", "GE"), ("NEU", "NE"), ("GTU", "GT")),
    *(("AND", "OR"), ("U32", "S32"), ("U8", "S8"), ("U16", "S16"), ("MIN", "MAX"), ("L", "R")),
    *(("FADD", "FMUL"), ("DADD", "DMUL"), ("TRUNC", "FLOOR"), ("BFLY", "DOWN"), ("H0_H0", "H1_H1")),
    *((r"\.U32", ""), (r"\.HI", ""), (r"\.NTZ", ""), (r"\.SAT", ""), (r"\.W", ""), (r"\.RZ", "")),
]
ADDITIONS = [(r"^((?:@\S+ )?(?:FADD|FMUL|FFMA))\b", rf"\1.{m}") for m in ("FTZ", "RZ", "RM", "SAT")]


def _variants(text, registers, rng):
    """Each is one small edit of an instruction's text."""

    def edits(pattern, new):
        for match in re.finditer(pattern, text):
            yield text[: match.start()] + new(match) + text[match.end() :]

    yield "NOP"
    for old, new in (*SWAPS, *((b, a) for a, b in SWAPS if b)):
        yield from edits(rf"\b{old}\b", lambda _, new=new: new)
    for old, new in ADDITIONS:
        yield from edits(old, lambda match, new=new: match.expand(new))
    yield from edits(r"(?<=[@ ])(!?)(P[T\d])", lambda m: ("" if m[1] else "!") + m[2])
    yield from edits(r"(?<=, )(-?)(R\d+)", lambda m: ("" if m[1] else "-") + m[2])
    yield from edits(r"\bR(\d+|Z)\b", lambda _: rng.choice(registers))
    yield from edits(r"(?<=, )([^,]+), ([^,]+)", lambda m: f"{m[2]}, {m[1]}")
    for change in (lambda n: n + 1, lambda n: n ^ 1 << rng.randrange(n.bit_length() + 1)):
        yield from edits(r"(?<=, )0x[0-9a-f]+", lambda m, change=change: hex(change(int(m[0], 16))))


def mutants_of(listing, count, seed):
    """Of the instructions that compute, from the first load to the last store."""
    rng, texts = random.Random(seed), list(map(str, listing))
    registers = sorted({*re.findall(r"\bR\d+\b", " ".join(texts)), "RZ"})
    loads = [n for n, instruction in enumerate(listing) if instruction.opcode == "LDG"]
    found = [
        listing[n]._replace(
            **dict(zip(("predicate", "mnemonic", "operands"), parse_text(text), strict=True))
        )
        for n in range(min(loads, default=0), len(listing))
        if listing[n].opcode not in ("NOP", "EXIT", "BRA", "CALL", "RET", "BSSY", "BSYNC")
        for text in dict.fromkeys(_variants(texts[n], registers, rng))
        if text != texts[n]
    ]
    return rng.sample(found, min(count, len(found)))


class _NoCache:
    def get(self, key):
        return None

    def put(self, key, entry):
        pass


@contextmanager
def mutated(symbol, instruction):
    """Both the prover and the emulator read their instructions through `Module.locate`."""
    locate = Module.locate

    def locate_mutant(module, pc):
        found = locate(module, pc)
        is_here = found.instruction and found.instruction.address == instruction.address
        return (
            found._replace(instruction=instruction) if is_here and found.symbol == symbol else found
        )

    with (
        patch.object(Module, "locate", locate_mutant),
        patch("sassprobe.prover.functions.cached", lambda _, *rest: cached(_NoCache(), *rest)),
        patch.dict("os.environ", SASSPROBE_MAX_BLOCK_STEPS="1M"),
    ):
        yield


def _inputs(layouts):
    """Edge values, small numbers, ordinary floats and random bits, as `equals` lays them out."""
    rng, arrays = np.random.default_rng(0), []
    for layout in layouts:
        arrays.append(raw := np.zeros(INPUTS * layout.size, np.uint8))
        for lane, column in zip(layout.lanes, layout.columns(raw), strict=True):
            choices = [
                rng.choice(np.array(edge_values(lane.kind, lane.size), column.dtype), INPUTS),
                lane.to_bits(rng.integers(-300, 300, INPUTS) / 4),
                lane.to_bits(rng.standard_normal(INPUTS) * 40),
                rng.integers(0, 1 << lane.bits, INPUTS, column.dtype),
            ]
            column[:] = np.choose(rng.integers(0, len(choices), INPUTS), choices)
    return np.concatenate(arrays)


class Subject:
    """A pair of functions with no ranges or bounds, from a `FunctionProof`."""

    def __init__(self, job, toolkit):
        self._job, self._toolkit = job, toolkit
        self._arguments, self._result = describe(LoadedCubin(Cpu(toolkit), job.cubin), job.describe)
        self._inputs = _inputs(self._arguments)

    def verdict(self, work):
        job = self._job
        sides = tuple(Side(job.cubin, *side) for side in zip(job.kernels, job.names, strict=True))
        signature, options = (
            Signature(self._arguments, self._result, {}),
            Options(may_trap=False, work=work),
        )
        return compare_functions(sides, signature, options, self._toolkit)

    def emulator_agrees(self):
        module, results = LoadedCubin(Cpu(self._toolkit), self._job.cubin), []
        for symbol in self._job.kernels:
            raw = np.zeros(INPUTS * self._result.size, np.uint8)
            try:
                Kernel(module, symbol).launch(
                    self._inputs, raw, INPUTS, grid=INPUTS // 256, block=256
                )
            except Fault:
                return False
            results.append(self._result.columns(raw))
        return all(map(np.array_equal, *results))

    def outcomes(self, count, work):
        """Each mutant, its verdict, and whether that is a false proof."""
        symbol = self._job.kernels[0]
        listing = Module(self._job.cubin, Memory(), self._toolkit).function(symbol).code.listing()
        for instruction in mutants_of(listing, count, self._job.names[0]):
            with mutated(symbol, instruction):
                verdict = self.verdict(work)
                yield (
                    instruction,
                    verdict,
                    isinstance(verdict, Proved) and not self.emulator_agrees(),
                )
