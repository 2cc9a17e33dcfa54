"""Compare `time` with the measurements in measured/. It needs no GPU.

score.py report [-v]     the tables of docs/time.md; -v lists each subject that is not held out
score.py counts [-v]     the counts against Nsight Compute's
score.py fit             the [mechanisms] of sassprobe/timing/devices.toml, from the H100's timings
score.py store FOLDER    keep what measure.py wrote there, and report

Emulated samples are kept in build/time-samples, or in --samples. While you work on the model, give
--studied, so that you do not see the subjects that are held out.
"""

import argparse
import json
import lzma
import pickle
import statistics
from pathlib import Path
from typing import NamedTuple

from subjects import HERE, Built, build, cubin_of, subjects

import sassprobe.timing
from sassprobe.measure.theory import find_model
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.timing import calibration
from sassprobe.timing.devices import shipped_target
from sassprobe.timing.estimate import STALLS
from sassprobe.timing.experiments import experiments
from sassprobe.timing.launches import samples_of
from sassprobe.timing.model import estimate
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Toolkit

MEASURED = HERE / "measured"
COUNTS = MEASURED / "h100-counts.json.xz"
LEAST_MICROSECONDS = 20
DIFFERENT = 1.15  # the ratio from which a pair has a faster variant
SAMPLING = (
    "observer",
    "polls",
    "recording",
    "sample",
    "sampling",
)  # the modules that make a sample


class Score(NamedTuple):
    name: str
    is_held_out: bool
    measured: float
    predicted: float
    roofline: float
    bound: str


def recordings():
    """The times of each device that has been measured."""
    for path in sorted(MEASURED.glob("*.json")):
        recording = json.loads(path.read_text())
        times = {name: rounds[0] for name, rounds in recording["times"].items()}
        yield shipped_target(find_model(recording["gpu"])), times


def sample_of(built, folder=None):
    package = Path(sassprobe.timing.__file__).parent
    sources = [(package / f"{name}.py").read_bytes() for name in SAMPLING]
    path = folder and folder / digest(*built, *sources)
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    ((_, sample),) = samples_of(*built, Toolkit())
    if path:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(sample))
    return sample


def roofline(predicted):
    """The longest that DRAM or an arithmetic unit needs at its peak. It is given our bytes."""
    target = predicted.target
    counts = {"memory": predicted.total.dram_bytes, **predicted.operations}
    seconds = max(count / target.model.peaks[unit].per_second for unit, count in counts.items())
    return target.mechanisms.launch_microseconds + 1e6 * seconds


def scored(name, predicted, measured, is_held_out=False):
    figures = measured, predicted.microseconds, roofline(predicted)
    return Score(name, is_held_out, *figures, predicted.bound)


def scores_of(chosen, target, times, folder):
    for subject in chosen:
        predicted = estimate(sample_of(build(subject), folder), target)
        yield scored(subject.name, predicted, times[subject.name], subject.is_held_out)


def errors_of(scores, model):
    return [abs(getattr(score, model) / score.measured - 1) for score in scores]


def pairs_named(scores, model):
    """For each pair whose variants differ, whether the model names the faster one."""
    by_name = {score.name: score for score in scores}
    for a, b in ((a, by_name.get(a.name[:-1] + "b")) for a in scores if a.name.endswith("a")):
        if b and not 1 / DIFFERENT < a.measured / b.measured < DIFFERENT:
            yield (getattr(a, model) - getattr(b, model)) * (a.measured - b.measured) > 0


def row(title, scores):
    long = [score for score in scores if score.measured >= LEAST_MICROSECONDS]
    cells = [title, len(long)]
    for model in ("predicted", "roofline"):
        errors, named = errors_of(long, model), list(pairs_named(scores, model))
        close = statistics.fmean(error <= 0.3 for error in errors)
        cells += f"{statistics.median(errors):.1%}", f"{close:.0%}", f"{sum(named)} of {len(named)}"
    return f"| {' | '.join(map(str, cells))} |"


def report(options):
    chosen = [subject for subject in subjects() if not (options.studied and subject.is_held_out)]
    rows, quantisers = [], []
    for target, times in recordings():
        if options.device and find_model(options.device) != target.model:
            continue
        timed = [subject for subject in chosen if subject.name in times]
        scores = list(scores_of(timed, target, times, options.samples))
        for title, is_held_out in (("held out", True), ("studied", False)):
            if part := [score for score in scores if score.is_held_out == is_held_out]:
                rows.append(row(f"{target.name}, {title}", part))
        for name, is_held_out, measured, predicted, _, bound in scores:
            line = f"{target.name:9}{name:26}{measured:8.1f}{predicted:8.1f}"
            line += f"{predicted / measured - 1:+7.0%}  {bound}"
            if options.verbose and not is_held_out:
                print(line)
            if name.startswith(("quantise.", "search.")):
                quantisers.append(line)
    print("| Subjects | Kernels | Median error | Within 30% | Faster variant | Roofline's median | "
          "Within 30% | Faster variant |\n|---|--:|--:|--:|--:|--:|--:|--:|")  # fmt: skip
    print(*rows, "\nF2I (a) and F2IP (b), measured and predicted:", *quantisers, sep="\n")


