"""What a change of compiler, and a loss of resident warps, really cost on a Hopper GPU.

    python benchmarks/noise/timings.py build FOLDER --cub INCLUDE_DIR TOOLKIT...
    python benchmarks/noise/timings.py cub FOLDER OUT          on the GPU, with PyTorch
    python benchmarks/noise/timings.py loops FOLDER OUT        on the GPU, with PyCUDA
    python benchmarks/noise/timings.py occupancy FOLDER [OUT]  on the GPU, with PyTorch
    python benchmarks/noise/timings.py report                  from the kept occupancy.json

`build` makes a folder for each toolkit, with the cubins and a library that holds the very same CUB
cubin. The first toolkit must be a CUDA 12: it also builds the library for `occupancy`, which runs
the same code with fewer and fewer resident warps (see limit.cu).
"""

import ctypes
import itertools
import json
import re
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import click

HERE = Path(__file__).parent
KEPT = HERE / "occupancy.json"
TARGET = "-gencode=arch=compute_90,code=sm_90"
HOST = "-Xcompiler=-fPIC,-fno-gnu-unique"  # several builds of CUB share one process
TYPES = {"i": "int32", "f": "float32", "d": "float64"}
SIZES = (1000, 1 << 24, 1 << 26)  # the first runs the kernels for a single tile
WARPS = range(64, 7, -4)
# In percent: 228 KB of shared memory and 28 KB of L1, or 132 and 124. At 57 the driver takes more
# than the occupancy API counts on, which the census shows.
CARVE_OUTS = (100, 50)
ROUNDS = 3
SLOWER = 1.05


def link(root, objects, library, *options):
    runtime = next(root.glob("lib*/libcudart_static.a"), None)
    runtime = runtime or next(root.glob("targets/*/lib/libcudart_static.a"))
    command = ["g++", "-shared", "-Wl,-Bsymbolic", *options, *objects, runtime, "-o", library]
    subprocess.run(command, check=True)


def demangled(symbol):
    """As the profiler gives it."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()


def symbols_of(cubin):
    from elftools.elf.elffile import ELFFile

    with cubin.open("rb") as file:
        sections = [section.name for section in ELFFile(file).iter_sections()]
    symbols = [name.removeprefix(".text.") for name in sections if name.startswith(".text.")]
    return {demangled(symbol): symbol for symbol in symbols}


def profiled(work, repeats, symbols):
    """Each kernel's microseconds in one run of `work`, as the median, and how it was launched."""
    import torch

    work()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    launches = defaultdict(list)
    for event in sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"]):
        if symbol := symbols.get(event["name"], event["name"] if "::" not in event["name"] else ""):
            launches[symbol].append(event)
    found = {}
    for symbol, own in launches.items():
        count, facts = len(own) // repeats, own[-1]["args"]
        if len(own) % repeats == 0:  # else the profiler lost some
            runs = (own[first : first + count] for first in range(0, len(own), count))
            found[symbol] = {
                "us": round(statistics.median(sum(e["dur"] for e in run) for run in runs), 2),
                "launches": count,
                "registers": facts["registers per thread"],
                "block": facts["block"],
                "grid": facts["grid"],
            }
    return found


def pointers(*tensors):
    return [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]


def cub_work(size):
    """A function that runs all of cub.cu, from a library, on the same random items each time."""
    import torch

    torch.manual_seed(0)
    scratch = torch.empty(32 * size + (1 << 24), dtype=torch.uint8, device="cuda")
    values = torch.zeros(2 * size, dtype=torch.int32, device="cuda")
    drawn = (2 * torch.rand(size, dtype=torch.float64, device="cuda") - 1) * (2**31 - 1)
    keys = {letter: drawn.to(getattr(torch, name)) for letter, name in TYPES.items()}

    def work(library):
        for letter, own in keys.items():
            given, out, room = own.clone(), torch.empty_like(own), ctypes.c_size_t(len(scratch))
            use = library[f"_Z3useI{letter}EvPvRmPT_S3_Pii"]
            use(*pointers(scratch), ctypes.byref(room), *pointers(given, out, values), size)
            assert out[0] == own.max() == given[-1], "CUB gave a wrong result"

    return work


@click.group()
def main():
    pass


