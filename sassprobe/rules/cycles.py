"""`limit cycles`: a loop's prediction, as a rule needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.rules.metrics import Measured
from sassprobe.rules.scopes import Part

_COSTLIEST = 6  # instructions, to quote


class Predicted(NamedTuple):
    """What stands behind the figure."""

    warps: int
    warps_are_assumed: bool
    calibrated: bool
    bound_by: str
    inner_loops: int  # each is taken once
    left_out: tuple[str, ...]  # the slow paths, in words

    def caveats(self, arch: Arch | None) -> Iterator[str]:
        if self.warps_are_assumed:
            yield (
                f"assumed {self.warps} resident warps for cycles; give the real number with "
                "--warps or `// sass: warps`"
            )
        if not self.calibrated:
            yield f"cycles on {arch} are uncalibrated; `sassprobe calibrate` measures that GPU"
        if self.inner_loops:
            yield "cycles take each inner loop once, however often it runs"
        yield from (f"cycles leave out {slow_path}" for slow_path in self.left_out)


def cycles_in(part: Part, body: Body, holds: Callable[[float], bool]) -> tuple[Measured, Predicted]:
    from sassprobe.analysis.cycles.prediction import Basis, LoopModel  # it loads NumPy

    assert part.whole_loop
    model = LoopModel(body, part.whole_loop)
    found = model.predict()
    verdict = holds(found.cycles)
    if model.unknown_conflicts and verdict != holds(worst := model.with_worst_conflicts()):
        raise InputError(
            f"it takes {found.cycles:.0f} to {worst:.0f} cycles, since the bank conflicts of "
            f"{model.unknown_conflicts[0]:#06x} are not known; `show --annotate` says why, and "
            "--block may settle it"
        )
    if model.calls_unnamed:
        least = LoopModel(body, part.whole_loop, unnamed_are_slow=True).cycles()
        if verdict != holds(least):
            raise InputError(
                f"it takes {least:.0f} to {found.cycles:.0f} cycles, since cuobjdump's listing "
                "does not say whether the subroutine that it calls is a slow path; use the binary"
            )
    warps, basis = found.residents
    path = model.trace.path
    predicted = Predicted(
        warps,
        basis is not Basis.GIVEN,
        found.is_calibrated,
        found.cause.text,
        path.inner_loops,
        tuple(dict.fromkeys(choice.left_out for choice in path.choices if choice.left_out)),
    )
    return Measured(round(found.cycles), list(found.costs)[:_COSTLIEST]), predicted
