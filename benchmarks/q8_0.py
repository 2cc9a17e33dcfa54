"""The kernels of probes/q8_0 beside cuBLAS, in one run.

    python benchmarks/q8_0.py

Needs a GPU, nvcc, PyCUDA, and PyTorch, through which it calls cuBLAS. Every ratio comes from two
kernels timed in alternation, with their weights rotated past L2.
"""

from __future__ import annotations

import importlib.util
import math
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from sassprobe.backends.gpu import Gpu
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.measure.kernel_comparison import launches_of
from sassprobe.measure.problems import Problem, problems_in
from sassprobe.toolkit.discover import Toolkit

PROBE = Path(__file__).resolve().parents[1] / "probes" / "q8_0"


def import_probe() -> ModuleType:
    spec = importlib.util.spec_from_file_location("q8_0_probe", PROBE / "q8_0.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def compile_probe() -> bytes:
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "q8_0.cubin"
        command = ["nvcc", "-cubin", f"-arch=sm_{major}{minor}", "-o", cubin, PROBE / "q8_0.cu"]
        subprocess.run(command, check=True)
        return cubin.read_bytes()


def compare(probe: ModuleType, module: LoadedCubin, to_fp32: Problem, to_read: Problem) -> None:
    fused, fp32, reader = map(module.kernel, ("matvec_q8_0", "matvec_f32", "plain_read"))
    (blocks, x, _, n, k), weights = to_fp32.ours.arguments, to_fp32.rivals.arguments[0]

    copies = math.ceil(8 * module.device.l2_bytes / weights.nbytes)
    matrices = [torch.from_numpy(weights).cuda() for _ in range(copies)]
    vector, y = torch.from_numpy(x).cuda(), torch.empty(n, device="cuda")

    # A time means nothing unless all three compute the same product.
    expected = torch.mv(matrices[0], vector).cpu().numpy()
    np.testing.assert_allclose(probe.matvec(fused, blocks, x), expected, atol=1e-3)
    np.testing.assert_allclose(probe.matvec(fp32, weights, x), expected, atol=1e-3)

    launches = {
        "Q8_0": launches_of(fused, to_fp32.ours, is_cold=True),
        "FP32": launches_of(fp32, to_fp32.rivals, is_cold=True),
        "plain read": launches_of(reader, to_read.rivals, is_cold=True),
        # PyTorch queues on the default stream too, so the same events time it.
        "cuBLAS FP32": [partial(torch.mv, matrix, vector, out=y) for matrix in matrices],
    }
    print(
        f"\nn={n} k={k}: {blocks.nbytes / 1e6:.1f} MB as Q8_0, {weights.nbytes / 1e6:.1f} as FP32"
    )
    for ours, rival in [
        ("Q8_0", "cuBLAS FP32"),
        ("Q8_0", "FP32"),
        ("Q8_0", "plain read"),
        ("FP32", "cuBLAS FP32"),
    ]:
        race = fused.race(launches[ours], launches[rival], rounds=31)
        print(
            f"  {ours} {race.seconds * 1e6:6.1f} us"
            f"   {rival:<11} {race.rival_seconds * 1e6:6.1f} us"
            f"   {race.ratio:.3f}x   spread {race.spread:.1%}"
        )


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU that PyTorch can use")
    probe, module = import_probe(), LoadedCubin(Gpu(Toolkit()), compile_probe())
    print(f"{module.device.name}, PyTorch {torch.__version__}")
    fused = module.kernel("matvec_q8_0")
    makers = probe.against_fp32, probe.against_a_read
    for problems in zip(*(problems_in(make(fused), make.__name__) for make in makers), strict=True):
        compare(probe, module, *problems)


if __name__ == "__main__":
    main()
