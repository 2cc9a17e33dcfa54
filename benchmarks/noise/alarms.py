"""How many occupancy and cycle alarms are real, by timings on a Hopper GPU that are kept.

    python benchmarks/noise/alarms.py

Real means 5% slower or more. Occupancy: each kernel of occupancy.json, at each two numbers of
resident warps; every kind of kernel weighs the same. Cycles: each variant of a loop in
benchmarks/cycles against each other one, with 4, 8 and 16 warps.
"""

import itertools
import json
import lzma
from collections import Counter
from pathlib import Path

from timings import KEPT, losses

from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profiling import demand_for, profiles_of
from sassprobe.compare.regressions import costs_occupancy, regressions
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import no_progress
from sassprobe.loading.survey import survey_batches
from sassprobe.sass.launch import Block, Launch
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

LOOPS = Path(__file__).parents[1] / "cycles"
REAL = 1.05


def tell(what, rows):
    """Each row has a weight, whether it raised an alarm, and whether it was slower."""
    alarms, slower = (sum(row[0] for row in rows if row[column]) for column in (1, 2))
    both = sum(weight for weight, alarmed, is_slower in rows if alarmed and is_slower)
    count = sum(alarmed for _, alarmed, _ in rows)
    print(f"{what}: {both / alarms:.0%} of {count} alarms are real; they find {both / slower:.0%}")


def occupancy(tolerance):
    rows = list(losses(json.loads(KEPT.read_text())["kernels"]))
    kinds = Counter(kind for kind, *_ in rows)
    return [
        (1 / kinds[kind], costs_occupancy(before, after, tolerance), ratio >= REAL)
        for kind, before, after, ratio in rows
    ]


def cycles(tolerance):
    kept = json.loads(lzma.decompress((LOOPS / "measured.json.xz").read_bytes()))["loops"]
    measured = {loop["name"]: loop["cycles"] for loop in kept}
    sources, toolkit, rows = tuple(sorted(LOOPS.glob("work_*.cu"))), Toolkit(), []
    targets = Selection.parse(sources, ["sm_90"], ["*__*"])

    def look(batch):
        profiles = profiles_of(batch, {}, toolkit.jobs, no_progress)
        return zip((loaded.function.symbol for loaded in batch), profiles, strict=True)

    for warps in (4, 8, 16):
        launch = Launch(Block(32 * warps), warps)
        selection = Selection(targets.targets, targets.archs, targets.kernels, launch=launch)
        found = survey_batches(selection, demand_for(True), look, toolkit)[0]
        profiles = {name: profile for name, profile in found if name in measured}
        for old, new in itertools.permutations(profiles, 2):
            if old.split("__")[0] == new.split("__")[0]:
                worse = regressions(profiles[old], profiles[new], Arch(90), tolerance)
                is_slower = measured[new][str(warps)] >= REAL * measured[old][str(warps)]
                rows.append((1, any(found.kind == "cycles" for found in worse), is_slower))
    return rows


if __name__ == "__main__":
    tell("occupancy, by default", occupancy(Tolerance()))
    for share in (0, 0.25, 0.5):
        tell(f"occupancy = {share}", occupancy(Tolerance(occupancy=share)))
    tell("cycles, by default", cycles(Tolerance()))
