"""Seeded mutants of SASS. Each goes to the prover, and then to the emulator if it was proved."""

import random
import re
import runpy
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from sassprobe.backends.arguments import geometry_of
from sassprobe.backends.cpu import Cpu
from sassprobe.backends.distances import worst_of
from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.layouts import Lane, edge_values
from sassprobe.backends.protocol import Fault
from sassprobe.emulator.memory import Memory
from sassprobe.emulator.module import Module
from sassprobe.errors import Unfinished
from sassprobe.isa.arch import Arch
from sassprobe.measure.trials import describe
from sassprobe.prover.any_launch import compare_kernels
from sassprobe.prover.comparison import Comparison, Options
from sassprobe.prover.functions import Signature, compare_functions
from sassprobe.prover.launches import Call, compare_launches
from sassprobe.prover.samples import Samples
from sassprobe.prover.verdicts import Proved, Side, cached
from sassprobe.sass.instruction import parse_text
from sassprobe.toolkit.compile import compile_source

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


def mutants_of(listing, count, seed, from_start):
    """Of the instructions that compute, from the start or else from the first load."""
    rng, texts = random.Random(seed), list(map(str, listing))
    registers = sorted({*re.findall(r"\bR\d+\b", " ".join(texts)), "RZ"})
    loads = [n for n, instruction in enumerate(listing) if instruction.opcode.startswith("LDG")]
    found = [
        listing[n]._replace(
            **dict(zip(("predicate", "mnemonic", "operands"), parse_text(text), strict=True))
        )
        for n in range(0 if from_start else min(loads, default=0), len(listing))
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
        patch("sassprobe.prover.launches.cached", lambda _, *rest: cached(_NoCache(), *rest)),
        patch("sassprobe.prover.any_launch.cached", lambda _, *rest: cached(_NoCache(), *rest)),
        patch.dict("os.environ", SASSPROBE_MAX_BLOCK_STEPS="1M"),
    ):
        yield


def _values(lane, count, rng):
    """The bits of edge values, small numbers, ordinary floats and random ones."""
    unsigned = f"u{lane.size}"
    choices = [
        rng.choice(np.array(edge_values(lane.kind, lane.size), unsigned), count),
        lane.to_bits(rng.integers(-300, 300, count) / 4),
        lane.to_bits(rng.standard_normal(count) * 40),
        rng.integers(0, 1 << lane.bits, count, unsigned),
    ]
    return np.choose(rng.integers(0, len(choices), count), choices)


def _within(lane, span, values, rng):
    """Those outside the range become its ends, or any value in it."""
    ranks = lane.ranks_in(span)
    others = rng.integers(ranks[0], ranks[-1], len(values), np.uint64, endpoint=True)
    others[::8], others[1::8] = ranks[0], ranks[-1]
    pairs = zip(values.tolist(), others.tolist(), strict=True)
    return [value if lane.rank(value) in ranks else lane.unrank(rank) for value, rank in pairs]


def _inputs(layouts, ranges):
    """As `equals` lays them out."""
    rng, arrays = np.random.default_rng(0), []
    for position, layout in enumerate(layouts):
        arrays.append(raw := np.zeros(INPUTS * layout.size, np.uint8))
        for lane, column in zip(layout.lanes, layout.columns(raw), strict=True):
            column[:] = _values(lane, INPUTS, rng)
            if position in ranges:
                column[:] = _within(lane, ranges[position], column, rng)
    return np.concatenate(arrays)


def without_replays():
    """A replay compiles the mutant, which is most of its cost, and can only refute it."""
    return patch.object(Comparison, "emulate", side_effect=Unfinished("it was not replayed"))


def without_samples():
    """They refute most mutants, so that the later steps of a proof would meet few false claims."""
    return patch.object(Samples, "witness", return_value=None)


class _Subject:
    _mutates_from_start = False

    def __init__(self, cubin, kernels, names, toolkit):
        self._sides = tuple(Side(cubin, *side) for side in zip(kernels, names, strict=True))
        self._cubin, self._toolkit = cubin, toolkit

    def outcomes(self, count, work, seed=""):
        """Each mutant, its verdict, and whether that is a false proof."""
        _, symbol, name = self._sides[0]
        listing = Module(self._cubin, Memory(), self._toolkit).function(symbol).code.listing()
        for instruction in mutants_of(listing, count, name + seed, self._mutates_from_start):
            with mutated(symbol, instruction):
                verdict = self.verdict(work)
                is_false = isinstance(verdict, Proved) and not self.emulator_agrees()
            yield instruction, verdict, is_false

    def emulator_agrees(self):
        module = LoadedCubin(Cpu(self._toolkit), self._cubin)
        try:
            ours, theirs = (self._results(Kernel(module, side.symbol)) for side in self._sides)
        except Fault:
            return False
        return self._agree(ours, theirs)

    def _agree(self, ours, theirs):
        return all(map(np.array_equal, ours, theirs))


