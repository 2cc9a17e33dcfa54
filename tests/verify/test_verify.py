"""`verify` as a command, a directive and a gate's rule."""

import json
import runpy
import struct
import subprocess
from pathlib import Path

import pytest

from sassprobe.binary.cubin import Cubin
from sassprobe.toolkit.discover import Toolkit

MISCOMPILED = {
    "negated_maximum",
    "widened_negation",
    "compared_magnitude",
    "saturated_product",
    "clamped_nan",
    "flushed_comparison",
}
SOURCE = """\
    __device__ float unrounded(float a, float b, float c) {  // which ptxas may fuse
      asm("mul.f32 %0, %0, %1;\\n add.f32 %0, %0, %2;" : "+f"(a) : "f"(b), "f"(c));
      return a;
    }
    extern "C" __global__ void scramble(int* y, const int* x) { y[0] = x[0] ^ 0x1234567; }
    extern "C" __global__ void fused(float* y, const float* x) {
      *y = unrounded(*x, 1234.5f, x[1]);
    }
    extern "C" __global__ void negated(float* y, const float* x) { *y = x[0] > 0 ? x[1] : -x[2]; }
    extern "C" __global__ void estimated(float* y, const float* x) {
      *y = __fdividef(x[0], x[1]) + x[2];
    }
    """
DIRECTIVES = """\
    // sass: arch sm_90
    // sass: verify
    __device__ int tie(short sample, unsigned short peak) {
      unsigned short size = sample < 0 ? (unsigned short)(0u - (unsigned short)sample)
                                       : (unsigned short)sample;
      return size > peak ? 2 : size == peak ? 1 : 0;
    }
    // sass: verify
    __global__ void total(int* y, const int* x, int n) {
      int sum = 0;
      #pragma unroll 1
      for (int i = 0; i < n; ++i) sum += x[i];
      *y = sum;
    }
    // sass: verify with launch.py:small
    __global__ void reverse(float* y, const float* x) {
      __shared__ float tile[64];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = tile[63 - threadIdx.x];
    }
    """
LAUNCH = """\
    import numpy as np
    def small():
        return {"arguments": (np.zeros(64, "f4"), np.ones(64, "f4")), "grid": 1, "block": 64}
    """
TRITON = """\
    import triton
    import triton.language as tl

    @triton.jit
    def blend(y, x, weight):
        at = tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.store(y + at, tl.load(x + at) * weight - tl.load(y + at))

    source = triton.compiler.ASTSource(blend, {"y": "*fp32", "x": "*fp32", "weight": "fp32"})
    triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    """


def by_kernel(outcome):
    return {result["kernel"]: result for result in outcome.results()}


def statuses(outcome):
    return {kernel: result["status"] for kernel, result in by_kernel(outcome).items()}


@pytest.fixture
def faulty_ptxas(toolkit):
    if toolkit.compiler.tool.version > (13, 0):
        pytest.skip("these are the faults of CUDA 13.0 and before")


@pytest.fixture
def built(write, toolkit):
    def build(name, *flags):
        source = write("kernels.cu", SOURCE)
        subprocess.run([toolkit.compiler.nvcc.path, *flags, source, "-o", name], check=True)
        return Path(name)

    return build


def with_other_constant(path, symbol, old, new):
    """As a faulty optimiser might have made it."""
    cubin = path.read_bytes()
    (entry,) = Cubin(cubin).functions(symbol.__eq__)
    at = cubin.index(old, entry.offset, entry.offset + entry.size)
    path.write_bytes(cubin[:at] + new + cubin[at + len(new) :])


def test_known_miscompiles_are_found_and_reproduced(cli, data, toolkit, faulty_ptxas):
    done = cli("verify", data / "verify/miscompiled.ptx", "--arch", "sm_90", "--format", "json")
    assert done.code == 1
    assert statuses(done) == dict.fromkeys(MISCOMPILED, "fail") | {"healthy": "pass"}
    found = by_kernel(done)["widened_negation"]["data"]
    assert (
        found["counterexample"]["inputs"][-1]
        == "argument 2[0]: -32768 (0x8000), or 32768 if unsigned"
    )
    folder = Path(found["reproducer"])
    assert (folder / "kernel.ptx").read_text().count(".entry") == 1
    assert "{1, 0, {0x00, 0x80, 0x00," in (folder / "run.cpp").read_text()
    assert f"with ptxas {toolkit.compiler.tool}." in (folder / "README.txt").read_text()


@pytest.mark.slow
def test_a_reproducer_stands_alone(cli, data, toolkit, faulty_ptxas):
    target = data / "verify/miscompiled.ptx"
    done = cli("verify", target, "--arch", "sm_90", "--kernel", "negated*", "--reproducers", "out")
    (folder,) = Path("out").iterdir()
    assert f"reproducer: {folder}" in done.out
    assert cli("verify", folder / "kernel.ptx", "--arch", "sm_90").code == 1
    subprocess.run(
        ["g++", "-fsyntax-only", f"-I{toolkit.compiler.bin}/../include", folder / "run.cpp"],
        check=True,
    )


@pytest.mark.slow
def test_an_older_ptxas_has_the_same_faults(cli, data):
    ptxas = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin/ptxas"
    if Toolkit(ptxas).compiler.tool.version > (13, 0):
        pytest.skip("this Triton's ptxas is newer")
    target = data / "verify/miscompiled.ptx"
    done = cli("verify", target, "--arch", "sm_90", "--cuda", ptxas, "--format", "json")
    assert {result["kernel"] for result in done.results(status="fail")} == MISCOMPILED


