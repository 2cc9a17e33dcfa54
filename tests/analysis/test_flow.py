"""Dominators, loops and def-use against naive oracles, on generated listings."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sassprobe.analysis.ssa import Entry

REGISTERS = st.integers(2, 4)


@st.composite
def programs(draw):
    """Each line is whether it has a guard, an opcode, and its registers or its target."""
    size = draw(st.integers(1, 14))
    add = st.tuples(st.just("FADD"), st.tuples(REGISTERS, REGISTERS))
    jump = st.tuples(st.just("BRA"), st.integers(0, size))
    line = st.tuples(st.booleans(), st.one_of(add, add, jump, jump, st.just(("EXIT", 0))))
    lines = draw(st.lists(line, min_size=size, max_size=size))
    return [*((guarded, *rest) for guarded, rest in lines), (False, "EXIT", 0)]


def text_of(program, same_guard=True):
    def operands(opcode, argument):
        if opcode == "FADD":
            return " R{}, R{}, RZ".format(*argument)
        return f" {16 * argument:#x}" if opcode == "BRA" else ""

    return [
        (f"@P{0 if same_guard else number % 7} " if guarded else "") + opcode + operands(opcode, to)
        for number, (guarded, opcode, to) in enumerate(program)
    ]


def successors(program, line):
    guarded, opcode, target = program[line]
    found = {target} if opcode == "BRA" else set()
    return found | {line + 1} if guarded or opcode == "FADD" else found


def walk(program, starts, within):
    seen = set(starts) & within
    for _ in program:
        seen |= {to for line in seen for to in successors(program, line)} & within
    return seen


def naive_loops(program, lines, headers=frozenset()):
    """Each set of lines that reach one another, and again without the edges into its headers."""
    live, inner = walk(program, {0}, set(range(len(program)))), lines - headers
    ahead = {line: walk(program, successors(program, line), inner) for line in inner}
    cycles = {frozenset(n for n in ahead[line] if line in ahead[n]) for line in inner}
    for cycle in filter(None, cycles):
        entered = {0, *(to for line in live - cycle for to in successors(program, line))}
        yield cycle
        yield from naive_loops(program, cycle, cycle & entered)


@settings(max_examples=600)
@given(programs())
def test_loops(body, program):
    found = body(text_of(program)).forest.loops
    lines = {loop: frozenset(a // 16 for a in loop.region.addresses()) for loop in found}
    live = walk(program, {0}, set(range(len(program))))
    assert sorted(map(sorted, lines.values())) == sorted(map(sorted, naive_loops(program, live)))
    for loop in found:
        around = [other for other in found if lines[loop] < lines[other]]
        assert loop.parent is min(around, key=lambda other: len(lines[other]), default=None)


@settings(max_examples=300)
@given(programs())
def test_dominators(body, program):
    code, everything = body(text_of(program)), set(range(len(program)))
    first = {node: span[0] for node, span in enumerate(code.graph.spans) if span}
    for node, line in first.items():
        found, above = set(), node
        while above in first:
            found.add(above)
            above = code.dominators.parent[above]
        assert found == {
            n for n in first if line not in walk(program, {0}, everything - {first[n]})
        }


def naive_readers(program, writer):
    """Each line that may read what this one writes, with the fewest lines between."""
    register, readers, seen = program[writer][2][0], {}, set()
    front, distance = successors(program, writer), 0
    while front:
        seen |= front
        adds = {line for line in front if program[line][1] == "FADD"}
        readers |= {line: distance for line in adds if program[line][2][1] == register}
        killed = {line for line in adds if program[line][2][0] == register and not program[line][0]}
        front = {to for line in front - killed for to in successors(program, line)} - seen
        distance += 1
    return readers


@settings(max_examples=600)
@given(programs())
def test_def_use(body, program):
    """Two writes under one guard hide each other, which the oracle does not know."""
    guards = [
        n % 7 for n, (guarded, opcode, _) in enumerate(program) if guarded and opcode == "FADD"
    ]
    if len(set(guards)) < len(guards):
        return
    ssa = body(text_of(program, same_guard=False)).ssa
    sites = {n: s[0] for n, line in enumerate(program) if line[1] == "FADD" and (s := ssa.sites(n))}
    readers = {writer: naive_readers(program, writer) for writer in sites}
    for line, site in sites.items():
        assert {number: lead for (_, number), lead in ssa.uses(site).items()} == readers[line]
        producers = {number for _, number in ssa.producers(site)}
        assert producers == {writer for writer in sites if line in readers[writer]}


def test_writes_under_opposite_guards_hide_what_was_there(body):
    ssa = body("MOV R2, 0x1; @P0 MOV R2, 0x2; @!P0 MOV R2, 0x3; STG.E [R4], R2; EXIT").ssa
    (site,) = ssa.sites(3)
    assert sorted(written.site.number for written in ssa.definitions(site, 2)) == [1, 2]
    assert ssa.definitions(site, 4) == [Entry(4)]