def kernel_pairs(arch, toolkit):
    """The true claims of tests/data/prover/kernels.cu that have a launch, by name."""
    source = Path(__file__).with_name("data") / "prover/kernels.cu"
    problems = runpy.run_path(str(source.with_name("problems.py")))
    cubin = compile_source(toolkit, source, Arch.parse(arch)).cubin
    claims = r"proves (\w+) with problems.py:(\w+)\n(?://.*\n)*.* void (true_\w+)"
    for reference, problem, name in re.findall(claims, source.read_text()):
        yield name, Kernels(cubin, (name, reference), problems[problem](), toolkit)


class Kernels(_Subject):
    """A pair of kernels. The prover gets the problem, and the emulator gets other data for it."""

    def __init__(self, cubin, kernels, problem, toolkit):
        super().__init__(cubin, kernels, kernels, toolkit)
        self._arguments = problem["arguments"]
        self._geometry = {key: problem[key] for key in ("grid", "block")}

    def verdict(self, work):
        call = Call(self._arguments, geometry_of(**self._geometry, shared=0, cluster=None))
        options = Options(may_trap=False, work=work, needs_output=True)
        # Otherwise the problem's own data would catch most mutants before any proof was tried.
        with patch("sassprobe.prover.launches._Launches._replay", return_value=None):
            return compare_launches(self._sides, (call, call), options, self._toolkit)

    def _results(self, kernel):
        rng, results = np.random.default_rng(0), []
        for _ in range(8):
            arguments = [
                _values(Lane(a.dtype.kind, a.itemsize), a.size, rng).view(a.dtype)
                if isinstance(a, np.ndarray)
                else a
                for a in self._arguments
            ]
            kernel.launch(*arguments, **self._geometry)
            results += (a.view(np.uint8) for a in arguments if isinstance(a, np.ndarray))
        return results


def pairs_with_no_launch(arch, toolkit):
    source = Path(__file__).with_name("data") / "prover/any_launch.cu"
    cubin = compile_source(toolkit, source, Arch.parse(arch)).cubin
    for name in re.findall(r"KERNEL\(true_(\w+)", source.read_text()):
        kernels = f"true_{name}", name
        yield kernels[0], AnyLaunch(cubin, kernels, kernels, toolkit)


class AnyLaunch(_Subject):
    """A pair of kernels with the parameters of any_launch.cu. No loop gets more than 4 trips."""

    _mutates_from_start = True

    def verdict(self, work):
        return compare_kernels(self._sides, Options(work=work), self._toolkit)

    def _results(self, kernel):
        rng, results = np.random.default_rng(0), []
        for n, grid, block in ((0, 1, 64), (1, 2, 64), (100, 3, 128), (255, 1, 64), (500, 2, 64)):
            y, x = (_values(Lane("f", 4), 1024, rng).view(np.float32) for _ in range(2))
            kernel.launch(y, x, np.float32(rng.standard_normal()), n, grid=grid, block=block)
            results += y.view(np.uint32), x.view(np.uint32)
        return results


class Functions(_Subject):
    """A pair of functions, from a `FunctionProof`."""

    def __init__(self, job, toolkit):
        super().__init__(job.cubin, job.kernels, job.names, toolkit)
        self._arguments, self._result = describe(LoadedCubin(Cpu(toolkit), job.cubin), job.describe)
        self._inputs = _inputs(self._arguments, job.ranges)
        self._ranges, self._bounds = job.ranges, job.bounds

    def verdict(self, work):
        signature = Signature(self._arguments, self._result, self._ranges)
        options = Options(self._bounds, may_trap=False, work=work)
        return compare_functions(self._sides, signature, options, self._toolkit)

    def _agree(self, ours, theirs):
        lanes = zip(self._result.lanes, ours, theirs, strict=True)
        return not any(worst_of(lane, a, b, self._bounds).fails for lane, a, b in lanes)

    def _results(self, kernel):
        raw = np.zeros(INPUTS * self._result.size, np.uint8)
        kernel.launch(self._inputs, raw, INPUTS, grid=INPUTS // 256, block=256)
        return self._result.columns(raw)