@pytest.mark.slow
def test_what_ptx_leaves_open_is_no_finding(cli, write):
    done = cli("verify", write("kernels.cu", SOURCE), "--arch", "sm_90", "--format", "json")
    assert done.code == 0
    limits = {kernel: result["data"]["limits"] for kernel, result in by_kernel(done).items()}
    unfused = ["with --fmad=false on both sides"]
    assert limits == {"scramble": [], "fused": [], "negated": [], "estimated": unfused}
    assert not Path("sassprobe-reproducers").exists()


@pytest.mark.slow
def test_it_is_the_shipped_sass_that_is_verified(cli, built):
    cubin = built("kernels.cubin", "-cubin", "-arch=sm_90", "-lineinfo")
    with_other_constant(cubin, "scramble", struct.pack("<I", 0x1234567), b"\x66")
    with_other_constant(cubin, "fused", struct.pack("<f", 1234.5), b"\x01")
    done = cli("verify", cubin, "--format", "json")
    assert statuses(done) == {
        "scramble": "fail",
        "fused": "fail",
        "negated": "pass",
        "estimated": "pass",
    }
    assert (
        "give other SASS"
        in Path(by_kernel(done)["fused"]["data"]["reproducer"], "README.txt").read_text()
    )


@pytest.mark.slow
def test_a_binary_is_held_only_to_the_ptx_of_its_own_arch(cli, built):
    archs = (
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    )
    binary = built("kernels.fatbin", "-fatbin", *archs)
    done = cli("verify", binary, "--kernel", "fused", "--format", "json")
    assert done.code == 0
    assert done.results(arch="sm_90")[0]["data"]["limits"] == []
    (skip,) = done.results(arch="sm_80", status="skipped")
    assert "code=compute_80" in skip["message"]
    assert cli("verify", binary, "--arch", "sm_80").code == 2


@pytest.mark.slow
def test_directives(check, write, faulty_ptxas):
    write("launch.py", LAUNCH)
    done = check(write("probes.cu", DIRECTIVES))
    assert statuses(done) == {"tie": "fail", "total": "pass", "reverse": "pass"}
    results = by_kernel(done)
    assert results["tie"]["data"]["counterexample"]["inputs"][0] == "sample: -32768 (0x8000)"
    assert "trips of each loop" in results["total"]["message"]
    assert "for this launch" in results["reverse"]["message"]


@pytest.mark.slow
def test_a_gate_takes_a_launch_and_a_waiver(cli, write, data, faulty_ptxas):
    write(
        "sassprobe.toml",
        f"""\
        [[gate]]
        targets = [{json.dumps(str(data / "verify/miscompiled.ptx"))}]
        archs = "sm_90"
        kernels = ["healthy", "widened_negation"]
        rules = ["verify"]
        launch = "--grid 1 --block 1 --args 'i32[1]=0, i32[3]'"
        [[waiver]]
        kernels = ["widened_negation"]
        rule = "verify"
        why = "Its input is never -32768."
        """,
    )
    done = cli("check", "--format", "json")
    assert statuses(done) == {"healthy": "pass", "widened_negation": "waived"}
    assert "for this launch" in by_kernel(done)["healthy"]["message"]


def test_out_of_work_is_a_skip_and_no_pass(cli, data, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_VERIFY_WORK", "1")
    done = cli("verify", data / "verify/miscompiled.ptx", "--arch", "sm_90", "--kernel", "healthy")
    assert done.code == 2
    assert "SKIP" in done.out
    assert "set SASSPROBE_MAX_VERIFY_WORK" in done.out


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
def test_a_triton_cache(cli, write, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    runpy.run_path(str(write("fill.py", TRITON)))
    done = cli("verify", "cache", "--format", "json")
    assert statuses(done) == {"blend": "pass"}
    launched = cli("verify", "cache", "--grid", "1", "--args", "f32[128], f32[128], 0.3")
    assert launched.code == 0
    assert "for this launch" in launched.out


def test_a_device_function_takes_no_launch(check, write):
    source = write("f.cu", "// sass: verify with p.py:small\n__device__ int f(int x) { return x; }")
    assert "a launch is for a kernel" in check(source).text


@pytest.mark.slow
def test_other_spellings_are_proved_for_the_sass_that_ships(cli, data):
    done = cli("verify", data / "verify/respelled.cu", "--arch", "sm_90", "--format", "json")
    assert list(statuses(done).values()) == ["pass"] * 11
    limits = {kernel: result["data"]["limits"] for kernel, result in by_kernel(done).items()}
    assert limits.pop("reduced") == ["if the lanes of a warp meet at its shuffles"]
    assert not any(limits.values())


@pytest.mark.slow
def test_a_launch_that_is_too_much_work_gives_way_to_any_launch(cli, write, monkeypatch):
    source = "__global__ void k(float* y) { y += blockIdx.x * 256 + threadIdx.x; *y = 3 * *y + 1; }"
    monkeypatch.setenv("SASSPROBE_MAX_PROOF_WORK", "100")
    launch = "--grid", "64", "--block", "256", "--args", "f32[64*256]"
    done = cli("verify", write("k.cu", source), "--arch", "sm_90", *launch)
    assert (done.code, "for any launch" in done.out) == (0, True)


@pytest.mark.slow
def test_indices_that_the_launch_does_not_have_are_no_miscompile(cli, write):
    source = """\
        __global__ void pick(float* y, const float4* x, const int* k) {
          __align__(16) float own[8];
          for (int i = 0; i < 2; ++i) reinterpret_cast<float4*>(own)[i] = x[threadIdx.x + i];
          y[threadIdx.x] = own[k[threadIdx.x] % 8];
        }"""
    launch = "--grid", "1", "--block", "32", "--args", "f32[32], f32[256], i32[32]=0..255"
    done = cli("verify", write("k.cu", source), "--arch", "sm_90", *launch)
    assert (done.code, "with the given contents of k" in done.out) == (0, True)
