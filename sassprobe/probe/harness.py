"""Generating the kernels that run and time `__device__` probes, and checking their SASS.

ptxas treats each use of a function afresh, so a generated kernel may lack the very instruction
that its probe is about. None is trusted until it has been seen to hold it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import Edge, EdgeKind, Graph
from sassprobe.analysis.regions import Region
from sassprobe.analysis.ssa import Entry, Site
from sassprobe.errors import InputError
from sassprobe.isa.opcodes import BRANCHES, CALLS, EVERYTHING, FLOW, group
from sassprobe.probe.build import Build, with_header
from sassprobe.probe.directives import Probe
from sassprobe.rules.assertions import Rule
from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.pattern import Pattern
from sassprobe.sass.function import Code, Function
from sassprobe.sass.instruction import GENERATED, INSTRUCTION_BYTES, Instruction, Mnemonic
from sassprobe.sass.names import cxx_expression, parameter_list, qualified_name
from sassprobe.toolkit.compile import compile_job
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.flags import without_relocation
from sassprobe.toolkit.nvcc import CompileError

_HEADER = Path(__file__).with_name("harness.cuh")
_FEEDS = range(7)  # see `step` in harness.cuh
_LOOP_INSTRUCTIONS = 512  # enough to hide the loop's own, and still within the instruction cache
CONVENTION, INTERCHANGEABLE = group("convention"), group("interchangeable")
STACK_POINTER = re.compile(r"\bR1\b")
_SAME_WORK = dict.fromkeys(group("half_arithmetic"), "HFMA2")


class Untimeable(InputError):
    """No loop could time the function, however it were generated."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A compiled `__device__` function, and the probe that it came from."""

    function: Function
    probe: Probe

    def expected(self) -> dict[Pattern, int]:
        """The patterns that its rules expect, and how often it has each."""
        function, counts = self.function, {}
        for rule in (directive.assertion for directive in self.probe.directives):
            if (
                isinstance(rule, Rule)
                and rule.pattern
                and rule.verb in ("expect", "every")
                and not (rule.is_ban and not rule.required)
            ):
                pattern = rule.required or rule.pattern
                applies = not rule.conditions.unmet(function.arch, function.cuda)
                if (
                    applies
                    and (rule.required or not rule.bound.holds(0))
                    and evaluate(rule, Body(function)).holds
                ):
                    counts[pattern] = _count(pattern, Counter(i.mnemonic for i in self._own))
        return counts

    def work(self) -> Counter[str]:
        return _work_of(self._own)

    def why_no_loop_keeps(self, held: Counter[str], calls: int) -> str:
        """Nothing if another loop might. `held` is the work of one that lost some."""
        distinctive = (opcode for opcode in self._constant_work if opcode not in INTERCHANGEABLE)
        if hoisted := ", ".join(opcode for opcode in distinctive if held[opcode] < calls):
            return f"any loop runs {hoisted} just once, since no argument reaches that"
        if any(i.opcode in _SAME_WORK and ".H0_H0" in i.operands[1] for i in self._own):
            return "ptxas packs the halves of two independent calls into one instruction"
        return ""

    @cached_property
    def _constant_work(self) -> Counter[str]:
        """That which does not depend on its arguments."""
        try:
            varying = _varying(Body(self.function))
        except InputError:
            return Counter()
        return _work_of(i for i in self._own if i.address // INSTRUCTION_BYTES not in varying)

    @cached_property
    def _own(self) -> list[Instruction]:
        """Without the registers that it saves around a call, which it does only when alone."""
        code = self.function.code
        saves = bool(code.histogram(CALLS))
        return [i for i in converged(code) if not (saves and STACK_POINTER.search(str(i)))]


def _varying(body: Body) -> set[int]:
    """The instructions that an argument reaches, in a function that was compiled alone."""
    varying: set[int] = set()
    for node in body.forest.order:
        for number in body.graph.spans[node]:
            operation, site = body.ssa.operation(number), Site(node, number)
            read = (d for r in operation.reads or () for d in body.ssa.definitions(site, r))
            if not operation.writes or any(
                isinstance(d, Entry) or d.site.number in varying for d in read
            ):
                varying.add(number)
    return varying


def converged(code: Code) -> list[Instruction]:
    """Where a warp might have diverged, ptxas adds a second copy of each warp-wide operation."""
    kept = _converged_addresses(code)
    return [instruction for instruction in code.select(EVERYTHING) if instruction.address in kept]


def _converged_addresses(code: Code) -> set[int]:
    flow = code.select(FLOW)
    graph = Graph(flow, code.size() * INSTRUCTION_BYTES)
    ends = (graph.jump(node) for node, edges in enumerate(graph.edges) if _has_detour(edges))
    return set(Region(graph, graph.usual).addresses()) - {jump.address for jump in ends if jump}


def _has_detour(edges: list[Edge]) -> bool:
    return any(edge.kind is EdgeKind.DETOUR for edge in edges)


def _histogram(code: Code, addresses: Set[int]) -> Counter[Mnemonic]:
    return Counter(mnemonic for at, mnemonic in code.mnemonics().items() if at in addresses)


def _count(pattern: Pattern, histogram: Counter[Mnemonic]) -> int:
    """By mnemonic, since registers differ from one use to the next. Inlining takes the RET."""
    kept = (mnemonic for mnemonic in histogram if not mnemonic.is_move and mnemonic.opcode != "RET")
    return sum(histogram[mnemonic] for mnemonic in kept if pattern.admits(mnemonic))


def _only_jumps(instruction: Instruction) -> bool:
    return instruction.opcode == "BRA" and not instruction.is_predicated


def _work(histogram: Counter[Mnemonic]) -> Counter[str]:
    work = (m for m in histogram.elements() if not m.is_move and m.opcode not in CONVENTION)
    return Counter(mnemonic.opcode for mnemonic in work)


def _work_of(instructions: Iterable[Instruction]) -> Counter[str]:
    return _work(Counter(i.mnemonic for i in instructions if not _only_jumps(i)))


class TimedLoop(NamedTuple):
    kernel: str
    calls: int  # in each iteration


class Harness:
    """The generated kernels for one build. Each `add` returns the names of those it makes."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self._lines: list[str] = []
        self._ids: dict[tuple[str, ...], str] = {}

    def _emit(self, line: str) -> None:
        if line not in self._lines:
            self._lines.append(line)

    def add_function(self, subject: Subject, name: str | None = None, arguments: str = "") -> str:
        """Returns an id. With `name`, it is that function's, given the subject's arguments.

        `arguments` are template arguments for it, if it will take them.
        """
        symbol = subject.function.symbol
        parameters = parameter_list(symbol) or f"({subject.probe.declaration.parameters})"
        is_mangled = bool(parameter_list(symbol))
        if not parameters.endswith(")") or subject.probe.declaration.name == "operator":
            raise InputError("a member function needs an object; wrap it in a plain function")
        own_name = subject.function.name if is_mangled else subject.probe.name
        key = tuple(map(cxx_expression, (name or own_name, arguments, parameters)))
        identifier = self._ids.setdefault(key, f"f{len(self._ids)}")
        self._emit(f"SASSPROBE_FUNCTION({identifier}, ({key[0]}), ({key[1]}), {key[2]})")
        return identifier

    def add_apply(self, identifier: str, same_size_as: str | None = None) -> str:
        self._emit(f"SASSPROBE_APPLY({identifier})")
        if same_size_as:
            self._emit(f"SASSPROBE_SAME_SIZE({identifier}, {same_size_as})")
        return f"sassprobe_apply_{identifier}"

    def add_loops(self, subject: Subject, latency: bool) -> list[TimedLoop]:
        """One dependent chain for latency, or several independent ones for throughput."""
        identifier, size = self.add_function(subject), max(1, subject.work().total())
        chains = 1 if latency else 8 if size <= 4 else 4
        steps = max(1, min(_LOOP_INSTRUCTIONS // size, 256) // chains)
        timed = []
        for feed in _FEEDS:
            kernel = f"sassprobe_time_{identifier}_{chains}_{feed}"
            self._emit(f"SASSPROBE_TIME({kernel}, {identifier}, {feed}, {chains}, {steps})")
            timed.append(TimedLoop(kernel, chains * steps))
        return timed

    def compile(self, toolkit: Toolkit) -> bytes:
        source = self.build.source
        generated = with_header(_HEADER, Path(GENERATED, "kernels"), "\n".join(self._lines))
        text = f"{source.text}\n{generated}"
        job = self.build.job._replace(flags=without_relocation(self.build.job.flags), text=text)
        try:
            return compile_job(job, toolkit.cache).cubin
        except CompileError as error:
            ours = re.search(r'"sassprobe: (.*?)"', error.diagnostics)
            reason = ours or re.search(r"error: (.*)", error.diagnostics)
            raise InputError(
                f"no kernel can be generated for it: {reason[1] if reason else error}"
            ) from None


def describing_kernel(identifier: str) -> str:
    return f"sassprobe_describe_{identifier}"


def result_type(symbols: Iterable[str], identifier: str) -> str:
    """`symbols` are those of the generated kernels."""
    start = f"sassprobe_harness::result_of<sassprobe_{identifier}, "
    name = next(name for name in map(qualified_name, symbols) if name.startswith(start))
    return name.removeprefix(start).removesuffix(">").strip()


def require_expected(subject: Subject, kernel: Function) -> None:
    histogram = _histogram(kernel.code, _converged_addresses(kernel.code))
    lost = _lost_patterns(subject.expected(), histogram, 1)
    if lost:
        raise InputError(
            f"the kernel generated to run it has {lost}, so it would test other instructions"
        )


def _lost_patterns(expected: Mapping[Pattern, int], found: Counter[Mnemonic], calls: int) -> str:
    return ", ".join(
        f"{_count(pattern, found)} of {count * calls} {pattern}"
        for pattern, count in expected.items()
        if _count(pattern, found) < count * calls
    )


def audit_loop(subject: Subject, loop: TimedLoop, kernel: Function) -> dict[str, float]:
    """What else the timed loop holds, for each call. Raises if it lost the probe's instructions."""
    code = kernel.code
    timed = _converged_addresses(code).intersection(Body(kernel).in_loops.addresses())
    body = _histogram(code, timed)
    jumps = (i for i in code.select(BRANCHES) if i.address in timed and _only_jumps(i))
    alone, looped = subject.work(), _work(body - Counter(jump.mnemonic for jump in jumps))
    if not alone:
        raise Untimeable("it compiles to no instruction, so there is nothing to time")
    lost = _lost_patterns(subject.expected(), body, loop.calls)
    lost = lost or _lost_work(alone, looped, loop.calls)
    if lost and (nature := subject.why_no_loop_keeps(looped, loop.calls)):
        raise Untimeable(f"the timed loop has only {lost}: {nature}")
    if lost:
        raise InputError(f"the timed loop has only {lost}")
    uses_stack = any(mnemonic.opcode in ("LDL", "STL") for mnemonic in body)
    if uses_stack and not alone["LDL"] + alone["STL"]:
        raise InputError("the timed loop spills; its arguments are too large to time")
    extra = Counter("MOV" if m.is_move else m.opcode for m in body.elements())
    extra.subtract({opcode: count * loop.calls for opcode, count in alone.items()})
    return {opcode: round(n / loop.calls, 3) for opcode, n in extra.most_common() if n > 0}


def _lost_work(alone: Counter[str], looped: Counter[str], calls: int) -> str:
    def distinctive(work: Counter[str]) -> Counter[str]:
        return Counter(_SAME_WORK.get(o, o) for o in work.elements() if o not in INTERCHANGEABLE)

    wanted, found = distinctive(alone), distinctive(looped)
    for opcode, count in wanted.items():
        if found[opcode] < count * calls:
            return f"{found[opcode]} of {count * calls} {opcode}"
    # Beside distinctive instructions, glue merges with the next call's, or only widens an argument.
    least = min(alone.total() * 0.75, alone.total() - 1) if wanted else alone.total()
    if looped.total() < least * calls:
        return f"{looped.total()} of {alone.total() * calls} instructions"
    return ""
