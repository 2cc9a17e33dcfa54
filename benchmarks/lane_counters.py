"""What Nsight Compute counts for each access in tests/data/lanes. Needs a Hopper GPU, nvcc and ncu.

python benchmarks/lane_counters.py

It writes hopper-counters.json from the kernels of patterns.cu, and measures the rows of
hopper-tables.json again. To add a row there, give its access and indices and run this.

"wavefronts" and "ideal" are the source page's figures. For a 64- or 128-bit LDS whose neighbouring
lanes share addresses they can differ from the hardware's count, "hardware_wavefronts".
"""

import argparse
import csv
import ctypes
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "tests" / "data" / "lanes"
PATTERN = re.compile(r"^[A-Z_]+\((\w+), (\w+), \((\d+), (\d+), (\d+)\),", re.MULTILINE)
ROWS = 256  # As in tables.cu.
BUFFER_BYTES = 1 << 20

# Nsight Compute works these out from the addresses, which it gets by patching the code.
SOURCE_METRICS = [
    "inst_executed",
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
]
# Hardware counters cover a whole kernel, which is why a kernel has one instruction of its kind.
SHARED = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum"
GLOBAL = "l1tex__t_{}_pipe_lsu_mem_global_op_{}.sum"
LOADS = {name: GLOBAL.format(name, "ld") for name in ("sectors", "requests")}
STORES = {name: GLOBAL.format(name, "st") for name in ("sectors", "requests")}
COUNTERS = {
    "LDS": {"hardware_wavefronts": SHARED.format("ld")},
    "LDSM": {"hardware_wavefronts": SHARED.format("ld")},
    "STS": {"hardware_wavefronts": SHARED.format("st")},
    "STSM": {"hardware_wavefronts": SHARED.format("st")},
    "ATOMS": {"hardware_wavefronts": SHARED.format("atom")},
    "LDGSTS": LOADS,
    "LDG": LOADS,
    "STG": STORES,
}
HARDWARE_METRICS = sorted({metric for named in COUNTERS.values() for metric in named.values()})


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def launch(cubin, launches):
    """Runs under ncu. The driver's own interface needs no host code and no Python package."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        if error := getattr(driver, name)(*arguments):
            raise SystemExit(f"{name} failed with error {error}")

    context, module, function, source, target, table = (ctypes.c_void_p() for _ in range(6))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoad", ctypes.byref(module), cubin.encode())
    for buffer in source, target:
        call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(BUFFER_BYTES))
    parameters = (ctypes.c_void_p * 2)(ctypes.addressof(source), ctypes.addressof(target))
    for job in launches:
        if "table" in job:
            lanes = (ctypes.c_short * len(job["table"]))(*job["table"])
            call("cuModuleGetGlobal_v2", ctypes.byref(table), None, module, b"table")
            call("cuMemcpyHtoD_v2", table, lanes, ctypes.c_size_t(ctypes.sizeof(lanes)))
        call("cuModuleGetFunction", ctypes.byref(function), module, job["kernel"].encode())
        call("cuLaunchKernel", function, 1, 1, 1, *job["block"], 0, None, parameters, None)
        call("cuCtxSynchronize")


def profile(name, launches, metrics, folder):
    """Builds NAME.cu, runs the launches, and returns the report's path."""
    cubin, jobs, report = (folder / f"{name}.{end}" for end in ("cubin", "json", "ncu-rep"))
    output("nvcc", "-cubin", "-arch=sm_90", "-o", cubin, DATA / f"{name}.cu")
    jobs.write_text(json.dumps({"cubin": str(cubin), "launches": launches}))
    options = ["--clock-control", "none", "--cache-control", "none", "--metrics", ",".join(metrics)]
    program = [sys.executable, __file__, "--launch", jobs]
    subprocess.run(["ncu", *options, "--force-overwrite", "--export", report, *program], check=True)
    return report


def page(report, name):
    text = output("ncu", "--import", report, "--page", name, "--csv", "--print-units", "base")
    return list(csv.reader(text.splitlines()))


