"""The prover's targets, on the catalogue.

    python benchmarks/proofs.py catalogue   90% of the pure pairs proved, with a median under 1 s
    python benchmarks/proofs.py mutants     no false proof
    python benchmarks/proofs.py gemm        64x64x64, tiled against plain, in under a minute

Times are CPU seconds, with the solver's. Give it an empty SASSPROBE_CACHE_DIR, or the verdicts
may come from the cache. `--work 1500` measures the short proof of `equals`.
"""

import argparse
import gc
import os
import runpy
import statistics
import sys
from collections import Counter, defaultdict
from contextlib import nullcontext
from pathlib import Path

from sassprobe.backends.arguments import geometry_of
from sassprobe.backends.cpu import Cpu
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.isa.arch import Arch
from sassprobe.prover.comparison import Options
from sassprobe.prover.launches import Call, compare_launches
from sassprobe.prover.verdicts import Proved, Side
from sassprobe.results import FAIL, PASS
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from mutants import Functions, kernel_pairs, pairs_with_no_launch, without_replays, without_samples  # noqa: E402
from proof_jobs import function_proofs  # noqa: E402

MUTANT_WORK = 300


def cpu_seconds():
    """Of this process, and of those below it, whether or not they have ended."""
    seconds, processes = sum(os.times()[:4]), [os.getpid()]
    for process in processes:  # which grows meanwhile
        processes += Path(f"/proc/{process}/task/{process}/children").read_text().split()
    for process in processes[1:]:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        seconds += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds


def pure_pairs(options, toolkit):
    sources = sorted((ROOT / "probes").rglob("*.cu"))
    files = options.files or [path for path in sources if "sass: equals" in path.read_text()]
    return function_proofs(files, [options.arch], toolkit)


def catalogue(options, toolkit):
    outcomes, cpu = defaultdict(list), Cpu(toolkit)
    for arch, claim, job in pure_pairs(options, toolkit):
        module, start = LoadedCubin(cpu, job.cubin), cpu_seconds()
        answer = job._replace(work=options.work).perform(module, lambda: None)
        outcomes[arch].append((answer.status, cpu_seconds() - start))
        if answer.status is not PASS:
            print(f"{arch} {claim}: {answer.message}", flush=True)
    for arch, results in outcomes.items():
        proved = sum(status is PASS for status, _ in results)
        median = statistics.median(seconds for _, seconds in results)
        print(f"{arch}: {proved} of {len(results)} proved; the median is {median:.2f} s")
    return any(status is FAIL for results in outcomes.values() for status, _ in results)


def subjects(options, toolkit):
    """Each with its name, and the work for one of its mutants."""
    for arch in options.arch.split(","):
        for name, subject in (*kernel_pairs(arch, toolkit), *pairs_with_no_launch(arch, toolkit)):
            yield f"{arch} {name}", subject, 4 * MUTANT_WORK
    for arch, claim, job in pure_pairs(options, toolkit):
        yield f"{arch} {claim}", Functions(job, toolkit), options.work or MUTANT_WORK


def mutants(options, toolkit):
    counts = Counter()
    for name, subject, work in subjects(options, toolkit):
        with without_replays(), without_samples() if options.no_samples else nullcontext():
            if not isinstance(subject.verdict(work), Proved):
                continue
            counts["subjects"] += 1
            outcomes = subject.outcomes(options.count, work, options.seed)
            for instruction, verdict, is_false in outcomes:
                counts["mutants"] += 1
                counts["proved"] += isinstance(verdict, Proved)
                counts["false proofs"] += is_false
                if is_false:
                    print(f"FALSE: {name}, with `{instruction}` at {instruction.address:#x}")
        print(dict(counts), end="\r", flush=True)
    print(f"\n{counts['false proofs']} false proofs")
    return counts["false proofs"] > 0


def gemm(options, toolkit):
    folder = ROOT / "tests/data/prover"
    problem = runpy.run_path(str(folder / "problems.py"))["matrices"](64)
    call = Call(problem["arguments"], geometry_of(problem["grid"], problem["block"], 0, None))
    verdicts = []
    for arch in options.arch.split(","):
        cubin = compile_source(toolkit, folder / "kernels.cu", Arch.parse(arch)).cubin
        sides = Side(cubin, "true_tiles", "tiled"), Side(cubin, "gemm", "plain")
        start = cpu_seconds()
        verdicts.append(compare_launches(sides, (call, call), Options(work=options.work), toolkit))
        print(f"{arch}: {verdicts[-1]}, in {cpu_seconds() - start:.1f} s")
    return not all(isinstance(verdict, Proved) for verdict in verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    measures = {measure.__name__: measure for measure in (catalogue, mutants, gemm)}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="*", help="sources, in place of the catalogue")
    parser.add_argument("--arch", default="sm_80,sm_90,sm_120")
    parser.add_argument("--work", type=int, help="units for each proof, in place of the default")
    parser.add_argument("--count", type=int, default=30, help="mutants of each function")
    parser.add_argument("--seed", default="", help="any text, for other mutants")
    parser.add_argument("--no-samples", action="store_true", help="let no sample refute a mutant")
    options = parser.parse_args()
    gc.set_threshold(200_000, 50)  # as in the worker that runs a proof
    sys.exit(measures[options.measure](options, Toolkit()))