@main.command()
@click.argument("folder", type=Path)
@click.argument("toolkits", type=Path, nargs=-1, required=True)
@click.option("--cub", required=True, help="The folder that holds cub/ and thrust/.")
def build(folder, toolkits, cub):
    def nvcc(root, *arguments):
        subprocess.run([root / "bin/nvcc", TARGET, *arguments], check=True)

    for root in toolkits:
        own = folder / root.name
        own.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as kept:
            options = "-c", HOST, f"-I{cub}", "--keep", f"--keep-dir={kept}"
            nvcc(root, *options, HERE / "cub.cu", "-o", own / "cub.o")
            shutil.copy(next(Path(kept).glob("*.cubin")), own / "cub_sm_90.cubin")
        link(root, [own / "cub.o"], own / "cub.so")
        for source in sorted(HERE.parent.glob("cycles/work_*.cu")):
            nvcc(root, "-cubin", source, "-o", own / f"{source.stem}_sm_90.cubin")
    root, own = toolkits[0], folder / toolkits[0].name
    for name in ("limit", "ordinary"):
        nvcc(root, "-c", HOST, HERE / f"{name}.cu", "-o", own / f"{name}.o")
    objects = [own / f"{name}.o" for name in ("cub", "limit", "ordinary")]
    link(root, objects, own / "limited.so", "-Wl,--wrap=cudaLaunchKernel")


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path)
def cub(folder, out):
    import torch

    builds = {
        file.parent.name: (ctypes.CDLL(file), symbols_of(file.with_name("cub_sm_90.cubin")))
        for file in sorted(folder.absolute().glob("*/cub.so"))
    }
    found = {toolkit: {size: {} for size in SIZES} for toolkit in builds}
    for size in SIZES:
        work = cub_work(size)
        for _, (toolkit, (library, symbols)) in itertools.product(range(ROUNDS), builds.items()):
            for symbol, row in profiled(lambda w=work, on=library: w(on), 7, symbols).items():
                kept = found[toolkit][size].setdefault(symbol, {**row, "rounds": []})
                kept["rounds"].append(row["us"])
                kept["us"] = statistics.median(kept["rounds"])
    out.write_text(json.dumps({"gpu": torch.cuda.get_device_name(), "toolkits": found}))


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path)
def loops(folder, out):
    from sassprobe.backends.client import GpuWorker
    from sassprobe.measure.bench import require_device
    from sassprobe.measure.timed_loops import clock
    from sassprobe.toolkit.discover import Toolkit

    found = defaultdict(dict)
    with GpuWorker(Toolkit()) as gpu:
        name = require_device(gpu).name
        for cubin in sorted(folder.glob("*/work_*.cubin")):
            kernels = tuple(symbols_of(cubin).values())
            found[cubin.parent.name][cubin.name] = clock(gpu, cubin.read_bytes(), kernels)
            out.write_text(json.dumps({"gpu": name, "toolkits": found}))


@main.command()
@click.argument("folder", type=Path)
@click.argument("out", type=Path, default=KEPT)
def occupancy(folder, out):
    import torch

    (file,) = folder.absolute().glob("*/limited.so")
    library, symbols = ctypes.CDLL(file), symbols_of(file.with_name("cub_sm_90.cubin"))
    library.launched.restype = ctypes.c_char_p
    run_cub, items = cub_work(1 << 24), 1 << 26
    given, result = torch.rand(items, device="cuda"), torch.zeros(items, device="cuda")
    index = torch.randint(items, (items,), dtype=torch.int32, device="cuda")
    counts = torch.zeros(1024, dtype=torch.int32, device="cuda")

    def work():
        run_cub(library)
        assert library.run(*pointers(given, index, result, counts)) == 0

    sms = torch.cuda.get_device_properties(0).multi_processor_count
    times, census = defaultdict(lambda: defaultdict(list)), {}
    for carve_out, most in itertools.product(CARVE_OUTS, WARPS):
        library.limit(most, carve_out)
        counts.zero_()
        rows = profiled(work, 5, symbols)
        warps = dict(line.split() for line in library.launched().decode().splitlines())
        census[f"{carve_out}% {warps['census']}"] = 4 * int(counts[0])
        for symbol, row in rows.items():
            # A smaller grid never fills the GPU, so no limit would bind.
            blocks, threads = (row[key][0] * row[key][1] for key in ("grid", "block"))
            is_timed = symbol in warps and symbol != "census"
            if is_timed and blocks * threads >= sms * 32 * int(warps[symbol]):
                times[symbol, carve_out][warps[symbol]].append(row["us"])
    kernels = [
        {
            "kernel": symbol,
            "carve_out": carve_out,
            "us": {warps: round(statistics.median(us), 1) for warps, us in own.items()},
        }
        for (symbol, carve_out), own in times.items()
    ]
    content = {"gpu": torch.cuda.get_device_name(), "toolkit": file.parent.name, "census": census}
    out.write_text(json.dumps({**content, "kernels": kernels}) + "\n")


def losses(kernels):
    """For each pair of occupancies of a kernel: its kind, the warps, and the ratio of times."""
    for kernel in kernels:
        kind = re.search(r"Device\w+?Kernel|^[a-z]\w+", kernel["kernel"])[0]
        times = sorted(((int(warps), us) for warps, us in kernel["us"].items()), reverse=True)
        for (before, fast), (after, slow) in itertools.combinations(times, 2):
            yield kind, before, after, slow / fast


def share_slower(rows):
    """Each kind of kernel counts once, however many types CUB has it for."""
    kinds = defaultdict(list)
    for kind, _, _, ratio in rows:
        kinds[kind].append(ratio >= SLOWER)
    shares = [statistics.fmean(own) for own in kinds.values()]
    return f"{statistics.fmean(shares):.0%} ({len(rows)})" if rows else "-"


@main.command()
def report():
    content = json.loads(KEPT.read_text())
    if any(int(asked.split()[1]) != seen for asked, seen in content["census"].items()):
        raise SystemExit("the resident warps were not those that were asked for")
    print(content["gpu"], "- the share of losses that cost 5% or more (and how many there were)")
    left = ((40, 60), (28, 39), (20, 27), (13, 19), (9, 12), (7, 8), (7, 60))
    for carve_out in CARVE_OUTS:
        rows = list(losses(k for k in content["kernels"] if k["carve_out"] == carve_out))
        print(f"carve-out {carve_out}%, warps left:", *(f"{a}-{b}".rjust(11) for a, b in left))
        for least, most in itertools.pairwise((0, 0.2, 0.3, 0.4, 0.5, 0.6, 1)):
            own = [row for row in rows if least <= (row[1] - row[2]) / row[1] < most]
            cells = (share_slower([row for row in own if a <= row[2] <= b]) for a, b in left)
            print(f"lost {least:.0%} to under {most:.0%}".ljust(26), *(c.rjust(11) for c in cells))


if __name__ == "__main__":
    main()
