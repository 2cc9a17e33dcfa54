"""Path conditions, as binary decision diagrams over the truths that branches test.

They are canonical, so paths that come together again get back the condition with which they parted.
"""

from __future__ import annotations

from sassprobe.ir.expr import FALSE, TRUE, Expr, Op, select
from sassprobe.prover.work import TERM, Work

Condition = int  # a node's number, times two, plus one if it is negated
NEVER, ALWAYS = 0, 1


def negated(condition: Condition) -> Condition:
    return condition ^ 1


class Conditions:
    def __init__(self, work: Work) -> None:
        self._work = work
        # A node is the number of its test, and what holds if that passes and if it fails. The
        # newest test is at the top, so that a further branch adds one node.
        self._nodes: list[tuple[int, Condition, Condition]] = [(-1, NEVER, NEVER)]
        self._numbers: dict[tuple[int, Condition, Condition], Condition] = {}
        self._tests: list[Expr] = []
        self._truths: dict[Condition, Expr] = {NEVER: FALSE, ALWAYS: TRUE}
        self._of: dict[Expr, Condition] = {FALSE: NEVER, TRUE: ALWAYS}
        self._conjunctions: dict[tuple[Condition, Condition], Condition] = {}
        self._restrictions: dict[tuple[Condition, Condition], Condition] = {}

    def of(self, truth: Expr) -> Condition:
        if (known := self._of.get(truth)) is not None:
            return known
        if truth.op is Op.NOT:
            return negated(self.of(truth.args[0]))
        self._tests.append(truth)
        condition = self._node(len(self._tests) - 1, ALWAYS, NEVER)
        self._remember(condition, truth)
        return condition

    def truth(self, condition: Condition) -> Expr:
        if condition not in self._truths:
            test = self._nodes[condition >> 1][0]
            sides = map(self.truth, self._branches(condition, test))
            self._remember(condition, select(self._tests[test], *sides))
        return self._truths[condition]

    def _remember(self, condition: Condition, truth: Expr) -> None:
        self._truths[condition] = truth
        self._of.setdefault(truth, condition)

    def _node(self, test: int, passed: Condition, failed: Condition) -> Condition:
        if passed == failed:
            return passed
        sign = failed & 1
        node = test, passed ^ sign, failed ^ sign
        if node not in self._numbers:
            self._numbers[node] = 2 * len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node] ^ sign

    def _branches(self, condition: Condition, test: int) -> tuple[Condition, Condition]:
        top, passed, failed = self._nodes[condition >> 1]
        sign = condition & 1
        return (passed ^ sign, failed ^ sign) if top == test else (condition, condition)

    def _top(self, a: Condition, b: Condition) -> int:
        return max(self._nodes[a >> 1][0], self._nodes[b >> 1][0])

    def both(self, a: Condition, b: Condition) -> Condition:
        if a > b:
            a, b = b, a
        if a in (ALWAYS, b):
            return b
        if a in (NEVER, negated(b)):
            return NEVER
        if (a, b) not in self._conjunctions:
            self._work.spend(TERM)
            test = self._top(a, b)
            sides = map(self.both, self._branches(a, test), self._branches(b, test))
            self._conjunctions[a, b] = self._node(test, *sides)
        return self._conjunctions[a, b]

    def either(self, a: Condition, b: Condition) -> Condition:
        return negated(self.both(negated(a), negated(b)))

    def restricted(self, condition: Condition, given: Condition) -> Condition:
        """A simpler condition, which is the same wherever `given` holds."""
        if condition <= ALWAYS or given <= ALWAYS:
            return condition
        if condition in (given, negated(given)):
            return ALWAYS if condition == given else NEVER
        if (condition, given) not in self._restrictions:
            self._work.spend(TERM)
            test = self._top(condition, given)
            sides, cases = self._branches(condition, test), self._branches(given, test)
            if NEVER in cases:
                possible = 1 - cases.index(NEVER)
                result = self.restricted(sides[possible], cases[possible])
            elif sides[0] == sides[1]:
                result = self.restricted(condition, self.either(*cases))
            else:
                result = self._node(test, *map(self.restricted, sides, cases))
            self._restrictions[condition, given] = result
        return self._restrictions[condition, given]

    def under(self, given: Condition, value: Expr) -> Expr:
        """The value, without the outer choices that the condition settles."""
        while choice := _as_choice(value):
            test, if_true, if_false = choice
            if test.op is Op.NOT:
                test, if_true, if_false = ~test, if_false, if_true
            if test not in self._of:
                break
            holds = self.both(given, self._of[test])
            if holds not in (given, NEVER):
                break
            value = if_true if holds == given else if_false
        return value


def _as_choice(value: Expr) -> tuple[Expr, ...]:
    """A choice between a truth and a constant, such as a guarded carry, is an AND or an OR."""
    if value.width == 1 and value.op is Op.AND:
        return *value.args, FALSE
    if value.width == 1 and value.op is Op.OR:
        return value.args[0], TRUE, value.args[1]
    return value.args if value.op is Op.SELECT else ()
