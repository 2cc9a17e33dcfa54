"""`sanitize` as a command, a directive, a gate's rule and an option of `launch`."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import sassprobe
from sassprobe import CheckFailed, SassprobeError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source

CASES = {
    "odd-row-written-past-end": "out-of-bounds",
    "reduce-scratch-reused": "race",
    "shared-vector-misaligned": "misaligned",
    "shuffle-mask-five-lanes": "bad-sync",
    "tail-tile-not-zeroed": "uninitialised",
}
SOURCE = """\
    __device__ __forceinline__ float mirrored(const float* tile) { return tile[63 - threadIdx.x]; }
    // sass: sanitize with launches.py:tail
    __global__ void __launch_bounds__(256) scale(float* y, const float* x, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i <= n) y[i] = 2 * x[min(i, n - 1)];
    }
    // sass: sanitize with launches.py:whole
    __global__ void reverse(float* y, const float* x, int n) {
      __shared__ float tile[64];
      tile[threadIdx.x] = x[threadIdx.x];
      y[threadIdx.x] = mirrored(tile);
    }
    // sass: sanitize with launches.py:tail
    __global__ void copy(float* y, const float* x, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = x[i];
    }
    """
LAUNCHES = """\
    import os
    import numpy as np
    def of(n):
        arguments = np.zeros(n, "f4"), np.ones(n, "f4"), n
        return {"arguments": arguments, "grid": -(-n // 64), "block": 64, "name": f"n = {n}"}
    def whole(): return of(64)
    def tail(): return [of(128), of(100)]
    def crashes(): os._exit(3)
    def asserts(): assert False, "no data"
    """
SPELLED = "--grid", "4", "--block", "256", "--args", "f32[1000]=0, f32[1000], 1000"


@pytest.fixture(scope="module")
def ops(made_once):
    """One path for all tests, so that it is compiled once."""

    def write(path):
        path.write_text("\n".join(line[4:] for line in SOURCE.splitlines()))
        path.with_name("launches.py").write_text("\n".join(x[4:] for x in LAUNCHES.splitlines()))

    return made_once("ops.cu", "sanitize", write)


@pytest.fixture
def sanitize(cli, ops):
    return lambda kernel, *more: cli("sanitize", ops, "--arch", "sm_90", "--kernel", kernel, *more)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_reported_fault_and_its_fix_are_told_apart(cli, data, name):
    folder = data / "launch_cases" / name
    arch = json.loads((folder / "case.json").read_text())["arch"]
    options = "--with", f"{folder}/problem.py:problem", "--arch", arch, "--format", "json"
    bad, good = cli("sanitize", folder / "bad.cu", folder / "good.cu", *options).results()
    assert (bad["status"], good["status"], good["findings"]) == ("fail", "pass", [])
    assert CASES[name] in [finding["kind"] for finding in bad["findings"]]


def test_one_command_names_the_line_of_a_tail_bug(sanitize):
    done = sanitize("scale", *SPELLED)
    assert done.code == 1
    assert "ops.cu:5  scale  sm_90  sanitize" in done.out
    assert "at index 1,000 of y (argument 1), which has 1,000" in done.out
    assert "thread 232 of block 3" in done.out
    assert "5 |  if (i <= n)" in done.out


def test_directives_give_a_result_for_each_kernel(cli, ops):
    done = cli("check", ops, "--arch", "sm_90", "--gpu", "off", "--format", "json")
    results = {result["kernel"]: result for result in done.results()}
    assert {kernel: r["status"] for kernel, r in results.items()} == {
        "scale": "fail",
        "reverse": "fail",
        "copy": "pass",
    }
    data = {"ran_on": "cpu", "method": "sample", "blocks": 4, "blocks_run": 4}
    assert (results["copy"]["data"], results["copy"]["findings"]) == (data, [])
    assert [finding["problem"] for finding in results["scale"]["findings"]] == ["n = 100"]
    (race,) = (finding for finding in results["reverse"]["findings"] if finding["kind"] == "race")
    accesses = {access["action"]: access for access in race["accesses"]}
    assert (accesses["writes"]["line"], accesses["reads"]["line"]) == (10, 1)
    assert [caller["line"] for caller in accesses["reads"]["callers"]] == [11]
    assert accesses["writes"]["thread"][0] + accesses["reads"]["thread"][0] == 63
    assert "__syncthreads()" in race["cure"]


def test_a_sampled_launch_says_so(sanitize, monkeypatch):
    monkeypatch.setenv("SASSPROBE_SAMPLE_STEPS", "1K")
    done = sanitize("copy", "--grid", "1000000", "--block", "256", "--args", "f32[9], f32[9], 9")
    assert done.code == 0
    assert " of its 1,000,000 blocks ran (sample, on the CPU)" in done.out
    assert "set SASSPROBE_SAMPLE_STEPS to run more" in done.out


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("", "describe a launch"),
        ("--grid 1 --block 64 --args f32[64],f32[64]", "takes 3 arguments, not 2"),
        ("--grid 1 --block 64 --args f32[64],f32[64],f32[1]", "takes 4 bytes"),
        ("--grid 1 --block 64 --args f32[64],f32[64],0.5", "argument 3: it is an integer"),
        ("--grid 1 --block 512 --args f32[64],f32[64],64", "allows 256 threads"),
        ("--grid 1 --block 64 --args __import__('os')", "cannot read"),
        ("--with FOLDER/launches.py:crashes", "crashed the worker"),
        ("--with FOLDER/launches.py:asserts", "launches.py:9: no data"),
    ],
)
def test_a_bad_launch_is_an_error(sanitize, ops, options, says):
    done = sanitize("scale", *options.replace("FOLDER", str(ops.parent)).split())
    assert done.code == 2
    assert says in done.text


def test_what_the_cpu_cannot_finish_is_an_error(sanitize, ops, monkeypatch):
    monkeypatch.setenv("SASSPROBE_MAX_MEMORY", "600")
    done = sanitize("copy", "--with", f"{ops.parent}/launches.py:tail")
    assert done.code == 2
    assert "the CPU cannot finish it" in done.out


def gate(ops, launch, more=""):
    Path("sassprobe.toml").write_text(
        f'archs = ["sm_90"]\n[[gate]]\ntargets = ["{ops}"]\nkernels = ["reverse"]\n'
        f'rules = ["sanitize"]\n{launch}\n{more}'
    )


@pytest.mark.parametrize(
    "launch",
    [
        'launch = "FOLDER/launches.py:whole"',
        "launch = \"--grid 1 --block 64 --args 'f32[64], f32[64], 64'\"",
        'block = 64\nlaunch = {grid = [1, 1], args = ["f32[64]", "f32[64]", 64]}',
    ],
)
@pytest.mark.slow
def test_a_gate_holds_either_form_of_launch(cli, ops, launch):
    gate(ops, launch.replace("FOLDER", str(ops.parent)))
    (result,) = cli("check", "--kernel", "reverse", "--format", "json").results(rule="sanitize")
    assert "race" in [finding["kind"] for finding in result["findings"]]


def test_a_gate_without_a_launch_is_refused(cli, ops):
    gate(ops, "")
    assert "`sanitize` needs a launch" in cli("check").err


@pytest.mark.parametrize(
    ("waived", "status", "kinds"),
    [
        (["sanitize"], "waived", ["race", "uninitialised"]),
        (["sanitize race"], "fail", ["uninitialised"]),
        (["sanitize race", "sanitize uninitialised"], "waived", ["race", "uninitialised"]),
        (["sanitize trap"], "fail", ["race", "uninitialised"]),
    ],
)
@pytest.mark.slow
def test_a_waiver_of_one_kind_leaves_the_others(cli, ops, waived, status, kinds):
    waivers = "".join(f'[[waiver]]\nrule = "{rule}"\nwhy = "known"\n' for rule in waived)
    gate(ops, f'launch = "{ops.parent}/launches.py:whole"', waivers)
    for result in cli("check", "--kernel", "reverse", "--format", "json").results():
        assert (result["status"], sorted(f["kind"] for f in result["findings"])) == (status, kinds)


def test_a_baseline_neither_runs_nor_accepts_it(cli, ops):
    gate(ops, f'launch = "{ops.parent}/launches.py:whole"')
    assert cli("baseline").code == 0
    assert "sanitize" not in Path("sassprobe-baseline.json").read_text().replace(str(ops), "")


def test_launch_raises_for_a_finding_and_copies_back_otherwise(ops):
    module, x = sassprobe.compile(ops, arch="sm_90"), np.arange(64, dtype=np.float32)
    y, geometry = np.zeros_like(x), {"grid": 1, "block": 64, "sanitize": True}
    with pytest.raises(CheckFailed, match=r"(?s)race between two warps.*ops.cu:1, called from"):
        module.kernel("reverse").launch(y, x, 64, **geometry)
    assert module.kernel("copy").launch(y, x, 64, **geometry) == "cpu"
    np.testing.assert_array_equal(y, x)
    with pytest.raises(SassprobeError, match="runs on the CPU"):
        module.kernel("copy").launch(y, x, 64, on="gpu", **geometry)


@pytest.mark.slow
def test_a_whole_number_is_a_float_where_the_kernel_takes_one(cli, write):
    path = write("bin.cu", "__global__ void bin(int* y, float at) { y[(int)at] = 1; }")
    done = cli("sanitize", path, "--arch=sm_90", "--grid=1", "--block=1", "--args=i32[4], 4")
    assert "at index 4 of" in done.out


@pytest.mark.slow
def test_a_variable_that_ptxas_gives_a_value_is_still_unset(cli, cubin):
    def summaries(*flags):
        launch = "--grid=2", "--block=64", "--args=f32[128], f32[128]=1, 100"
        kernels = cubin("emulator/unset.cu", "sm_90", *flags)
        done = cli("sanitize", kernels, *launch, "--format=json")
        assert not done.json["warnings"]
        return {r["kernel"]: [f["summary"] for f in r.get("findings", ())] for r in done.results()}

    assert not any(summaries().values())
    found = summaries("-DUNSET")
    assert found.pop("always_fine") == [] and len(found) == 6
    assert [k for k, said in found.items() if "was never set" not in "".join(said)] == []


@pytest.mark.slow
def test_an_overrun_of_an_array_in_registers_names_its_line(cli, write):
    source = """\
        __global__ void pick(float* y, const float* x, int n) {
          float table[8];
          for (int k = 0; k < 8; k++) table[k] = x[k];
          y[threadIdx.x] = table[threadIdx.x % n];
        }
        """
    path, y = write("pick.cu", source), np.zeros(32, np.float32)
    options = "--arch", "sm_90", "--grid", "1", "--block", "32", "--args"
    assert cli("sanitize", path, *options, "f32[32], f32[8], 8").code == 0
    done = cli("sanitize", path, *options, "f32[32], f32[8], 9")
    assert "FAIL pick.cu:4" in done.out
    assert "byte 32 of local memory, which has 32 (ptxas keeps it in registers)" in done.out
    kernel = sassprobe.compile(path, arch="sm_90")
    with pytest.raises(CheckFailed, match="keeps it in registers"):
        kernel.launch(y, y + 1, 9, grid=1, block=32, sanitize=True)
    kernel.launch(y, y + 1, 8, grid=1, block=32, sanitize=True)
    assert y.tolist() == [1] * 32


def test_pytest_has_an_item_for_each_directive(pytester, ops):
    done = pytester.runpytest_inprocess(ops, "--sass-arch", "sm_90")
    done.assert_outcomes(passed=1, failed=2)
    done.stdout.fnmatch_lines(["*out-of-bounds: it writes 4 bytes at index 100 of y*"])


@pytest.mark.slow
def test_a_triton_cache_needs_no_block(cli, write, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    source = """\
        import triton
        import triton.language as tl
        @triton.jit
        def fill(y):
            tl.store(y + tl.program_id(0) * 128 + tl.arange(0, 128), 1.0)
        """
    function = runpy.run_path(write("k.py", source))["fill"]
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    triton.compile(triton.compiler.ASTSource(function, {"y": "*fp32"}), target=target)
    assert cli("sanitize", "cache", "--grid", "2", "--args", "f32[256]").code == 0
    assert "FAIL k.py:5" in cli("sanitize", "cache", "--grid", "2", "--args", "f32[250]").out


@pytest.mark.slow
def test_relocatable_code_is_linked_with_the_targets_that_it_needs(cli, write):
    kernels = """
        __device__ float mirrored(const float* tile);
        __global__ void calls(float* y, int n) {
          __shared__ float tile[64];
          tile[threadIdx.x] = y[threadIdx.x];
          if (!n) __syncthreads();
          y[threadIdx.x] = mirrored(tile);
        }
        __global__ void alone(float* y, int n) {
          __shared__ float first[64];
          __shared__ double second[64];
          first[threadIdx.x] = second[threadIdx.x] = y[threadIdx.x];
          __syncthreads();
          y[threadIdx.x] = first[threadIdx.x] + second[threadIdx.x + n];
        }"""
    helper = "__device__ float mirrored(const float* tile) { return tile[63 - threadIdx.x]; }"
    write("kernels.cu", kernels), write("helper.cu", helper)

    def sanitize(targets, n):
        launch = f"--arch sm_90 --grid 1 --block 64 --args f32[64],{n} -- -rdc=true"
        return cli("sanitize", *targets.split(), *launch.split())

    assert sanitize("helper.cu kernels.cu", 0).code == 0
    said = sanitize("helper.cu kernels.cu", 1).out
    assert "a race between two warps" in said
    assert "it reads byte 512 of second in shared memory" in said
    assert sanitize("kernels.cu --kernel alone", 0).code == 0
    lacking = sanitize("kernels.cu --kernel calls", 0)
    assert (lacking.code, "needs mirrored, which no target defines" in lacking.out) == (2, True)


@pytest.mark.slow
def test_the_sources_types_tell_padding_from_a_forgotten_member(cli, write, toolkit):
    source = """
        struct alignas(16) Point { float x, y, z; };
        struct Flags { unsigned low : 3, high : 4; float x, y, z; };
        template <class From, class To> __global__ void copy(To* out) {
          __shared__ From tile[64];
          tile[threadIdx.x].x = tile[threadIdx.x].y = tile[threadIdx.x].z = threadIdx.x;
          if constexpr (alignof(From) == 4) tile[threadIdx.x].low = threadIdx.x;
          __syncthreads();
          reinterpret_cast<From*>(out)[threadIdx.x] = tile[63 - threadIdx.x];
        }
        template __global__ void copy<Point>(Point*);
        template __global__ void copy<Point>(char*);
        template __global__ void copy<float4>(float4*);
        template __global__ void copy<Flags>(Flags*);"""
    path = write("copy.cu", source)
    launch = "--arch sm_90 --grid 1 --block 64 --args u8[1024] --format json"

    def statuses(target):
        results = json.loads(cli("sanitize", target, *launch.split()).out)["results"]
        return {result["kernel"]: result["status"] for result in results}

    padded, forgotten = ("copy<Point, Point>", "copy<Point, char>"), "copy<float4, float4>"
    assert statuses(path) == dict.fromkeys(padded, "pass") | {
        forgotten: "fail",
        "copy<Flags, Flags>": "fail",
    }
    binary = write("copy.cubin", compile_source(toolkit, path, Arch(90)).cubin)
    assert {statuses(binary)[name] for name in (*padded, forgotten)} == {"error"}
    points = np.zeros((64, 4), np.float32)
    kernel = sassprobe.compile(path, arch="sm_90").kernel(padded[0])
    kernel.launch(points, grid=1, block=64, sanitize=True)
    assert points[0, 0] == 63


HIDDEN = """\
    __constant__ float fixed[5] = {1, 2, 3, 4, 5}, beside[5] = {9, 9, 9, 9, 9};
    template <int Taps> __global__ void in_constants(float* y, const float* x) {
      float sum = beside[threadIdx.x % 5];
      for (int j = 0; j < Taps; ++j) sum += fixed[j] * x[threadIdx.x + j];
      y[threadIdx.x] = sum;
    }
    template <int Size> __global__ void in_pairs(float* y, const float* x) {
      __shared__ __align__(8) float s[Size];
      for (int i = threadIdx.x; i < Size; i += 32) s[i] = x[i];
      __syncthreads();
      y[threadIdx.x] = s[2 * threadIdx.x] * s[2 * threadIdx.x + 1];
    }
    template <int Set> __global__ void in_registers(float* y, const float* x) {
      float own[4];
      for (int j = 0; j < Set; ++j) own[j] = x[j];
      y[threadIdx.x] = own[threadIdx.x & 3];
    }
    template <int Last> __global__ void in_either(float* y, const float* x) {
      __shared__ float first[16], second[16], count;
      int t = threadIdx.x;
      if (t < 16) first[t] = x[t], second[t] = x[t + 16];
      if (t == 0) count = x[0];
      __syncthreads();
      y[t] = count + (t <= Last ? first[t] : second[t - 16]);
    }
    __global__ void without_room_for_gaps(float* y, const float* x) {
      __shared__ float first[6144], second[6144];
      int t = threadIdx.x;
      first[t] = x[t], second[t] = 2 * x[t];
      __syncthreads();
      y[t] = t < 16 ? first[t + 1] : second[t - 16];
    }
    void* either[] = {(void*)in_either<15>, (void*)in_either<16>};
    void* instances[] = {(void*)in_constants<5>, (void*)in_constants<6>, (void*)in_pairs<64>,
                         (void*)in_pairs<63>, (void*)in_registers<4>, (void*)in_registers<3>};
    """


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_faults_that_ptxas_hides_in_other_instructions(cli, write, arch):
    launch = "--grid", "1", "--block", "32", "--args", "f32[32], f32[64]"
    done = cli("sanitize", write("k.cu", HIDDEN), "--arch", arch, *launch, "--format", "json")
    found = {r["kernel"]: [f["kind"] for f in r.get("findings", ())] for r in done.results()}
    assert found == {
        **{name: [] for name in ("in_constants<5>", "in_pairs<64>", "in_registers<4>")},
        "without_room_for_gaps": [],
        "in_either<15>": [],
        "in_either<16>": ["out-of-bounds"],
        "in_constants<6>": ["out-of-bounds"],
        "in_pairs<63>": ["out-of-bounds"],
        "in_registers<3>": ["uninitialised"],
    }


UNSET = """\
    #include <cooperative_groups/reduce.h>
    struct Entry { float key; int index; };
    __global__ void best_four(float* y, const float* x, int n) {
      Entry best[4];
      int m = 0;
      for (int i = 0; i < n; ++i) {
        Entry entry = {x[threadIdx.x + i], i};
        if (entry.key < 0 || (m == 4 && best[3].key > entry.key)) continue;
        best[min(m, 3)] = entry;
        m = min(m + 1, 4);
        for (int q = 3; q > 0; --q)
          if (q < m && best[q].key > best[q - 1].key) {
            Entry held = best[q];
            best[q] = best[q - 1], best[q - 1] = held;
          }
      }
      for (int i = 0; i < 4; ++i) y[threadIdx.x * 4 + i] = i < m ? best[i].index : -1;
    }
    __global__ void last_bin(float* y, const float* x, int n) {
      int bins[11];
      for (int i = 0; i < 10; ++i) bins[i] = 0;
      for (int i = 0; i < n; ++i) ++bins[unsigned(x[threadIdx.x + i] * 99) % 11];
      for (int i = 0; i < 11; ++i) y[threadIdx.x * 11 + i] = bins[i];
    }
    __global__ void shifted_out(float* y, const float* x, int n) {
      unsigned char bytes[8];
      int m = unsigned(x[threadIdx.x] * 99) % 7 + 1;
      for (int i = 0; i < m; ++i) bytes[i] = x[threadIdx.x + i] * 99;
      unsigned long long word;
      memcpy(&word, bytes, 8);
      y[threadIdx.x] = word << (64 - 8 * m);
    }
    __global__ void endless(float* y, const float* x, int n) {
      __shared__ volatile int never_set[1];
      unsigned long long trips = 0;
      while (never_set[0] != n) ++trips;
      y[threadIdx.x] = trips;
    }
    """


@pytest.mark.slow
def test_unset_values_that_matter_and_those_that_do_not(cli, write):
    launch = "--grid", "1", "--block", "32", "--args", "f32[512], f32[64], 5"
    done = cli("sanitize", write("k.cu", UNSET), "--arch", "sm_90", *launch, "--format", "json")
    results = {r["kernel"]: r for r in done.results()}
    assert {name: result["status"] for name, result in results.items()} == {
        **dict.fromkeys(("best_four", "shifted_out"), "pass"),
        **dict.fromkeys(("last_bin", "endless"), "fail"),
    }
    assert "long after the first fault" in results["endless"]["message"]
