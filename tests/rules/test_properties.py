"""Patterns and scopes against naive matchers, on generated listings."""

from fnmatch import fnmatchcase
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.grammar import parse_rule
from sassprobe.rules.pattern import Pattern

OPCODES = ["F2I", "F2IP", "LD", "LDG", "LDGSTS"]
MODIFIERS = ["E", "64", "64H", "S8", "F16x2"]
MNEMONICS = st.builds(
    lambda opcode, modifiers: [opcode, *modifiers],
    st.sampled_from(OPCODES),
    st.lists(st.sampled_from(MODIFIERS), max_size=3),
)
ALTERNATIVES = st.builds(
    lambda opcode, modifiers: [opcode, *modifiers],
    st.sampled_from([*OPCODES, "LD*", "*2I", "f2*p"]),
    st.lists(st.sampled_from([*MODIFIERS, "64*", "*", "f16X2"]), max_size=2),
)


def naive_match(wanted, actual):
    def same(globs, tokens):
        return all(fnmatchcase(t.upper(), g.upper()) for g, t in zip(globs, tokens, strict=True))

    return any(
        same(wanted, (actual[0], *chosen)) for chosen in combinations(actual[1:], len(wanted) - 1)
    )


@settings(max_examples=200)
@given(st.lists(MNEMONICS, max_size=8), st.lists(ALTERNATIVES, min_size=1, max_size=2))
def test_patterns(body, mnemonics, alternatives):
    code = body([*(f"@P0 {'.'.join(m)} R0, R1" for m in mnemonics), "EXIT"])
    pattern = "|".join(map(".".join, alternatives))
    expected = sum(any(naive_match(a, m) for a in alternatives) for m in mnemonics)
    assert Pattern(pattern).count(code) == expected


@st.composite
def programs(draw):
    """Each line is a guard, an opcode and, for a branch, the number of the line that it goes to."""
    size = draw(st.integers(1, 12))
    opcodes = st.sampled_from(["FADD", "FADD", "BAR", "STS", "BRA", "BRA", "EXIT"])
    line = st.tuples(st.booleans(), opcodes, st.integers(0, size))
    return [*draw(st.lists(line, min_size=size, max_size=size)), (False, "EXIT", 0)]


def naive_scopes(program):
    def successors(n):
        guarded, opcode, target = program[n]
        return {target} if opcode == "BRA" and not guarded else {
            *[target] * (opcode == "BRA"), *[n + 1] * (guarded or opcode != "EXIT")
        }  # fmt: skip

    def walk(starts, stops=lambda n: False):
        """Every line that a path from these reaches; it does not go on from one that stops it."""
        seen = set(starts)
        for _ in program:
            seen |= {s for n in seen if not stops(n) for s in successors(n)}
        return seen

    def is_(opcode):
        return lambda n: program[n][1] == opcode

    live = walk({0})
    past_bar = {s for n in filter(is_("BAR"), live) for s in successors(n)}
    in_loop = {n for n in live if n in walk(successors(n))}
    return {
        "in loop": in_loop,
        "outside loop": set(range(len(program))) - in_loop,
        "before BAR": walk({0}, lambda n: program[n][:2] == (False, "BAR")),
        "after BAR": walk(past_bar),
        "after BAR until STS": walk(past_bar, lambda n: program[n][:2] == (False, "STS")),
        "between BAR and STS": {
            n
            for n in walk(past_bar, lambda n: program[n][:2] == (False, "STS"))
            if any(map(is_("STS"), walk({n})))
        },
    }


@settings(max_examples=500)
@given(programs())
def test_scopes(body, program):
    code = body(
        [
            "@P0 " * guarded + opcode + f" {16 * target:#x}" * (opcode == "BRA")
            for guarded, opcode, target in program
        ]
    )
    present = {opcode for _, opcode, _ in program}
    for scope, lines in naive_scopes(program).items():
        verdict = evaluate(parse_rule(f"forbid FADD {scope}"), code)
        if set(scope.partition("until")[0].split()) & {"BAR", "STS"} <= present:
            expected = sum(program[n][1] == "FADD" for n in lines)
            assert verdict[:2] == (not expected, expected), scope
        else:
            assert not verdict.holds