def recorded_counts():
    return json.loads(lzma.decompress(COUNTS.read_bytes()))


def counts_beside(predicted, counted):
    """Each count as `time` has it, and as Nsight Compute does."""
    total, occupancy = predicted.total, predicted.occupancy
    _, wavefronts, ideal, _ = map(sum, zip(*counted["instructions"], strict=True))

    def sectors(*kinds):
        return sum(counted[f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum"] for op in kinds)

    warps = occupancy.most_blocks * occupancy.resident_warps // occupancy.resident_blocks
    return {
        "instructions executed": (total.instructions, counted["smsp__inst_executed.sum"]),
        "sectors loaded": (total.load_sectors, sectors("ld")),
        "sectors stored": (total.store_sectors, sectors("st", "red", "atom")),
        "shared wavefronts": (total.wavefronts, wavefronts),
        "bank conflicts": (total.conflicts, wavefronts - ideal),
        "theoretical occupancy": (
            100 * warps / occupancy.most_warps,
            counted["sm__maximum_warps_per_active_cycle_pct"],
        ),
        "L2 bytes": (total.l2_bytes, 32 * counted["lts__t_sectors_srcunit_tex.sum"]),
        "DRAM bytes": (
            total.dram_bytes,
            counted["dram__bytes_read.sum"] + counted["dram__bytes_write.sum"],
        ),
    }


def misplaced(predicted, counted):
    """The share of the executed instructions that `time` has at another address."""
    ours = {cost.instruction.address: cost.cost.instructions for cost in predicted.costs}
    theirs = [executed for executed, *_ in counted["instructions"]]
    apart = (abs(ours.get(INSTRUCTION_BYTES * n, 0) - count) for n, count in enumerate(theirs))
    return sum(apart) / sum(theirs)


def commonest_stall(counted):
    named = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio"
    cycles = {stall: counted[named.format(stall)] for stall in STALLS[:-1]}
    whole = counted["smsp__average_warp_latency_per_inst_issued.ratio"]
    cycles[STALLS[-1]] = whole - sum(cycles.values())
    return max(cycles, key=cycles.get)


def counts(options):
    target, recorded, errors, agreed = shipped_target(find_model("H100")), recorded_counts(), {}, []
    for subject in (subject for subject in subjects() if subject.name in recorded):
        predicted = estimate(sample_of(build(subject), options.samples), target)
        counted, stalls = recorded[subject.name], predicted.total.stalls
        found = {
            name: (ours - theirs) / max(theirs, 1)
            for name, (ours, theirs) in counts_beside(predicted, counted).items()
            if theirs or round(ours)
        }
        found["instructions, address by address"] = misplaced(predicted, counted)
        for name, error in found.items():
            errors.setdefault(name, []).append(abs(error))
        agreed.append(STALLS[stalls.index(max(stalls))] == commonest_stall(counted))
        if options.verbose:
            print(subject.name, *(f"{n} {e:+.0%};" for n, e in found.items() if abs(e) > 0.05))
    print("| Count | Kernels | Median error | Within 1% | Within 10% |\n|---|--:|--:|--:|--:|")
    for name, found in errors.items():
        within = (sum(error <= bound for error in found) for bound in (0.01, 0.1))
        print(
            f"| {name} | {len(found)} | {statistics.median(found):.1%} |",
            *(f"{n} |" for n in within),
        )
    print(f"The commonest stall is the same in {sum(agreed)} of {len(agreed)}.")


def timed_experiments(chosen, times, folder=None):
    cubin = cubin_of(calibration.MECHANISMS)
    return [
        calibration.Timed(
            one, sample_of(Built(cubin, one.kernel, one.launch), folder), times[one.name]
        )
        for one in chosen
    ]


def fit(options):
    target, times = next(pair for pair in recordings() if pair[0].name == "H100 SXM")
    launches = timed_experiments(experiments(target), times, options.samples)
    target = calibration.fit(launches, target)
    for launch, error in zip(launches, calibration.errors_of(launches, target, None), strict=True):
        print(f"# {error:4.0%} {launch.experiment.fits}: {launch.experiment.name}")
    print(*calibration.lines_of(target), sep="\n")


def store(options):
    recording = json.loads((options.folder / "times.json").read_text())
    model = find_model(recording["gpu"])
    wanted = {one.name for one in (*subjects(), *experiments(shipped_target(model)))}
    lines = [
        f"{json.dumps(n)}: {json.dumps(t)}" for n, t in recording["times"].items() if n in wanted
    ]
    head = f'{{"gpu": {json.dumps(recording["gpu"])}, "times": {{\n'
    MEASURED.mkdir(exist_ok=True)
    path = MEASURED / f"{model.name.split()[0].lower()}.json"
    path.write_text(head + ",\n".join(lines) + "\n}}\n")
    if (counted := options.folder / "counts.json").exists():
        COUNTS.write_bytes(lzma.compress(counted.read_bytes()))
    print(f"Wrote {path}.")
    options.device = model.name
    report(options)


def main():
    actions = {"report": report, "counts": counts, "fit": fit, "store": store}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--samples", type=Path, default=HERE.parents[1] / "build" / "time-samples")
    parser.add_argument("--device")
    parser.add_argument("--studied", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    actions[options.action](options)


if __name__ == "__main__":
    main()
