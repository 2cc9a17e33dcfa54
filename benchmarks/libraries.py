"""sassprobe beside `cuobjdump -sass`, on real libraries, in one run.

    python benchmarks/libraries.py --curand libcurand.so.10 --torch libtorch_cuda.so

cuobjdump needs a quarter of an hour for PyTorch; `--no-peer` leaves it out, for profiling.
`--sample 2` times only the analyses, on a seeded 2% of PyTorch's sm_90 cubins.
Each count that both tools give is compared, since a quick wrong answer is worth nothing.
"""

import argparse
import json
import os
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from sassprobe.binary.containers import images_in
from sassprobe.binary.region import Region
from sassprobe.toolkit.discover import Toolkit

REPEATS = 3
ENOUGH_SECONDS = 120  # a run this long is not repeated
TEN_RULES = [
    "forbid F2I",
    "forbid @local in loop",
    "limit registers <= 168",
    "limit spills <= 0",
    "forbid @fp64",
    "forbid ATOM*.SYS",
    "forbid MUFU.RCP",
    "expect EXIT",
    "forbid LDG.U8",
    "every HMMA is HMMA.F32",
]
KERNEL = "*softmax_warp_forward<float, float, float, 10, false, false*"
F2I = re.compile(rb"\sF2I[. ]")


class Run(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def resident_megabytes(pid):
    """Of a process and all below it. Pages that forks share are counted once."""
    try:
        share = re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        tasks = list(Path(f"/proc/{pid}/task").glob("*/children"))
        children = [child for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0
    return (int(share[1]) * 1024 / 1e6 if share else 0) + sum(map(resident_megabytes, children))


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, read=lambda stream: stream.read(), **options):
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.5):
            peak = max(peak, resident_megabytes(process.pid))

    start, cpu_start = time.perf_counter(), cpu_seconds_of_children()
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        threading.Thread(target=watch).start()
        output = read(process.stdout)
    seconds = time.perf_counter() - start
    done.set()
    if process.returncode not in (0, 1) and b'"results"' not in output:  # a rule may be an error
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Run(seconds, peak, cpu_seconds_of_children() - cpu_start), output


def cuobjdump(*arguments):
    """Also counts the F2I in its listing."""

    def count(stream):
        return sum(
            len(F2I.findall(b"".join(b))) for b in iter(lambda: stream.readlines(1 << 20), [])
        )

    tool = Path(Toolkit().cuobjdump.path)
    environment = {**os.environ, "PATH": f"{tool.parent}:{os.environ['PATH']}"}
    return measure([tool, "-sass", *arguments], count, env=environment, stderr=subprocess.DEVNULL)


