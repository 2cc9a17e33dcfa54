"""What `sanitize` and compute-sanitizer find when a barrier, a wait or a fence is deleted.

    python benchmarks/sanitizer/deletions.py FOLDER [JUDGE...] [--only GLOB] [--seconds N]

FOLDER keeps the cubins and the verdicts, so the judges that need a Hopper GPU can run elsewhere.
A deletion matters if the kernel then gives a wrong result, faults or hangs, under `emulator` or
on the `gpu`. Neither of those two judges uses the sanitizer. The processes are shared out among
the judges as they are named, so name a slow one twice.

`hopper.jsonl` has Hopper's verdicts, with compute-sanitizer 2025.3.1, on the code of nvcc 13.0 and
Triton 3.9. To use them, copy it to FOLDER/verdicts.jsonl.
"""

import argparse
import json
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from cases import all_cases
from judges import JUDGES, TOOLS, Judge

from sassprobe.toolkit.discover import Toolkit


class Verdicts:
    """By case and judge. Each is written down at once, since a run may be cut short."""

    def __init__(self, path):
        path.touch()
        self._path = path
        rows = map(json.loads, path.read_text().splitlines())
        self.known = {(name, judge): verdict for name, judge, verdict in rows}

    def add(self, name, judge, verdict):
        self.known[name, judge] = verdict
        with open(self._path, "a") as log:
            print(json.dumps([name, judge, verdict]), file=log)

    def says(self, name, judges, *words):
        return any(self.known.get((name, judge), "").startswith(words) for judge in judges)

    def matters(self, name):
        is_shown = self.says(name, ("emulator", "gpu"), "wrong", "fault", "hung")
        return is_shown if "@" in name else name.endswith("_bad")

    def is_settled_for_tools(self, name):
        return self.says(name, TOOLS, "found") or all((name, tool) in self.known for tool in TOOLS)


class Agenda:
    """The cases that each judge has yet to see."""

    def __init__(self, pending, verdicts, deadline):
        self._pending, self._verdicts, self._deadline = pending, verdicts, deadline
        self._lock = threading.Lock()

    def take(self, judge):
        with self._lock:
            names = [name for name in self._pending[judge] if self._can_tell(judge, name)]
            if not names or time.monotonic() > self._deadline:
                return None
            name = min(names, key=self._rank)
            self._pending[judge].remove(name)
            return name

    def _can_tell(self, judge, name):
        """One tool's finding is enough, and so is one sign that a deletion matters."""
        if judge in TOOLS:
            return not self._verdicts.says(name, TOOLS, "found")
        return judge != "gpu" or ("@" in name and not self._verdicts.matters(name))

    def _rank(self, name):
        """Faults come first, and then healthy kernels. A hang is slow, so it waits for both."""
        if self._verdicts.says(name, JUDGES, "hung"):
            return 2
        if self._verdicts.matters(name):
            return 0
        return 3 if "@" in name else 1


def work(folder, judges, agenda, verdicts):
    for name_of_judge in judges:
        with Judge(folder, name_of_judge) as judge:
            while name := agenda.take(name_of_judge):
                verdicts.add(name, name_of_judge, judge.verdict_of(name))


def summarise(cases, verdicts):
    def row(title, names):
        ours = sum(verdicts.says(name, ["sanitize"], "found") for name in names)
        settled = list(filter(verdicts.is_settled_for_tools, names))
        theirs = sum(verdicts.says(name, TOOLS, "found") for name in settled)
        print(f"{title:28}{len(names):>6}{ours:>10}{theirs:>12} of {len(settled)}")

    faults = list(filter(verdicts.matters, cases))
    others = [name for name in cases if name not in faults]
    print("                             cases  sanitize  compute-sanitizer")
    row("healthy kernels", [name for name in others if "@" not in name])
    for source in ("hazards", "ordinary"):
        row(f"faults of {source}.cu", [name for name in faults if name.startswith(source)])
    row("deletions that matter", [name for name in faults if "@" in name])
    row("other deletions", [name for name in others if "@" in name])
    for name in faults:
        if not verdicts.says(name, ["sanitize"], "found"):
            print("missed:", name, cases[name].about, verdicts.known.get((name, "sanitize")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("judges", nargs="*", metavar="JUDGE", help=", ".join(JUDGES))
    parser.add_argument("--only", metavar="GLOB", nargs="+", help="judge these cases again")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    folder, judges, deadline = given.folder, given.judges, time.monotonic() + given.seconds
    folder.mkdir(exist_ok=True)
    if not (folder / "cases.pickle").exists():
        (folder / "cases.pickle").write_bytes(pickle.dumps(all_cases(folder, Toolkit())))
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    verdicts = Verdicts(folder / "verdicts.jsonl")

    def is_pending(name, judge):
        if given.only:
            return any(fnmatch(name, glob) for glob in given.only)
        return (name, judge) not in verdicts.known

    pending = {judge: [name for name in cases if is_pending(name, judge)] for judge in judges}
    agenda, runs = Agenda(pending, verdicts, deadline), []
    with ThreadPoolExecutor(given.jobs) as pool:
        for job in range(given.jobs if judges else 0):
            first = job % len(judges)
            runs.append(pool.submit(work, folder, judges[first:] + judges, agenda, verdicts))
    summarise(cases, verdicts)
    for run in runs:
        run.result()


if __name__ == "__main__":
    main()
