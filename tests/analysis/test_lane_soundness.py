"""What is said of lanes holds in a run, for seeded random programs and parameters.

The reference runs a block in step, by the lifted meanings and the operators' own definitions.
"""

import random
from functools import cache

import numpy as np
import pytest

from sassprobe.analysis import access_costs
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.lanes.domain import Apart, Packed, Unknown
from sassprobe.analysis.lanes.exact import numbers_of
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value
from sassprobe.ir.evaluate import evaluate
from sassprobe.ir.expr import Op, make, variable, walk
from sassprobe.isa import banks
from sassprobe.sass.launch import Block
from sassprobe.semantics import lift
from sassprobe.semantics.meaning import Constant, Register, Result, Shuffle, Special

THREADS = 64
NUMBERS = [0, 1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 127, 128, 0xFF, 0x400, 0xFFFFFFE0, 0xFFFFFFFF]
FORMS = """IADD3 {d}, {r}, {any}, RZ; IADD3 {d}, -{r}, {any}, {r}; VIADD {d}, {r}, {n}
IMAD {d}, {r}, {any}, {r}; IMAD.SHL.U32 {d}, {r}, {n}, RZ; LEA {d}, {r}, {r}, {shift}
LEA.HI {d}, {r}, {r}, RZ, {shift}; IMAD.HI.U32 {d}, {r}, {n}, RZ; IMAD.WIDE R4, {r}, {n}, R6
SHF.R.S32.HI {d}, RZ, {shift}, {r}; SHF.R.U32.HI {d}, RZ, {shift}, {r}; SHF.L.U32 {d}, {r}, {r}, RZ
SHF.R.U64 {d}, {r}, {shift}, {r}; LOP3.LUT {d}, {r}, {n}, RZ, 0xc0, !PT; SGXT {d}, {r}, {shift}
LOP3.LUT {d}, {r}, {any}, {r}, {table}, !PT; LOP3.LUT {p}, RZ, {r}, {n}, RZ, 0xc0, !PT
SEL {d}, {r}, {any}, {p}; VIMNMX {d}, {r}, {any}, PT; IABS {d}, {r}; PRMT {d}, {r}, {bytes}, {r}
ISETP.{test}.AND {p}, PT, {r}, {any}, PT; ISETP.{test}.U32.AND {p}, PT, {r}, {any}, PT
ISETP.{test}.OR {p}, PT, {r}, {any}, {p}; ISETP.{test}.AND.EX {p}, PT, {r}, {any}, PT, {p}
PLOP3.LUT {p}, PT, {p}, {p}, {p}, {table}, 0x0; IADD3 {d}, {p}, {r}, {any}, RZ; POPC {d}, {r}
IADD3.X {d}, {r}, {any}, RZ, {p}, !PT; P2R {d}, PR, RZ, 0x7; R2P PR, {r}, 0x3; MOV {d}, {any}"""
FORMS = [form.strip() for line in FORMS.splitlines() for form in line.split(";")]
START = """S2R R2, SR_TID.X; MOV R3, c[0x0][0x214]; IADD3 R4, R2, R3, RZ; MOV R5, c[0x0][0x21c]
LEA R6, R5, R2, 0x6; MOV R7, RZ; ISETP.LT.AND P0, PT, R2, R3, PT; ISETP.LT.AND P1, PT, R2, 0x8, PT
ISETP.EQ.AND P2, PT, R5, RZ, PT"""
START = [text.strip() for line in START.splitlines() for text in line.split(";")]


