"""Time the subjects on a Hopper GPU, each with a cold L2, and have Nsight Compute count them.

measure.py build FOLDER     compile everything; this needs no GPU
measure.py time FOLDER      write FOLDER/times.json, with the experiments of `calibrate` too
measure.py count FOLDER     write FOLDER/counts.json, for the subjects that are not held out

`score.py store FOLDER` keeps the results.
"""

import csv
import json
import pickle
import statistics
import subprocess
import sys
import time
from pathlib import Path

from subjects import Built, build, cubin_of, subjects

from sassprobe.backends.client import GpuWorker
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.measure.bench import require_device
from sassprobe.measure.cold_launches import SUPPORT, ColdLaunch
from sassprobe.timing.calibration import MECHANISMS
from sassprobe.timing.devices import find_target
from sassprobe.timing.experiments import experiments
from sassprobe.toolkit.discover import Toolkit

COUNTING_SECONDS = 22
STALLS = ("long_scoreboard", "short_scoreboard", "barrier", "wait")
TOTALS = [
    "smsp__inst_executed.sum",
    *(f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st", "red", "atom")),
    "l1tex__data_pipe_lsu_wavefronts.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "lts__t_sectors_srcunit_tex.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "sm__maximum_warps_per_active_cycle_pct",
    "smsp__average_warp_latency_per_inst_issued.ratio",
    *(f"smsp__average_warps_issue_stalled_{stall}_per_issue_active.ratio" for stall in STALLS),
]
BY_INSTRUCTION = [
    "inst_executed",
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
    "memory_l2_theoretical_sectors_global",
]


def build_all(folder):
    built = {subject.name: build(subject) for subject in subjects()}
    for experiment in experiments(find_target("H100")):
        built[experiment.name] = Built(cubin_of(MECHANISMS), experiment.kernel, experiment.launch)
    jobs = {name: ColdLaunch(cubin_of(SUPPORT), *parts) for name, parts in built.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "jobs.pickle").write_bytes(pickle.dumps(jobs))


def jobs_in(folder):
    return pickle.loads((folder / "jobs.pickle").read_bytes())


def time_all(folder):
    """Each time is the median of the rounds. It is followed by their least and their greatest."""
    times = {}
    with GpuWorker(Toolkit()) as gpu:
        device = require_device(gpu)
        for name, job in jobs_in(folder).items():
            answer = gpu.run(job)
            if rounds := answer.data.get("microseconds", [])[1:]:  # the first one loads the code
                times[name] = [round(pick(rounds), 2) for pick in (statistics.median, min, max)]
                (folder / "times.json").write_text(json.dumps({"gpu": device.name, "times": times}))
            else:
                print(name, answer.message, file=sys.stderr)


def launch_once(folder):
    """This is what Nsight Compute runs."""
    from sassprobe.backends.gpu import Gpu  # which needs PyCUDA

    gpu, began = Gpu(Toolkit()), time.monotonic()
    studied = {subject.name for subject in subjects() if not subject.is_held_out}
    # One of each pair comes first, so that every kind is counted before the time is up.
    for name, job in sorted(jobs_in(folder).items(), key=lambda item: item[0][-1]):
        if name in studied and time.monotonic() - began < COUNTING_SECONDS:
            job._replace(rounds=1).perform(LoadedCubin(gpu, job.cubin), lambda: None)
            with (folder / "launched.txt").open("a") as launched:
                print(name, file=launched)


def count_all(folder):
    names = "|".join({job.kernel for job in jobs_in(folder).values()})
    report, metrics = folder / "counts.ncu-rep", ",".join(TOTALS + BY_INSTRUCTION)
    options = ["--clock-control", "none", "--metrics", metrics, "-k", f"regex:^({names})$"]
    (folder / "launched.txt").write_text("")
    program = [sys.executable, __file__, "launch", folder]
    subprocess.run(["ncu", *options, "-f", "--export", report, *program], check=True)
    for page in ("raw", "source"):
        with (folder / f"{page}.csv").open("w") as file:
            export = ["ncu", "--import", report, "--page", page, "--csv", "--print-units", "base"]
            subprocess.run(export, check=True, stdout=file)
    read_counts(folder)


def read_counts(folder):
    def number(text):
        return float(text.replace(",", "")) if text[:1].isdigit() else 0

    launched = (folder / "launched.txt").read_text().split()
    _units, *totals = csv.DictReader((folder / "raw.csv").read_text().splitlines())
    listings = []
    for row in csv.reader((folder / "source.csv").read_text().splitlines()):
        if row[:1] == ["Address"]:
            listings.append([])
            columns = row
        elif row and row[0] != "Kernel Name":
            cells = dict(zip(columns, row, strict=True))
            listings[-1].append([round(number(cells.get(name, ""))) for name in BY_INSTRUCTION])
    if len(listings) == 2 * len(launched):  # Nsight Compute 2025.3 prints each of them twice
        listings = listings[::2]
    counts = {
        name: {**{metric: number(total[metric]) for metric in TOTALS}, "instructions": listing}
        for name, total, listing in zip(launched, totals, listings, strict=True)
    }
    (folder / "counts.json").write_text(json.dumps(counts))


if __name__ == "__main__":
    actions = {"build": build_all, "time": time_all, "launch": launch_once, "count": count_all}
    actions[sys.argv[1]](Path(sys.argv[2]))