def sassprobe(*arguments, warm=False):
    """The median time and the highest memory, with an empty cache unless `warm`."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "SASSPROBE_CACHE_DIR": f"{folder}/cache"}
        for _ in range(REPEATS + warm):
            if not warm:
                shutil.rmtree(f"{folder}/cache", ignore_errors=True)
            command = [sys.executable, "-m", "sassprobe", *arguments]
            run, output = measure(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL)
            runs.append(run)
            if run.seconds > ENOUGH_SECONDS and not warm:
                break
    seconds, megabytes, cpu_seconds = zip(*runs[warm:], strict=True)
    return Run(statistics.median(seconds), max(megabytes), statistics.median(cpu_seconds)), output


def lint_rows(targets, peer, target):
    """With an empty cache, and again."""
    command = [sys.executable, "-m", "sassprobe", "lint", *targets, "--arch=sm_90", "--format=json"]
    with tempfile.TemporaryDirectory() as folder:
        options = {"env": os.environ | {"SASSPROBE_CACHE_DIR": folder}, "cwd": folder}
        cold, first = measure(command, stderr=subprocess.DEVNULL, **options)
        row("  lint", cold, peer, target)
        warm, second = measure(command, stderr=subprocess.DEVNULL, **options)
        row("  lint, repeated", warm, peer, 30)
    if json.loads(first)["results"] != json.loads(second)["results"]:
        raise SystemExit("lint's stored results differ from its first")


def check(library, rules, *options, expected_f2i=None, warm=False):
    words = [word for rule in rules for word in ("--rule", rule)]
    run, output = sassprobe("check", library, *words, *options, "--format", "json", warm=warm)
    found = sum(r["found"] for r in json.loads(output)["results"] if r["rule"] == "forbid F2I")
    if expected_f2i not in (None, found):
        raise SystemExit(f"cuobjdump shows {expected_f2i} F2I, and sassprobe {found}")
    return run


def row(work, run, peer=None, target=None):
    ratio = f"{peer.seconds / run.seconds:6.1f}x" if peer else ""
    aim = f"  (target {target}x)" if peer and target else ""
    cpu_ratio = f"{peer.cpu_seconds / run.cpu_seconds:6.1f}x" if peer else " " * 7
    costs = f"{run.cpu_seconds:8.2f} CPU-s {cpu_ratio} {run.megabytes:6.0f} MB {run.seconds:8.2f} s"
    print(f"{work:44} {costs} {ratio}{aim}", flush=True)


def on_curand(library, with_peer):
    peer, f2i = cuobjdump(library) if with_peer else (None, None)
    if peer:
        row(f"cuRAND: cuobjdump -sass ({f2i:,} F2I)", peer)
    rules = ["forbid F2I", "forbid @fp64"]
    row("  two rules, empty cache", check(library, rules, expected_f2i=f2i), peer, 8)
    row("  two rules, repeated", check(library, rules, expected_f2i=f2i, warm=True), peer, 40)

    peer = cuobjdump("-arch", "sm_90", library)[0] if with_peer else None
    if peer:
        row("cuRAND sm_90: cuobjdump -sass", peer)
    lint_rows([library], peer, 3)


def on_torch(library, with_peer):
    arch = "--arch", "sm_90"
    peer, f2i = cuobjdump("-arch", "sm_90", library) if with_peer else (None, None)
    if peer:
        row(f"PyTorch sm_90: cuobjdump -sass ({f2i:,} F2I)", peer)
    one_arch = check(library, ["forbid F2I"], *arch, expected_f2i=f2i)
    row("  forbid F2I", one_arch, peer, 100)
    row("  ten rules", check(library, TEN_RULES, *arch, expected_f2i=f2i), peer, 20)
    for rule, target in (("expect HGMMA in main loop", 100), ("forbid LDS*[conflicts > 1]", 10)):
        row(f"  {rule}", check(library, [rule], *arch), peer, target)
    lint_rows([library], peer, 4)
    row("  baseline", sassprobe("baseline", library, *arch, "-o", "baseline.json")[0], peer, 30)
    shown, output = sassprobe("show", library, *arch, "--kernel", KERNEL, "--format", "json")
    row("  show, one kernel", shown, peer, 100)
    if with_peer:
        (function,) = json.loads(output)["functions"]
        narrow = cuobjdump("-arch", "sm_90", "-fun", function["symbol"], library)[0]
        row("  the same, beside cuobjdump -fun", shown, narrow)
    every_arch = check(library, ["forbid F2I"])
    row("  forbid F2I, all archs", every_arch)
    cubins = [i for i in images_in(Region.of_file(library), Toolkit()) if i.kind == "cubin"]
    code = sum(i.size for i in cubins) / sum(i.size for i in cubins if i.arch.number == 90)
    slower = every_arch.seconds / one_arch.seconds
    print(f"  all archs: {code:.1f}x the code in {slower:.1f}x the time")


def on_sample(library, percent, with_peer):
    images = images_in(Region.of_file(library), Toolkit())
    cubins = [image for image in images if image.kind == "cubin" and image.arch.number == 90]
    chosen = random.Random(0).sample(cubins, max(1, round(len(cubins) * percent / 100)))
    share = sum(image.size for image in chosen) / sum(image.size for image in cubins)
    print(f"PyTorch sm_90: {len(chosen)} of {len(cubins)} cubins, with {share:.1%} of the bytes")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.cubin") for number in range(len(chosen))]
        for file, image in zip(files, chosen, strict=True):
            file.write_bytes(image.read())
        peer = None
        if with_peer:
            seconds, megabytes, cpu = zip(*(cuobjdump(file)[0] for file in files), strict=True)
            peer = Run(sum(seconds), max(megabytes), sum(cpu))
            row("  cuobjdump -sass", peer)
        rule = "forbid LDS*[conflicts > 1]"
        row(f"  {rule}", check(folder, [rule]), peer, 10)
        lint_rows([folder], peer, 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curand", type=Path)
    parser.add_argument("--torch", type=Path)
    parser.add_argument("--sample", type=float, metavar="PERCENT")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    global REPEATS
    REPEATS = given.repeats
    if not (given.curand or given.torch):
        parser.error("name a library")
    print(f"{len(os.sched_getaffinity(0))} cores, cuobjdump {Toolkit().cuobjdump}")
    if given.curand:
        on_curand(given.curand.absolute(), not given.no_peer)
    if given.torch and given.sample:
        on_sample(given.torch.absolute(), given.sample, not given.no_peer)
    elif given.torch:
        on_torch(given.torch.absolute(), not given.no_peer)


if __name__ == "__main__":
    main()
