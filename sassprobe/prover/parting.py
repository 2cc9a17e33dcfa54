"""Finding the first instruction at which two sides part, for a counterexample."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sassprobe.ir.expr import Expr, Op
from sassprobe.prover.any_memory import Contents
from sassprobe.prover.run import Run
from sassprobe.prover.samples import Samples
from sassprobe.prover.verdicts import Computed

_LEAST_AGREEING = 32  # samples, by which two instructions are seen to do the same job


def _computed(run: Run, output: Expr, value_of: Callable[[Expr], int]) -> list[Expr]:
    """The instructions' results that this input's output comes from, in the order of running."""
    reached, pending = set(), [output]
    while pending:
        if (term := pending.pop()) not in reached:
            reached.add(term)
            if term.op is Op.SELECT:
                pending += term.args[0], term.args[2 - value_of(term.args[0])]
            elif not isinstance(term.detail, Contents):  # an address is a claim of its own
                pending += term.args
    return [term for term in run.origins if term in reached and term.args]


def parting(
    runs: tuple[Run, Run],
    outputs: tuple[Expr, Expr],
    value_of: Callable[[Expr], int],
    samples: Samples,
) -> tuple[Computed | None, Computed | None]:
    """The first two results that agree on the samples where the outputs do, but not on this input.

    If there are none, it is each side's first value that the other side does not have.
    """
    ours, theirs = (_computed(*pair, value_of) for pair in zip(runs, outputs, strict=True))
    agreeing = np.flatnonzero(samples[outputs[0].eq(outputs[1])])[: 4 * _LEAST_AGREEING]

    def signature(term: Expr) -> object:
        row = samples[term][agreeing]
        return term if (row == row[0]).all() else (term.width, row.tobytes())

    def first_unmatched(terms: list[Expr], others: list[Expr]) -> Expr | None:
        values, shared = {(other.width, value_of(other)) for other in others}, set(others)
        unmatched = [t for t in terms if (t.width, value_of(t)) not in values]
        return next(iter(unmatched or [t for t in terms if t not in shared][-1:]), None)

    def described(run: Run, term: Expr | None) -> Computed | None:
        if term is None:
            return None
        instruction, value = run.step(run.origins[term]).instruction, value_of(term)
        shown = str(bool(value)).lower() if term.width == 1 else f"{value:#010x}"
        return Computed(str(instruction), instruction.address, str(instruction.source or ""), shown)

    a, b = first_unmatched(ours, theirs), first_unmatched(theirs, ours)
    if len(agreeing) >= _LEAST_AGREEING:
        twins = {signature(term): term for term in reversed(theirs)}
        pairs = ((term, twins.get(signature(term), term)) for term in ours)
        a, b = next((pair for pair in pairs if value_of(pair[0]) != value_of(pair[1])), (a, b))
    return described(runs[0], a), described(runs[1], b)
