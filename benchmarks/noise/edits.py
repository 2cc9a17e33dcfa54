"""Whether `diff` finds the edits of edits.cu that slow a kernel on Hopper, and only those.

    python benchmarks/noise/edits.py build FOLDER        compile both sides; this needs no GPU
    python benchmarks/noise/edits.py time FOLDER [OUT]   on the GPU, with PyCUDA
    python benchmarks/noise/edits.py report FOLDER       from the kept edits.json

`report` judges each edit without a launch, and then with its launch if both sides have the same.
"""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

SOURCE, KEPT = Path(__file__).with_suffix(".cu"), Path(__file__).with_suffix(".json")
SIDES = ("old", "new")
FLOATS, ROUNDS = 33 << 20, 9
SLOWER, NOT_SLOWER = 1.15, 1.05  # between these, either verdict is right


def launches():
    """By kernel: the old grid, the new one, and n."""
    pattern = r"// launch: (\d+)(?: -> (\d+))? \| (\d+)(\*M)?\nKERNEL\((\w+)\)"
    return {
        name: (int(grid), int(new_grid or grid), int(n) << (20 if in_millions else 0))
        for grid, new_grid, n, in_millions, name in re.findall(pattern, SOURCE.read_text())
    }


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for side in SIDES:
        built = compile_source(Toolkit(), SOURCE, Arch(90), (f"-D{side.upper()}",))
        (folder / f"{side}.cubin").write_bytes(built.cubin)


def time(folder, out=KEPT):
    import pycuda.autoinit
    import pycuda.driver as cuda

    random = np.random.default_rng(0)
    buffers = [cuda.to_device(2 * random.random(FLOATS, np.float32) - 1) for _ in range(3)]
    other = cuda.mem_alloc(512 << 20)
    modules = [cuda.module_from_file(str(folder / f"{side}.cubin")) for side in SIDES]

    def microseconds(kernel, grid, n):
        start, end = cuda.Event(), cuda.Event()
        # Reading other data leaves L2 cold and clean, and the GPU busy while the launch is queued.
        evict = modules[0].get_function("sum_compensated")
        for _ in range(2):
            arguments = buffers[0], other, other, np.int32(128 << 20)
            evict(*arguments, grid=(1056, 1), block=(256, 1, 1))
        start.record()
        kernel(*buffers, np.int32(n), grid=(grid, 1), block=(256, 1, 1))
        end.record()
        end.synchronize()
        return 1e3 * end.time_since(start)

    times = {}
    for name, (*grids, n) in launches().items():
        sides = zip((module.get_function(name) for module in modules), grids, strict=True)
        rounds = [[microseconds(kernel, grid, n) for _ in range(ROUNDS)] for kernel, grid in sides]
        times[name] = [round(statistics.median(side), 1) for side in rounds]
        out.write_text(json.dumps({"gpu": pycuda.autoinit.device.name(), "times": times}) + "\n")


def verdicts(folder, *options):
    cubins = (folder / f"{side}.cubin" for side in SIDES)
    command = [sys.executable, "-m", "sassprobe", "diff", *cubins, "--format", "json", *options]
    changes = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["changes"]
    return {
        change["kernel"]: ", ".join(change["worse"]) or ("skipped" if change["skipped"] else "")
        for change in changes
    }


def tell(title, found, ratios):
    slower = [found[name] for name in found if ratios[name] >= SLOWER]
    others = [found[name] for name in found if ratios[name] < NOT_SLOWER]
    print(title)
    for what, said in ("slower", slower), ("not slower", others):
        passes, skips = said.count(""), said.count("skipped")
        alarms = len(said) - passes - skips
        print(f"  {len(said)} {what}: {alarms} alarms, {skips} skips, {passes} passes")


def report(folder):
    kept = json.loads(KEPT.read_text())
    ratios = {name: new / old for name, (old, new) in kept["times"].items()}
    plain, launched, kernels = verdicts(folder), {}, {}
    for name, (grid, new_grid, n) in launches().items():
        if grid == new_grid:
            kernels.setdefault((grid, n), []).append(f"--kernel={name}")
    for (grid, n), selected in kernels.items():
        arguments = ", ".join([*[f"f32[{FLOATS}]"] * 3, str(n)])
        launch = f"--grid={grid}", "--block=256", f"--args={arguments}", f"--device={kept['gpu']}"
        launched |= verdicts(folder, *selected, *launch)
    for name in sorted(plain, key=ratios.get):
        print(f"{name:24} {ratios[name] - 1:+6.0%}  {plain[name]:32} {launched.get(name, '-')}")
    tell("without a launch", plain, ratios)
    tell("with a launch", launched, ratios)


if __name__ == "__main__":
    {"build": build, "time": time, "report": report}[sys.argv[1]](*map(Path, sys.argv[2:]))