def instructions(report):
    """For each launch, the rows of its source page."""
    launches = []
    for row in page(report, "source"):
        if row[:1] == ["Kernel Name"]:
            launches.append([])
        elif row[:1] == ["Address"]:
            columns = row
        elif row:
            launches[-1].append(dict(zip(columns, row, strict=True)))
    # Nsight Compute 2025.3 prints each of these listings twice.
    return launches[::2] if launches[::2] == launches[1::2] else launches


def totals(report):
    """For each launch, its hardware counters."""
    columns, _units, *rows = page(report, "raw")
    return [dict(zip(columns, row, strict=True)) for row in rows]


def number(text):
    return int(text.replace(",", ""))


def opcode_of(access):
    return re.match("[a-z]+", access)[0].upper()


def under_test(rows, access, expected):
    found = [row for row in rows if re.search(rf"\b{opcode_of(access)}\b", row["Source"])]
    if len(found) != expected:
        raise SystemExit(f"{access}: found {len(found)} such instructions, expected {expected}")
    return found


def wavefronts(row):
    return {
        "wavefronts": number(row["memory_l1_wavefronts_shared"]),
        "ideal": number(row["memory_l1_wavefronts_shared_ideal"]),
    }


def measure_patterns(folder):
    launches = [
        {"kernel": f"{access}_{name}", "block": [int(size) for size in block]}
        for access, name, *block in PATTERN.findall((DATA / "patterns.cu").read_text())
    ]
    report = profile("patterns", launches, SOURCE_METRICS + HARDWARE_METRICS, folder)
    patterns = {}
    for job, rows, total in zip(launches, instructions(report), totals(report), strict=True):
        opcode = opcode_of(job["kernel"])
        [row] = under_test(rows, job["kernel"], 1)
        patterns[job["kernel"]] = {
            "block": job["block"],
            "opcode": opcode,
            "executions": number(row["inst_executed"]),
            **({} if opcode in ("LDG", "STG") else wavefronts(row)),
            **{name: number(total[metric]) for name, metric in COUNTERS[opcode].items()},
        }
    return patterns


def table_launch(access, rows):
    table = []
    for row in rows:
        for index, source in zip(row["index"], row.get("source", [0] * 32), strict=True):
            table += [-1, 0] if index is None else [index, source]
    table += [-1, 0] * 32 * (ROWS - len(rows))
    return {"kernel": f"{access}_table", "block": [32, 1, 1], "table": table}


def measure_tables(rows, folder):
    """Updates the rows in place."""
    by_access = defaultdict(list)
    for row in rows:
        by_access[row["access"]].append(row)
    batches = [
        (access, group[start : start + ROWS])
        for access, group in by_access.items()
        for start in range(0, len(group), ROWS)
    ]
    report = profile("tables", [table_launch(*batch) for batch in batches], SOURCE_METRICS, folder)
    for (access, batch), listing in zip(batches, instructions(report), strict=True):
        for row, measured in zip(batch, under_test(listing, access, ROWS), strict=False):
            row.update(wavefronts(measured))


def versions():
    gpus = output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return {
        "gpu": gpus.splitlines()[0],
        "ncu": re.search(r"Version (\S+)", output("ncu", "--version"))[1],
        "nvcc": re.search(r", V(\S+)", output("nvcc", "--version"))[1],
    }


def write(name, key, brackets, lines):
    """One entry to a line, so that a diff shows which ones changed."""
    head = json.dumps(versions()).removesuffix("}")
    body = ",\n".join(lines)
    (DATA / name).write_text(f'{head}, "{key}": {brackets[0]}\n{body}\n{brackets[1]}}}\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="a folder to leave the cubins and reports in")
    parser.add_argument("--launch", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.launch:
        launch(**json.loads(arguments.launch.read_text()))
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)

        patterns = measure_patterns(folder)
        lines = [f'"{kernel}": {json.dumps(counts)}' for kernel, counts in patterns.items()]
        write("hopper-counters.json", "patterns", "{}", lines)

        rows = json.loads((DATA / "hopper-tables.json").read_text())["rows"]
        measure_tables(rows, folder)
        lines = [json.dumps(row, separators=(",", ":")) for row in rows]
        write("hopper-tables.json", "rows", "[]", lines)


if __name__ == "__main__":
    main()
