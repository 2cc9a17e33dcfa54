"""Whether time grows in proportion: each job at its size, and at twice that, in one run.

python benchmarks/scaling.py [JOB...]

A ratio near 2 is in proportion, and one near 4 is quadratic. The times are CPU seconds, less those
of the same job at size 1, which would otherwise flatter the ratio.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

SASSPROBE = [sys.executable, "-m", "sassprobe"]
MOST = 2.5
REPEATS = 3
KERNEL = """\
.visible .entry k{number}(.param .u64 p) {{
  .reg .u64 address;
  .reg .f64 x;
  ld.param.u64 address, [p];
  ld.global.f64 x, [address];
  add.f64 x, x, x;
  st.global.f64 [address], x;
  ret;
}}
"""
BRANCHES = """
__global__ void k(float* x, int n) {{
  float a = x[threadIdx.x], b = a + 1;
#pragma unroll 1
  for (int i = 0; i < n; i++) {{
#pragma unroll
    for (int j = 0; j < {steps}; j++)
      if (a > j) {{
        a = a * x[j * 128 + threadIdx.x] + {addend};
        asm volatile("pmevent 1;");  // keeps the branch
        if (a < b) {{ x[threadIdx.x + j * 128] = a; b *= x[threadIdx.x + 128]; }}
      }}
  }}
  x[threadIdx.x] = a + b;
}}
"""
SHARED = """
__global__ void __launch_bounds__(128) k(float* x) {{
  __shared__ float s[1024];
  volatile float* own = s + threadIdx.x;
  float a = x[threadIdx.x];
  {steps}
  x[threadIdx.x] = a;
}}
"""
CALLS = """
template <int N> __device__ __noinline__ float f(float a) {{
  return f<N - 1>(f<N - 1>(a) + 1) * a;
}}
template <> __device__ __noinline__ float f<0>(float a) {{ return a * a + 3; }}
__global__ void k(float* x, int n) {{
  float a = x[threadIdx.x];
  for (int i = 0; i < n; i++) a = f<{depth}>(a);
  x[threadIdx.x] = a;
}}
"""


def cubin(folder, kernels=1):
    """Its kernels are k0, k1 and so on, and each has a DADD."""
    bodies = "".join(KERNEL.format(number=number) for number in range(kernels))
    source = folder / "kernels.ptx"
    source.write_text(f".version 8.0\n.target sm_90\n.address_size 64\n{bodies}")
    return compile_source(Toolkit(), source, Arch(90)).cubin


def duplicate_names(folder, size):
    """No kernel equals one in the baseline, so each must be paired by likeness."""
    (folder / "k.cubin").write_bytes(cubin(folder))
    subprocess.run(["ar", "qc", "n.a", *["k.cubin"] * size], cwd=folder, check=True)
    seconds(["baseline", "n.a", "--output", "b.json"], {0}, folder)
    baseline = folder / "b.json"
    baseline.write_text(re.sub(r'"registers": \d+', '"registers": 31', baseline.read_text()))
    return ["check", "n.a", "--baseline", "b.json"], {0}


def missing_archs(folder, size):
    (folder / "many").mkdir()
    data = cubin(folder)
    for number in range(size):
        (folder / f"many/{number}.cubin").write_bytes(data)
    return ["check", "many", "--arch", "sm_80,sm_90", "--rule", "forbid DADD"], {2}


def configure(folder, places):
    tables = (
        f'[[gate]]\nrules = ["forbid DADD"]\n{place}\n'
        f'[[waiver]]\nrule = "forbid DADD"\nwhy = "known"\n{place}\n'
        for place in places
    )
    (folder / "sassprobe.toml").write_text("".join(tables))
    return ["check"], {0}


def gates_by_kernel(folder, size):
    (folder / "k.cubin").write_bytes(cubin(folder, size))
    return configure(folder, (f'targets = ["k.cubin"]\nkernels = ["k{n}"]' for n in range(size)))


def gates_by_file(folder, size):
    data = cubin(folder)
    for number in range(size):
        (folder / f"{number}.cubin").write_bytes(data)
    return configure(folder, (f'targets = ["{n}.cubin"]' for n in range(size)))


def built(folder, name, source):
    path = folder / f"{name}.cu"
    path.write_text(source)
    (folder / f"{name}.cubin").write_bytes(compile_source(Toolkit(), path, Arch(90)).cubin)
    return f"{name}.cubin"


def diff_branches(folder, size):
    """One loop of guarded steps, each of which changed."""
    sources = (BRANCHES.format(steps=size, addend=addend) for addend in (3, 5))
    return ["diff", *map(partial(built, folder), ("old", "new"), sources), "-j1"], {0}


def lint_shared(folder, size):
    """Accesses to each thread's own shared words, with no barrier between them."""
    steps = (f"own[{n % 8 * 128}] = a; a = a * own[{(n + 3) % 8 * 128}] + 3;" for n in range(size))
    return ["lint", built(folder, "k", SHARED.format(steps="\n".join(steps))), "-j1"], {0}


def nested_calls(folder, size):
    """Each function calls the one before it twice. A quick refusal is an answer too."""
    return ["lint", built(folder, "k", CALLS.format(depth=size)), "-j1"], {0, 2}


JOBS = {
    duplicate_names: 1000,
    missing_archs: 4000,
    gates_by_kernel: 1000,
    gates_by_file: 1000,
    diff_branches: 320,
    lint_shared: 2400,
    nested_calls: 96,
}


def seconds(arguments, statuses, folder):
    environment = {**os.environ, "SASSPROBE_CACHE_DIR": f"{folder}/.cache"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*SASSPROBE, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in statuses:
        sys.exit(
            f"{' '.join(arguments)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def least_seconds(job, size):
    with tempfile.TemporaryDirectory() as folder:
        arguments, statuses = job(Path(folder), size)
        return min(seconds(arguments, statuses, folder) for _ in range(REPEATS))


def main():
    by_name = {job.__name__: job for job in JOBS}
    if not by_name.keys() >= set(sys.argv[1:]):
        sys.exit(f"the jobs are {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        size = JOBS[by_name[name]]
        start, *totals = (least_seconds(by_name[name], n) for n in (1, size, 2 * size))
        single, double = (total - start for total in totals)
        print(
            f"{name:16} {size:5,} in {single:5.2f} s, {2 * size:5,} in "
            f"{double:5.2f} s: {double / single:.2f} times; target {MOST}",
            flush=True,
        )


if __name__ == "__main__":
    main()
