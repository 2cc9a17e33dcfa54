"""What `sanitize` and compute-sanitizer find when a barrier, a wait or a fence is deleted.

    python benchmarks/sanitizer/deletions.py FOLDER [JUDGE...] [--only GLOB] [--seconds N]

FOLDER keeps the cubins and the verdicts, so the judges that need a Hopper GPU can run elsewhere.
A deletion matters if the kernel then gives a wrong result, faults or hangs, under `emulator` or
on the `gpu`. Neither of those two judges uses the sanitizer.
"""

import argparse
import json
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from cases import all_cases

from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.protocol import Fault
from sassprobe.errors import SassprobeError
from sassprobe.toolkit.discover import Toolkit

TOOLS = ("racecheck", "synccheck", "memcheck", "initcheck")
JUDGES = ("gpu", *TOOLS, "sanitize", "emulator")
ON_CPU = ("sanitize", "emulator")
GPU_REPEATS, BATCH = 5, 40
START_SECONDS, CPU_SECONDS, GPU_SECONDS = 30, 120, 8


def backend_for(judge):
    """These load LLVM or PyCUDA, and a machine may have only one of them."""
    if judge in ON_CPU:
        from sassprobe.backends.cpu import Cpu
        from sassprobe.backends.sanitizing import SanitizingCpu

        return (SanitizingCpu if judge == "sanitize" else Cpu)(Toolkit(jobs=1))
    from sassprobe.backends.gpu import Gpu

    return Gpu(Toolkit())


def verdict_of(case, backend, judge):
    backend.hazards = ()
    try:
        for _ in range(GPU_REPEATS if judge == "gpu" else 1):
            case.solve(Kernel(LoadedCubin(backend, case.code), case.kernel))
    except Fault as fault:
        return f"found: {backend.hazards[0].summary}" if backend.hazards else f"fault: {fault}"
    except SassprobeError as error:
        return f"error: {error}"
    except AssertionError:
        return "wrong"
    return "quiet"


def serve(folder, judge, names):
    """In a child process, since a fault or a hang ruins its context."""
    cases, backend = pickle.loads((folder / "cases.pickle").read_bytes()), backend_for(judge)
    print("@ready", flush=True)
    for name in names:
        verdict = verdict_of(cases[name], backend, judge)
        time.sleep(0.03 * (judge in TOOLS))  # so that the tool's report comes first
        print("\n@verdict", verdict.splitlines()[0][:200], flush=True)
        if verdict.startswith(("fault", "error")) and judge not in ON_CPU:
            break
    os._exit(0)


def next_verdict(child, seconds):
    """What the child says next, unless compute-sanitizer has complained before that."""
    complaint, end = "", time.monotonic() + seconds
    while select.select([child.stdout], [], [], max(end - time.monotonic(), 0))[0]:
        line = child.stdout.readline().decode(errors="replace")
        words = line.strip("= \n")
        if line.startswith("=====") and words and not words.startswith("COMPUTE-SAN"):
            complaint = complaint or f"found: {words[:200]}"
        elif line.startswith("@") or not line:
            return line[1:].removeprefix("verdict").strip() or "crashed", complaint
    return "hung", complaint


def judge_batch(folder, judge, names, deadline):
    command = [sys.executable, __file__, folder, judge, "--serve"]
    if judge in TOOLS:
        options = "--print-limit", "0", "--show-backtrace", "no", "--report-api-errors", "no"
        command = ["compute-sanitizer", "--tool", judge, *options, *command]
    while names and time.monotonic() < deadline:
        child = subprocess.Popen(
            [*command, *names], stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        try:
            if (greeting := next_verdict(child, START_SECONDS))[0] != "ready":
                raise RuntimeError(f"{judge} did not start: {greeting}")
            while names and time.monotonic() < deadline:
                verdict, complaint = next_verdict(
                    child, CPU_SECONDS if judge in ON_CPU else GPU_SECONDS
                )
                with open(folder / "verdicts.jsonl", "a") as log:
                    print(json.dumps([names.pop(0), judge, complaint or verdict]), file=log)
                is_sound = judge in ON_CPU or not verdict.startswith(("fault", "error"))
                if verdict in ("hung", "crashed") or not is_sound:
                    break
        finally:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def summarise(cases, verdicts):
    def says(name, judges, *words):
        return any(verdicts.get((name, judge), "").startswith(words) for judge in judges)

    def row(title, names):
        found = (sum(says(name, by, "found") for name in names) for by in (["sanitize"], TOOLS))
        unjudged = sum((name, j) not in verdicts for name in names for j in ("sanitize", *TOOLS))
        print("{:28}{:>6}{:>10}{:>19}{:>14}".format(title, len(names), *found, unjudged))

    deletions = [name for name in cases if "@" in name]
    shown = [n for n in deletions if says(n, ("emulator", "gpu"), "wrong", "fault", "hung")]
    print("                             cases  sanitize  compute-sanitizer  runs missing")
    row("healthy kernels", [n for n in cases if "@" not in n and not n.endswith("_bad")])
    row("faults of hazards.cu", [name for name in cases if name.endswith("_bad")])
    row("deletions that matter", shown)
    row("other deletions", [name for name in deletions if name not in shown])
    for name in shown:
        if not says(name, ["sanitize"], "found"):
            print("missed:", name, cases[name].about, verdicts.get((name, "sanitize")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("judges", nargs="*", metavar="JUDGE", help=", ".join(JUDGES))
    parser.add_argument("--only", metavar="GLOB", nargs="+", help="judge these cases again")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--serve", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    folder, deadline = given.folder, time.monotonic() + given.seconds
    if given.serve:
        serve(folder, given.judges[0], given.serve)
    folder.mkdir(exist_ok=True)
    if not (folder / "cases.pickle").exists():
        (folder / "cases.pickle").write_bytes(pickle.dumps(all_cases(folder, Toolkit())))
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    (folder / "verdicts.jsonl").touch()

    def read_verdicts():
        rows = map(json.loads, (folder / "verdicts.jsonl").read_text().splitlines())
        return {(name, judge): verdict for name, judge, verdict in rows}

    known = read_verdicts()
    with ThreadPoolExecutor(given.jobs) as pool:
        runs = []
        for judge in given.judges:
            names = [name for name in cases if (name, judge) not in known]
            if given.only:
                names = [name for name in cases if any(fnmatch(name, g) for g in given.only)]
            count = -(-len(names) // BATCH)
            runs += (
                pool.submit(judge_batch, folder, judge, names[first::count], deadline)
                for first in range(count)
            )
    for run in runs:
        run.result()
    summarise(cases, read_verdicts())


if __name__ == "__main__":
    main()
