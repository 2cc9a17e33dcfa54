"""Asking a solver. It runs in a process of its own, which may crash or be stopped."""

from __future__ import annotations

import atexit
import math
import os
import subprocess
import sys
import threading
from enum import Enum
from functools import cache
from importlib import metadata
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

from sassprobe._limits import TOOL_SECONDS
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op
from sassprobe.ir.floats import Mode
from sassprobe.prover.smt import Query, result_format
from sassprobe.prover.solver_process import Reply
from sassprobe.prover.terms import Model
from sassprobe.prover.work import TERM, Work
from sassprobe.toolkit.cache import Cache, digest
from sassprobe.toolkit.process import Child

_PROGRAM = Path(__file__).with_name("solver_process.py")
_CALL = 2  # units of work for any query
_GATES_IN_A_UNIT = 1000  # that a solver builds


class SolverFailed(Unfinished):
    """It says nothing of the query, and so is not cached."""


class Solver(NamedTuple):
    name: str
    step: float  # the units of work for one, in a small query
    doubling_gates: float  # a step costs that much more for each so many gates in the query


BITWUZLA, CVC5 = Solver("bitwuzla", 0.004, 6000), Solver("cvc5", 0.008, math.inf)


class Outcome(Enum):
    IMPOSSIBLE = "unsat"
    UNDECIDED = "unknown"


class _Process(threading.local):
    """One for each thread. It is started when first needed, and again after a crash."""

    def __init__(self) -> None:
        self._owner = 0

    def ask(self, *request: object) -> Reply | str:
        """Text is an error's."""
        if self._owner != os.getpid():
            self._start()
        try:
            self._connection.send(request)
            if not self._connection.poll(min(TOOL_SECONDS.value, 1_000_000)):
                raise SolverFailed(f"the solver ran {TOOL_SECONDS.refusal()}")
            reply: Reply | str = self._connection.recv()
        except BaseException as error:  # after Ctrl-C too, it must not go on
            self._owner = 0
            self._connection.close()
            self._child.stop()
            if not isinstance(error, EOFError | OSError):
                raise
            return "it crashed, or ran out of memory"
        return reply

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, str(_PROGRAM), str(theirs.fileno())]
            silent = subprocess.DEVNULL
            self._child = Child(command, pass_fds=[theirs.fileno()], stdout=silent, stderr=silent)
        atexit.register(self._child.stop)
        self._owner = os.getpid()


_PROCESS = _Process()


@cache
def version_of(solver: Solver) -> str:
    try:
        return metadata.version(solver.name)
    except metadata.PackageNotFoundError:
        return ""


def _gates(term: Expr) -> int:
    """Roughly how large its circuit is."""
    width = max([term.width, *(argument.width for argument in term.args)])
    if isinstance(term.detail, Mode):
        product = 4 * term.detail.format.fraction_bits**2 * (term.op in (Op.FMUL, Op.FMA))
        return product + width * {Op.FMA: 300, Op.FADD: 150}.get(term.op, 50)
    if term.op is Op.MUL:
        factor = term.args[1].value
        return width * (12 * width if factor is None else 8 * factor.bit_count())
    if term.op in (Op.SHL, Op.LSHR, Op.ASHR):
        return 0 if term.args[1].op is Op.CONST else 2 * width * width.bit_length()
    if term.op in (Op.CONST, Op.INPUT, Op.EXTRACT, Op.ZEXT, Op.SEXT, Op.CONCAT, Op.NOT):
        return 0
    return width * (8 if term.op in (Op.ADD, Op.SUB) else 1)


def solve(goal: Expr, solver: Solver, units: float, work: Work, store: Cache) -> Model | Outcome:
    """A model of the goal, if the solver finds one with about this much work."""
    query = Query(goal)
    work.spend(_CALL + 4 * TERM * len(query.terms))
    gates, has_floats = sum(map(_gates, query.terms)), any(map(result_format, query.terms))
    building, step = gates / _GATES_IN_A_UNIT, solver.step * (1 + gates / solver.doubling_gates)
    if building > units or (solver is CVC5 and has_floats):
        return Outcome.UNDECIDED
    if not version_of(solver):
        raise SolverFailed(f"it needs a solver; pip install {solver.name}")
    most_steps = max(1, int(units / step))
    request = solver.name, query.text, query.asked, most_steps
    key = digest("solver", version_of(solver), _PROGRAM.read_bytes(), request)
    if cached := store.get(key):
        reply = cached[0]
    elif isinstance(reply := _PROCESS.ask(*request), str):
        raise SolverFailed(f"{solver.name} failed: {reply}")
    else:
        store.put(key, reply)
    result, steps, numbers = reply
    work.spend(building + min(steps, most_steps) * step)
    if result != "sat":
        return Outcome(result)
    values, model = dict(zip(query.unknowns, numbers, strict=True)), Model()
    for term, value in values.items():
        if term.op is Op.INPUT:
            model.inputs[term] = value
        elif term.op is Op.APPLY:
            model.applications[term.detail, tuple(values[a] for a in term.args)] = value
    # It may rest on a table that the solver was not given.
    return model if model[goal] else Outcome.UNDECIDED
