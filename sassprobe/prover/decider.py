"""Deciding whether terms can differ, by the cheapest means first.

Normalise; try samples; prove inner values equal and merge them; expand polynomials; sweep; and only
then ask a solver.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sassprobe.ir.expr import (
    FALSE,
    TRUE,
    Expr,
    Op,
    inputs_of,
    substitute,
    variable,
    walk,
)
from sassprobe.prover.algebra import are_equal_polynomials, suits_algebra
from sassprobe.prover.cases import cases_of
from sassprobe.prover.choices import with_choices_merged
from sassprobe.prover.claims import Claim, generalisations
from sassprobe.prover.merger import Merger
from sassprobe.prover.nans import NanSteps
from sassprobe.prover.normaliser import Normaliser
from sassprobe.prover.samples import Samples
from sassprobe.prover.solver import BITWUZLA, CVC5, Outcome, solve
from sassprobe.prover.speculation import goal_or_dependence
from sassprobe.prover.splitting import anonymous, by_small_input, input_bits
from sassprobe.prover.sweeps import Sweep
from sassprobe.prover.terms import (
    Model,
    all_of,
    conjuncts,
    is_hard,
    is_product,
    needed_bits,
)
from sassprobe.prover.work import TERM, Work
from sassprobe.toolkit.cache import Cache

_GLANCE, _LOOK = 100, 400  # units of work, for an inner pair and for a first try at a claim
_GROWTH = 6  # of the work, from one try to the next
_ROUND = 16  # what a round of tries may cost in all, in multiples of the work for one
_FEW_INPUTS = 8  # among which idle ones are looked for
_SHORT_SWEEP = 1200  # units of work. Looking for a cheaper proof could cost as much.


class Decider:
    def __init__(self, work: Work, store: Cache, any_nan: bool = False, cores: int = 1) -> None:
        """With `any_nan`, a claim holds if arithmetic gave its second side a NaN, and both are."""
        self.work, self._store, self._cores = work, store, cores
        self._nan_steps, self._any_nan = NanSteps(any_nan), any_nan
        self.samples, self._normalised = Samples(work, store), Normaliser(work)
        self._impossible: set[Expr] = set()
        self._tried: dict[Expr, float] = {}  # with how much work, and in vain
        self._expanded: dict[Expr, float] = {}  # the same, as polynomials
        self._sweeps: dict[Expr, Sweep] = {}
        self.most_swept_bits = 0

    def may_hold(self, truth: Expr) -> bool:
        """False only if a short search proves that it cannot."""
        if truth.op is Op.CONST:
            return truth is TRUE
        (goal,) = self._normalised([truth])
        return self._search(goal, _LOOK) is not Outcome.IMPOSSIBLE

    def example(self, truth: Expr) -> Model | None:
        """None if there is none. Raises Unfinished if that cannot be decided."""
        return self.counterexample([Claim(truth, FALSE)])

    def counterexample(self, claims: Sequence[Claim], assuming: Expr = TRUE) -> Model | None:
        """None if every claim holds wherever the assumption does. Raises Unfinished otherwise."""
        claims = [claim for claim in claims if claim.a is not claim.b]
        facts = conjuncts(self._normalised(self._nan_steps([assuming]))[0])
        settled = {~fact: FALSE for fact in facts} | dict.fromkeys(facts, TRUE)

        def posed(claim: Claim) -> Claim:
            a, b = sides = self._normalised(claim[:2])
            is_open = facts and a is not b
            return claim.with_sides(
                self._normalised(substitute(sides, settled)) if is_open else sides
            )

        open_claims = []  # each in its forms, of which any one is enough
        for claim in claims:
            sides = self._nan_steps(claim[:2])
            if claim.exceeds and (of := claim.exceeds.format):
                sides = [self._nan_steps.bare(side, of) for side in sides]
            loose = strict = posed(claim.with_sides(sides))
            if self._any_nan and strict.a is not strict.b:
                loose = posed(self._nan_steps.loosened(claim.with_sides(sides)))
            if loose.a is loose.b:
                continue
            goal = all_of([*facts, loose.fails])
            if (sample := self.samples.witness(goal)) is not None:
                return self.samples.model(sample, [goal])
            # Loosening mixes the sides' terms, which makes them harder to merge.
            is_likely = self.samples.witness(all_of([*facts, strict.fails])) is None
            open_claims.append([strict, loose] if is_likely and strict != loose else [loose])
        merger = Merger(self, facts)
        for forms in open_claims:
            proofs = (self._decide(form, facts, merger) is None for form in forms[:-1])
            if not any(proofs) and (model := self._decide(forms[-1], facts, merger)):
                return model
        return None

    def _decide(self, claim: Claim, facts: list[Expr], merger: Merger) -> Model | None:
        goal = self.normalised(all_of([*facts, claim.fails]))
        if self._sweep_cost(goal) <= min(_SHORT_SWEEP, self.work.left):
            found = self._settle(claim, facts, _LOOK)
            if found is not Outcome.UNDECIDED:
                return found if isinstance(found, Model) else None
        claim = with_choices_merged(self, claim, facts, _GLANCE)
        units, is_thorough = float(_LOOK), False
        while True:
            claim = merger.merged(claim, max(_GLANCE, units / 8), is_thorough)
            found = self.attempt(claim, facts, units)
            units, is_thorough = units * _GROWTH, True
            if found is Outcome.UNDECIDED:
                # The next round asks many questions, and may be in vain. A sweep is sure to end.
                found = self._sweep_claim(claim, facts, min(_ROUND * units, self.work.left))
            if found is not Outcome.UNDECIDED:
                return found if isinstance(found, Model) else None
            if units >= _GROWTH * self.work.limit:
                raise self.work.exhausted()

    def _sweep_claim(self, claim: Claim, facts: list[Expr], units: float) -> Model | Outcome:
        goal = test = self.normalised(all_of([*facts, claim.fails]))
        if any(term.op is Op.APPLY for term in walk([goal])):
            return self._sweep_loaded(claim, facts, units)
        if self._sweep_cost(goal) == math.inf and len(leaves := inputs_of([goal])) <= _FEW_INPUTS:
            tests = {leaf: goal_or_dependence(goal, [leaf]) for leaf in leaves}
            idle = [leaf for leaf in leaves if self.samples.witness(tests[leaf]) is None]
            test = goal_or_dependence(goal, idle)
        self._sweep_of(test).plan()
        if self._sweep_cost(test) > min(units, self.work.left):
            return Outcome.UNDECIDED
        found = self._sweep(test)
        return Outcome.UNDECIDED if isinstance(found, Model) and not found[goal] else found

    def _sweep_loaded(self, claim: Claim, facts: list[Expr], units: float) -> Model | Outcome:
        """Sweep the values that a kernel loads, and only then look for a thread that loads them."""
        loads = [term for term in walk([claim.fails]) if term.op is Op.APPLY]
        stand_ins = {load: variable(("loaded", n), load.width) for n, load in enumerate(loads)}
        (goal,) = substitute([claim.fails], stand_ins)
        if not loads or self._sweep_cost(goal) > units or self.samples.witness(goal) is not None:
            return Outcome.UNDECIDED
        if not isinstance(found := self._sweep(goal), Model):
            return found
        meant = {stand_in: load for load, stand_in in stand_ins.items()}
        pins = (meant.get(leaf, leaf).eq(found[leaf]) for leaf in inputs_of([goal]))
        model = self._search(all_of([*facts, *pins]), _LOOK)
        return model if isinstance(model, Model) and model[claim.fails] else Outcome.UNDECIDED

    def plain(self, term: Expr) -> Expr:
        """As a claim about it would be posed."""
        return self.normalised(self._nan_steps([term])[0])

    def normalised(self, term: Expr) -> Expr:
        return self._normalised([term])[0]

    def plainest(self, term: Expr) -> Expr:
        """Itself, or the constant that it is seen to be."""
        return normal if (normal := self.normalised(term)).op is Op.CONST else term

    def attempt(self, claim: Claim, facts: list[Expr], units: float) -> Model | Outcome:
        cases = [case.with_sides(self._normalised(case[:2])) for case in cases_of(claim)]
        if cases and all(self._attempt(case, facts, units) is Outcome.IMPOSSIBLE for case in cases):
            return Outcome.IMPOSSIBLE
        return self._attempt(claim, facts, units)

    def _attempt(self, claim: Claim, facts: list[Expr], units: float) -> Model | Outcome:
        if claim.a is claim.b:
            return Outcome.IMPOSSIBLE
        # A model of something more general may be no counterexample, so only a proof counts.
        exact = self.normalised(all_of([*facts, claim.fails]))
        for general, relevant in generalisations(claim, facts, self._normalised.clear_bits):
            self.work.spend(3 * TERM * sum(1 for _ in walk(general[:2])))
            is_same = self.normalised(all_of([*relevant, general.fails])) is exact
            if not is_same and self._settle(general, relevant, units) is Outcome.IMPOSSIBLE:
                return Outcome.IMPOSSIBLE
        return self._settle(claim, facts, units)

    def _settle(self, claim: Claim, facts: list[Expr], units: float) -> Model | Outcome:
        goal = self.normalised(all_of([*facts, claim.fails]))
        if claim.exceeds is None and self.samples.witness(goal) is None:
            if self._follows_by_algebra(claim, units):
                return Outcome.IMPOSSIBLE
            if pieces := self._pieces(claim, facts, units):
                found = (self._search(piece, units) for piece in pieces)
                failing = (f for f in found if f is not Outcome.IMPOSSIBLE)
                return next(failing, Outcome.IMPOSSIBLE)
        return self._search(goal, units)

    def _pieces(self, claim: Claim, facts: list[Expr], units: float) -> list[Expr]:
        """A goal for each field of a packed result, if each has far fewer inputs than the whole."""
        whole = self.normalised(all_of([*facts, claim.fails]))
        splits = []
        for width in (16, 8):
            if claim.a.width > width and claim.a.width % width == 0:
                pieces = map(Expr.ne, claim.a.split(width), claim.b.split(width))
                splits.append([self.normalised(all_of([*facts, piece])) for piece in pieces])
        goals = min(splits, key=lambda split: max(map(input_bits, split)), default=[whole])
        bits = max(map(input_bits, goals))
        if bits == input_bits(whole):
            return []
        if 2 * bits <= input_bits(whole):
            return goals
        is_cheaper = sum(map(self._sweep_cost, goals)) < min(units, self._sweep_cost(whole))
        return goals if is_cheaper else []

    def _follows_by_algebra(self, claim: Claim, units: float) -> bool:
        if not suits_algebra(claim.a, claim.b):
            return False
        form = anonymous(claim.fails)
        if form not in self._impossible and self._expanded.get(form, 0) < units:
            self._expanded[form] = units
            if are_equal_polynomials(claim.a, claim.b, min(units, self.work.left / 2), self.work):
                self._impossible.add(form)
        return form in self._impossible

    def _search(self, goal: Expr, units: float) -> Model | Outcome:
        if goal is FALSE or goal in self._impossible:
            return Outcome.IMPOSSIBLE
        if (sample := self.samples.witness(goal)) is not None:
            return self.samples.model(sample, [goal])
        pruned, masks = needed_bits(goal)
        form = anonymous(pruned)
        if form in self._impossible:
            return Outcome.IMPOSSIBLE
        if self._tried.get(form, 0) >= units:
            return Outcome.UNDECIDED
        found = self._prove_each(by_small_input(pruned, masks), units) or self._prove(pruned, units)
        if found is Outcome.IMPOSSIBLE:
            self._impossible |= {goal, form}
        elif found is Outcome.UNDECIDED:
            self._tried[form] = units
        return found

    def _prove_each(self, cases: list[Expr], units: float) -> Outcome | None:
        """None unless there are cases, and none of them can hold."""
        outcomes = (self._search(self.normalised(case), units / len(cases)) for case in cases)
        is_proved = cases and all(outcome is Outcome.IMPOSSIBLE for outcome in outcomes)
        return Outcome.IMPOSSIBLE if is_proved else None

    def _prove(self, goal: Expr, units: float) -> Model | Outcome:
        if goal.op is Op.CONST:
            return Model() if goal is TRUE else Outcome.IMPOSSIBLE
        work, cost = self.work, self._sweep_cost(goal)
        # A sweep is sure to end, so it may cost more than a solver is allowed.
        can_sweep = cost <= min(_GROWTH * units, work.left)
        found: Model | Outcome = Outcome.UNDECIDED
        if not can_sweep or cost > _GLANCE:
            allowed = min(units, cost / 4, (work.left - cost) / 4) if can_sweep else units
            allowed = min(allowed, work.left / 2)
            tries = [(BITWUZLA, allowed)]
            if allowed > _GLANCE and any(map(is_product, walk([goal]))):
                tries[:0] = (BITWUZLA, _GLANCE), (CVC5, allowed / 2)
            for solver, share in tries:
                if found is Outcome.UNDECIDED:
                    found = solve(goal, solver, min(share, work.left / 2), work, self._store)
        if found is Outcome.UNDECIDED and can_sweep and cost <= work.left:
            return self._sweep(goal)
        return found

    def _sweep_of(self, goal: Expr) -> Sweep:
        """It is planned at once if the goal has operators with which a solver would struggle."""
        goal, _ = needed_bits(goal)
        if goal not in self._sweeps:
            self._sweeps[goal] = Sweep(goal, self.work, self._store)
            if any(map(is_hard, walk([goal]))):
                self._sweeps[goal].plan()
        return self._sweeps[goal]

    def _sweep_cost(self, goal: Expr) -> float:
        return self._sweep_of(goal).cost

    def _sweep(self, goal: Expr) -> Model | Outcome:
        sweep = self._sweep_of(goal)
        found = sweep.run(self._cores)
        if sweep.tries_every_input:
            self.most_swept_bits = max(self.most_swept_bits, sweep.bits)
        return found or Outcome.IMPOSSIBLE
