"""Predicted cycles against measured ones, on loops that were not used to fit the model.

    python benchmarks/cycles/accuracy.py report [--plot FILE]    from the kept measurements
    python benchmarks/cycles/accuracy.py measure FOLDER [OUT]    on a Hopper GPU, with PyCUDA

FOLDER is what `tiles.py build` made. `measure` keeps each loop's trace beside its cycles, so that
`report` needs neither a GPU nor a compiler.
"""

from __future__ import annotations

import itertools
import json
import lzma
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import click

from sassprobe.analysis.cycles.simulation import simulate
from sassprobe.analysis.cycles.steps import steps_of
from sassprobe.analysis.cycles.trace import Executed
from sassprobe.isa.arch import Arch
from sassprobe.isa.timing import shipped
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.operation import Operation

HERE = Path(__file__).parent
KEPT = HERE / "measured.json.xz"
MIX_SEEDS = range(1000, 1150)  # `calibrate` and the study of the worst cases took those below 400
SETS = {"work": "real kinds of work", "mix": "random mixes", "tile": "Triton and CUTLASS"}
DIFFERENT = 1.1


def group_of(name):
    return name.split("__")[0]


def record(kind, name, trace, cycles, was_studied=False):
    executed = [[str(one.operation), *one[1:]] for one in trace.executed]
    return {"set": kind, "name": name, "studied": was_studied, "cycles": cycles, "trace": executed}


def timed_loops(gpu, toolkit):
    from sassprobe.measure.microbenchmarks import mix
    from sassprobe.measure.timed_loops import clock, compile_loops, main_loops
    from sassprobe.toolkit.compile import compile_source

    mixes = {f"mix_{seed}": mix(seed) for seed in MIX_SEEDS}
    cubins = [("mix", compile_loops(mixes, Arch(90), toolkit))]
    for source in sorted(HERE.glob("work_*.cu")):
        cubins.append(("work", compile_source(toolkit, source, Arch(90)).cubin))
    for kind, cubin in cubins:
        traces = main_loops(cubin, toolkit)
        for name, cycles in clock(gpu, cubin, tuple(traces)).items():
            # A third of the real ones were looked at while the model was made.
            was_studied = kind == "work" and zlib.crc32(group_of(name).encode()) % 3 == 0
            yield record(kind, name, traces[name], cycles, was_studied)


def timed_tiles(folder, toolkit):
    from sassprobe.measure.timed_loops import main_loops
    from sassprobe.sass.launch import Block

    with tempfile.NamedTemporaryFile() as out:
        subprocess.run([sys.executable, HERE / "tiles.py", "time", folder, out.name], check=True)
        rows = sorted(json.loads(Path(out.name).read_text()), key=lambda row: row["name"])
    for number, row in enumerate(rows):
        cubin = (folder / f"{row['name']}.cubin").read_bytes()
        (trace,) = main_loops(cubin, toolkit, Block(row["threads"])).values()
        was_studied = number % 2 == 0  # and so were half of these
        yield record("tile", row["name"], trace, {trace.warps: row["cycles"]}, was_studied)


def kept():
    return json.loads(lzma.decompress(KEPT.read_bytes()))


def executed_of(loop):
    return [Executed(Operation(*parse_text(text)), *rest) for text, *rest in loop["trace"]]


def comparisons(loops):
    """For each timing of a loop that was not studied: what was measured, and each predictor."""
    timing = shipped(90)
    for loop in (each for each in loops if not each["studied"]):
        executed = executed_of(loop)
        for warps, measured in loop["cycles"].items():
            started = time.perf_counter()
            found = simulate(steps_of(executed, timing), timing, int(warps), int(warps))
            yield {
                **{key: loop[key] for key in ("set", "name")},
                "warps": warps,
                "length": len(executed),
                "seconds": time.perf_counter() - started,
                "measured": measured,
                "sassprobe": found.cycles,
                "instruction count": len(executed) * int(warps) / 4,
                "busiest pipe": max(found.loads.values()),
            }


def accuracy(rows, predictor="sassprobe"):
    """The median error, the mean, and the share within 10%."""
    errors = [abs(row[predictor] / row["measured"] - 1) for row in rows]
    within = sum(error <= 0.1 for error in errors) / len(errors)
    return statistics.median(errors), statistics.fmean(errors), within


def pairs(rows, predictor="sassprobe"):
    """Of the variants whose measured cycles differ by 10% or more: named rightly, and all."""
    right = total = 0
    for a, b in itertools.permutations((row for row in rows if "__" in row["name"]), 2):
        is_pair = (group_of(a["name"]), a["warps"]) == (group_of(b["name"]), b["warps"])
        if is_pair and b["measured"] >= DIFFERENT * a["measured"]:
            right, total = right + (a[predictor] < b[predictor]), total + 1
    return right, total


def plot(rows, file):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(5.6, 5))
    for kind, label in SETS.items():
        own = [row for row in rows if row["set"] == kind]
        measured, predicted = ([row[key] for row in own] for key in ("measured", "sassprobe"))
        axes.scatter(measured, predicted, s=9, alpha=0.7, linewidths=0, label=label)
    ends = [min(row["measured"] for row in rows), max(row["measured"] for row in rows)]
    axes.fill_between(ends, *([end * by for end in ends] for by in (0.9, 1.1)), color="#0002", lw=0)
    axes.set(xscale="log", yscale="log", xlabel="measured cycles", ylabel="predicted cycles")
    axes.legend(title="grey: within 10%")
    figure.savefig(file, dpi=110, bbox_inches="tight")


@click.group()
def main():
    pass


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path, default=KEPT)
def measure(folder, out):
    from sassprobe.backends.client import GpuWorker
    from sassprobe.measure.bench import require_device
    from sassprobe.toolkit.discover import Toolkit

    toolkit = Toolkit()
    with GpuWorker(toolkit) as gpu:
        name, loops = require_device(gpu).name, list(timed_loops(gpu, toolkit))
    loops += timed_tiles(folder, toolkit)
    content = {"gpu": name, "tools": toolkit.versions(), "loops": loops}
    out.write_bytes(lzma.compress(json.dumps(content).encode()))


@main.command()
@click.option("--plot", "plot_file", type=Path, help="Needs matplotlib.")
def report(plot_file):
    content = kept()
    rows = list(comparisons(content["loops"]))
    print(content["gpu"], content["tools"])
    for kinds in (("work", "mix"), ("work",), ("mix",), ("tile",)):
        own = [row for row in rows if row["set"] in kinds]
        loops = len({row["name"] for row in own})
        print(f"{' and '.join(SETS[kind] for kind in kinds)}: {loops} loops, {len(own)} timings")
        for predictor in ("sassprobe", "busiest pipe", "instruction count"):
            median, mean, within = accuracy(own, predictor)
            print(f"  {predictor:18} median {median:.1%}, mean {mean:.1%}, {within:.0%} within 10%")
    for predictor in ("sassprobe", "busiest pipe", "instruction count"):
        print("pairs: {} names the faster in {} of {}".format(predictor, *pairs(rows, predictor)))
    seconds = [row["seconds"] for row in rows if 400 <= row["length"] <= 600]
    print(f"loops of 400 to 600 instructions: {1e3 * max(seconds):.0f} ms at most")
    if plot_file:
        plot(rows, plot_file)


if __name__ == "__main__":
    main()