class Program:
    """Its structure is nested lists, which say which instructions are its branches."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.structure = [*map(self.emit, START), *self.statements(0, 14)]
        self.emit("EXIT")

    def __getitem__(self, field):
        choose = self.random.choice
        if field == "any":
            return choose([self["r"], self["n"], self["n"], "c[0x0][0x214]", "c[0x0][0x21c]"])
        return choose(
            {
                "d": ["R4", "R5", "R6", "R7"],
                "r": ["R2", "R3", "R4", "R5", "R6", "R7"],
                "p": ["P0", "P1", "P2"],
                "n": list(map(hex, NUMBERS)),
                "shift": list(map(hex, [1, 2, 3, 5, 6, 7, 24, 28, 31])),
                "table": list(map(hex, range(256))),
                "bytes": ["0x3210", "0x7610", "0x4440", "0x8880", "0x5410", "0x1032"],
                "test": ["LT", "LE", "GT", "GE", "EQ", "NE"],
                "guard": ["", "", "", "@P0 ", "@!P1 ", "@P2 ", "@!P0 "],
            }[field]
        )

    def emit(self, text):
        self.lines.append(text.format_map(self))
        return len(self.lines) - 1

    def aim(self, branch, target):
        self.lines[branch] += f" {16 * target:#x}"

    def statements(self, depth, count):
        return [step for _ in range(count) for step in self.statement(depth)]

    def statement(self, depth):
        draw = self.random.random()
        if draw < 0.08 and depth < 2:
            branch = self.emit("@{p} BRA")
            skipped = self.statements(depth + 1, 3)
            self.aim(branch, len(self.lines))
            return [("if", branch, skipped)]
        if draw < 0.14 and depth < 2:
            counter = f"R{10 + depth}"
            first = self.emit(f"LOP3.LUT {counter}, {{r}}, 0x3, RZ, 0xc0, !PT")
            body = self.statements(depth + 1, 3)
            body.append(self.emit(f"VIADD {counter}, {counter}, 0xffffffff"))
            body.append(self.emit(f"ISETP.GE.AND P3, PT, {counter}, RZ, PT"))
            self.aim(latch := self.emit("@P3 BRA"), first + 1)
            return [first, ("loop", latch, body)]
        if draw < 0.28:
            scale = self.emit("IMAD.SHL.U32 R8, {d}, 0x4, RZ")
            return [scale, self.emit("{guard}STS [R8], RZ"), self.emit("{guard}STG.E [R8.64], RZ")]
        if draw < 0.31 and not depth:
            mode = self.random.choice(["BFLY", "DOWN", "IDX"])
            return [self.emit(f"SHFL.{mode} PT, {{d}}, {{r}}, {{shift}}, 0x1f")]
        return [self.emit("{guard}" + self.random.choice(FORMS))]


class Run:
    def __init__(self, body, parameters, observe):
        self.body, self.parameters, self.observe = body, parameters, observe
        self.registers = {}

    def numbers(self, expr, effects=()):
        inputs = {e: self.input(e.detail, effects) for e in walk([expr]) if e.op is Op.INPUT}
        return np.broadcast_to(numbers_of(expr, inputs), (1, THREADS))[0]

    def input(self, what, effects):
        if isinstance(what, Result):
            effect = effects[what.effect]
            assert isinstance(effect, Shuffle)
            sources = np.arange(THREADS) // 32 * 32 + self.numbers(effect.lane).astype(int)
            return self.numbers(effect.value)[sources]
        if isinstance(what, Constant):
            return np.full(THREADS, self.parameters[what.offset])
        if isinstance(what, Register):
            return self.registers.get(what.number, np.zeros(THREADS, np.uint64))
        return np.arange(THREADS) % (32 if what is Special.LANE else THREADS)

    def meaning(self, number):
        return meaning_of(self.body.operations[number], self.body.function.arch)

    def guard(self, number):
        return self.numbers(self.meaning(number).guard) == 1

    def through(self, structure, active):
        for step in structure if active.any() else ():
            if isinstance(step, int):
                running, (_, effects, writes) = active & self.guard(step), self.meaning(step)
                self.observe(step, running, self.registers)
                results = {r: self.numbers(expr, effects) for r, expr in writes.items()}
                for register, new in results.items():
                    self.registers[register] = np.where(
                        running, new, self.input(Register(register), ())
                    )
            elif step[0] == "if":
                self.through(step[2], active & ~self.guard(step[1]))
            else:
                looping = active
                while looping.any():
                    self.through(step[2], looping)
                    looping = looping & self.guard(step[1])


meaning_of = cache(lift)


def groups(running, uniformity):
    size = {Uniformity.BLOCK: THREADS, Uniformity.WARP: 32, Uniformity.LANE: 1}[uniformity]
    threads = np.flatnonzero(running)
    return [threads[threads // size == group] for group in set(threads // size)]


def value_holds(value, numbers, running):
    cases = np.broadcast_to(value.cases, (len(value.cases), THREADS))
    for group in groups(running, value.uniformity):
        rests = numbers[group].astype(np.uint32) - cases[:, group]
        is_shared = (rests == rests[:, :1]).all(axis=1)
        if not (is_shared & (rests[:, 0].astype(np.uint64) % (1 << value.alignment) == 0)).any():
            return False
    return True


def mask_holds(mask, flags, running, threads):
    true, false = threads.mask(flags & running), threads.mask(~flags & running)
    undecided = running & threads.flags(mask.open)
    return (
        not (true & ~mask.may or false & mask.must)
        and all(len(set(flags[group])) == 1 for group in groups(undecided, mask.uniformity))
        and threads.most_in_a_warp(true) <= mask.if_true.most
        and threads.most_in_a_warp(false) <= mask.if_false.most
    )


def holds(said, numbers, running, threads):
    said = said.value if isinstance(said, Apart) else said
    if isinstance(said, Packed):
        bits = (numbers >> np.uint64(bit) & np.uint64(1) for bit in range(32))
        return all(holds(*pair, running, threads) for pair in zip(said.bits, bits, strict=True))
    if isinstance(said, Unknown) or Assumption.NO_WRAP in said.assumptions:
        return True
    if isinstance(said, Value):
        return value_holds(said, numbers, running)
    return mask_holds(said, numbers == 1, running, threads)


def cost_holds(lanes, site, addresses, running):
    is_shared = lanes.ssa.operations[site.number].opcode == "STS"
    figure = (access_costs.conflicts if is_shared else access_costs.sectors)(lanes, site)
    if isinstance(figure, Unknown) or Assumption.NO_WRAP in figure.assumptions:
        return True
    warps = [{t % 32: int(addresses[t]) for t in g} for g in groups(running, Uniformity.WARP)]
    store = banks.SharedAccess("STS", (), 4)
    worst = max(
        banks.wavefronts(store, w, None).needed if is_shared else banks.sectors(w) for w in warps
    )
    is_full = lanes.threads.mask(running) == lanes.running(site)
    may_lack_lanes = (
        Assumption.FULL_WARPS in figure.assumptions or site.node in lanes.forest.innermost
    )
    may_be_less = may_lack_lanes and not is_full
    return worst <= figure.high and (may_be_less or worst >= figure.low)


def checked_facts(body, seed):
    """How many things that were said of this program were held to its runs."""
    program = Program(seed)
    code = body(program.lines).with_block(Block(THREADS))
    lanes, threads, facts = code.lanes, code.lanes.threads, []

    def observe(number, running, registers):
        (site,) = code.ssa.sites(number)
        where = f"seed {seed}, {site.address:#x} of\n" + "\n".join(program.lines)
        if not running.any():
            return
        activity = lanes.activity.at(site, lanes)
        if Assumption.NO_WRAP in activity.assumptions:
            return
        assert not threads.mask(running) & ~activity.may, where
        assert threads.most_in_a_warp(threads.mask(running)) <= activity.quota.most, where
        if site.node not in code.forest.innermost:
            assert not activity.surely & ~threads.mask(running), where
        for register in set(code.operations[number].reads) & registers.keys():
            said = lanes.value(site, register)
            facts.append(not isinstance(said, Unknown))
            assert holds(said, registers[register], running, threads), f"{register} {said} {where}"
        if code.operations[number].addresses:
            assert cost_holds(lanes, site, registers[8], running), where

    for _ in range(3):
        choices = [0, 1, 5, 17, 32, 45, 64, 2**32 - 9, program.random.getrandbits(32)]
        parameters = {offset: program.random.choice(choices) for offset in (0x214, 0x21C)}
        Run(code, parameters, observe).through(program.structure, np.ones(THREADS, bool))
    return facts


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 150), marks=pytest.mark.slow)], ids=str
)
def test_random_programs(body, seeds):
    facts = [fact for seed in seeds for fact in checked_facts(body, seed)]
    assert sum(facts) > 0.6 * len(facts)  # saying nothing would be sound too


@pytest.mark.parametrize("width", [1, 8, 32, 64])
def test_exact_numbers_follow_the_operators_definitions(width):
    a, b, condition = variable("a", width), variable("b", width), variable("c", 1)
    numbers = [n % 2**width for n in (0, 1, 7, 31, 32, 63, 64, 2**31, 2**63 + 5, -2, -1)]
    pairs = [(x, y, x & 1) for x in numbers for y in numbers]
    inputs = dict(zip((a, b, condition), np.array(pairs, np.uint64).T[:, None], strict=True))
    exprs = [a + b, a - b, a * b, a & b, a | b, a ^ b, ~a, a << b, a >> b, a.ashr(b), a.eq(b)]
    exprs += [a.lt(b), a.lt(b, signed=True), a.sext(64), a.zext(64), a.sign, a.popcount()]
    exprs += [make(Op.SELECT, width, (condition, a, b))]
    exprs += [make(Op.CONCAT, 2 * width, (a, b))] if width <= 32 else []
    for expr in (expr for expr in exprs if expr.args):
        widths = [argument.width for argument in expr.args]
        rows = zip(*(inputs[argument][0].tolist() for argument in expr.args), strict=True)
        expected = [evaluate(expr.op, expr.width, row, widths, expr.detail) for row in rows]
        assert numbers_of(expr, inputs)[0].tolist() == expected, expr
