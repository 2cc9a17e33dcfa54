"""How many of the catalogue's pure pairs are proved, and how soon. The targets are 90% and 1 s.

python benchmarks/proofs.py [--arch sm_80,sm_90,sm_120] [--work UNITS] [FILE ...]

Run it with an empty SASSPROBE_CACHE_DIR, or verdicts come from the cache.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from sassprobe.backends.cpu import Cpu
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.gate.check import run
from sassprobe.gate.config import Config
from sassprobe.gate.plan import plan_check
from sassprobe.loading.requests import no_progress
from sassprobe.measure.mode import ANYWHERE
from sassprobe.measure.preparation import Prepared, prepare_steps
from sassprobe.measure.proofs import SHORT_PROOF
from sassprobe.results import FAIL, PASS, Report
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

CATALOGUE = Path(__file__).parents[1] / "probes"


def catalogue_proofs(files, archs, toolkit):
    """The arch, the directive and the job, for each `equals` between two __device__ functions."""
    found = []

    def collect(steps, compiled, *_):
        places = {step: None for step in steps if step.assertion.verb == "equals"}
        for step, prepared in prepare_steps(places, compiled, toolkit, no_progress).items():
            if isinstance(prepared, Prepared) and prepared.proof:
                claim = f"{step.function.name} {step.assertion.text}"
                found.append((str(step.function.arch), claim, prepared.proof))
        return Report()

    with patch("sassprobe.measure.steps.run_steps", collect):
        run(plan_check(Selection.parse(files, archs=archs), Config()), toolkit, ANYWHERE)
    return found


def pure_files():
    return [path for path in sorted(CATALOGUE.rglob("*.cu")) if "sass: equals" in path.read_text()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=pure_files())
    parser.add_argument("--arch", default="sm_80,sm_90,sm_120")
    parser.add_argument("--work", type=int, default=SHORT_PROOF)
    options, toolkit = parser.parse_args(), Toolkit()
    outcomes, cpu = defaultdict(list), Cpu(toolkit)
    for arch, claim, job in catalogue_proofs(options.files, [options.arch], toolkit):
        module = LoadedCubin(cpu, job.cubin)
        start = time.perf_counter()
        answer = job._replace(work=options.work).perform(module, lambda: None)
        outcomes[arch].append((answer.status, time.perf_counter() - start))
        if answer.status is not PASS:
            print(f"{arch} {claim}: {answer.message}")
    for arch, results in outcomes.items():
        proved = sum(status is PASS for status, _ in results)
        median = statistics.median(seconds for _, seconds in results)
        print(f"{arch}: {proved} of {len(results)} proved; the median is {median:.2f} s")
    return any(status is FAIL for results in outcomes.values() for status, _ in results)


if __name__ == "__main__":
    sys.exit(main())
