"""The program that runs the solvers. It answers one query after another, until its pipe closes.

It is run by its path and imports nothing of ours, so that it starts quickly.
"""

from __future__ import annotations

import resource
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection

_MOST_BYTES = 6 << 30
# A result, the steps that it took, and the values that were asked for if it is "sat".
Reply = tuple[str, int, list[int]]


def _bitwuzla(text: str, asked: Sequence[str], most_steps: int) -> Reply:
    import bitwuzla

    steps = 0

    def is_over() -> bool:
        nonlocal steps
        steps += 1
        return steps > most_steps

    options = bitwuzla.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    parser = bitwuzla.Parser(bitwuzla.TermManager(), options)
    parser.configure_terminator(is_over)
    parser.parse(f"(set-logic QF_UFBVFP)\n{text}", True, False)
    solver = parser.bitwuzla()
    result = str(solver.check_sat())
    terms = map(parser.parse_term, asked if result == "sat" else ())
    return result, steps, [int(solver.get_value(term).value(2), 2) for term in terms]


def _cvc5(text: str, asked: Sequence[str], most_steps: int) -> Reply:
    """It works on whole numbers, which suits products."""
    import cvc5

    solver = cvc5.Solver(cvc5.TermManager())
    for option in ("produce-models=true", "solve-bv-as-int=sum", f"rlimit-per={most_steps}"):
        solver.setOption(*option.split("="))
    parser, language = cvc5.InputParser(solver), cvc5.InputLanguage.SMT_LIB_2_6
    parser.setStringInput(language, f"(set-logic ALL)\n{text}", "query")
    while not (command := parser.nextCommand()).isNull():
        if complaint := command.invoke(solver, parser.getSymbolManager()):
            raise ValueError(complaint)
    result = solver.checkSat()
    steps = solver.getStatistics()["resource::resourceUnitsUsed"]["value"]
    if not result.isSat():
        return "unsat" if result.isUnsat() else "unknown", steps, []
    parser.setStringInput(language, " ".join(asked), "asked")
    values = [solver.getValue(parser.nextTerm()) for _ in asked]
    return "sat", steps, [int(value.getBitVectorValue(), 2) for value in values]


def serve(connection: Connection) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, hard))
    solvers = {"bitwuzla": _bitwuzla, "cvc5": _cvc5}
    while True:
        try:
            name, *query = connection.recv()
        except EOFError:
            return
        try:
            connection.send(solvers[name](*query))
        except Exception as error:  # the caller shows it
            connection.send(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    del sys.path[0]  # this folder, whose files must not hide libraries
    serve(Connection(int(sys.argv[1])))
