"""Faults that lint finds only with a block, a launch, or flags that change the code's form."""

import pytest

pytestmark = pytest.mark.slow

PLANES = """\
    #define X (blockIdx.x * 16 + threadIdx.x)
    #define Y (blockIdx.y * 16 + threadIdx.y)
    __global__ void along(float* y, const float* x, int n) { y[Y * n + X] = x[Y * n + X]; }
    __global__ void swapped(float* y, const float* x, int n) { y[X * n + Y] = x[X * n + Y]; }
    __global__ void turned(float* y, const float* x, int n) { y[X * n + Y] = x[Y * n + X]; }
    __global__ void reused(float* y, int n) {
      __shared__ float tile[16][16];
      float sum = 0;
      for (int k = 0; k < n; ++k) {
        tile[threadIdx.y][threadIdx.x] = y[(k + Y) * n + X];
        __syncthreads();
        sum += tile[threadIdx.y][threadIdx.x ^ 1] * tile[threadIdx.y ^ 8][threadIdx.x];
      }
      y[Y * n + X] = sum;
    }
    """
APART = """\
    #include <cuda_pipeline.h>
    #define I threadIdx.x
    __global__ void ratio(float* y) { y[I] /= y[128 + I] + 1e-6; }
    __global__ void of_doubles(float* y, const double* x) { y[I] = y[I] / (x[I] + 1e-6); }
    __global__ void waves(float* y) { y[I] = sinf(y[I]) + cosf(3 * y[I]); }
    template <int Step> __global__ void shifted(float* y) {
      __shared__ float last[128];
      __shared__ double first[1];
      last[I] = y[I];
      if (I == 0) *first = __hiloint2double(y[128], 0);
      __syncthreads();
      y[I] = last[(I ^ 32) + Step] + __double2hiint(*first);
    }
    template __global__ void shifted<0>(float*);
    template __global__ void shifted<1>(float*);
    __global__ void no_wait(float4* y) {
      __shared__ float4 staged[128];
      __pipeline_memcpy_async(staged + I, y + I, 16);
      __pipeline_commit();
      __syncthreads();
      y[I] = staged[127 - I];
    }
    """


def failures(done):
    return {(r["kernel"], r["rule"].removeprefix("lint ")) for r in done.results(status="fail")}


def test_a_block_of_16_by_16(cli, write):
    options = "--arch", "sm_90", "--block", "16,16", "--format", "json"
    done = cli("lint", "uncoalesced", "shared-race", write("k.cu", PLANES), *options)
    cures = {r["kernel"]: [f["code"] for f in r["findings"]] for r in done.results(status="fail")}
    fitting = {"swapped": "lanes_along", "turned": "through_a_tile", "reused": "barrier_between"}
    assert cures.keys() == fitting.keys()
    assert all(fitting[kernel] in code for kernel in cures for code in cures[kernel])


def test_a_tables_index_stays_in_its_row(cli, write):
    source = """\
        __global__ void k(float* y, const unsigned char* x) {
          __shared__ float table[4][16];
          unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
          if (lane < 16) table[warp][lane] = y[threadIdx.x];
          __syncwarp();
          y[threadIdx.x] = table[warp ^ OTHER][x[threadIdx.x] & 15];
        }"""
    command = "lint", "shared-race", write("k.cu", source), "--arch", "sm_80", "--block", "128"
    assert [cli(*command, "--", f"-DOTHER={other}").code for other in (0, 1)] == [0, 1]


def test_a_barrier_that_threads_pass_on_their_way_round_a_loop(cli, write):
    source = """\
        __global__ void k(float* y) {
          __shared__ float s[256];
          s[threadIdx.x] = y[threadIdx.x];
          __syncthreads();
          for (int d = blockDim.x / 2; d; d /= 2)
            if (threadIdx.x < d) { s[threadIdx.x] += s[threadIdx.x + d]; __syncthreads(); }
          if (threadIdx.x == 0) *y = *s;
        }"""
    done = cli(
        "lint", write("k.cu", source), "--arch", "sm_90", "--block", "256", "--format", "json"
    )
    assert failures(done) == {("k", "divergent-barrier")}


def test_a_tree_over_magnitudes(cli, write):
    source = """\
        __global__ void k(float* y) {
          float v = fabsf(y[threadIdx.x]);
          for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
          y[threadIdx.x] = v;
        }"""
    done = cli("lint", write("k.cu", source), "--arch", "sm_100a", "--format", "json")
    assert failures(done) == {("k", "warp-reduce")}


def test_the_step_between_stores_shows_the_block(cli, write):
    """In a block of 512, which would fill the array, the columns would overlap."""
    source = """\
        __global__ void ranks(int* y) {
          __shared__ int counts[1280];
          for (int row = 0; row < 4; ++row) counts[row * 256 + threadIdx.x] = 0;
          y[threadIdx.x] = ++counts[(y[threadIdx.x] & 3) * 256 + threadIdx.x];
          __syncthreads();
          y[256 + threadIdx.x] = counts[threadIdx.x ^ 32];
        }"""
    kernel = write("k.cu", source), "--arch", "sm_90"
    assert cli("lint", "shared-race", *kernel, "--block", "512").code == 1
    assert "WRONG" not in cli("lint", "shared-race", *kernel).out


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_relocatable_code(cli, write, arch):
    options = "--arch", arch, "--block", "128", "--format", "json", "--", "-rdc=true"
    done = cli("lint", write("k.cu", APART), *options)
    assert failures(done) == {
        ("ratio", "stray-fp64"),
        ("shifted<1>", "shared-bounds"),
        ("no_wait", "async-not-awaited"),
    }
    assert not [r for r in done.results(status="skipped") if r["kernel"] == "shifted<0>"]


@pytest.mark.parametrize(
    ("size", "status"),
    [((), "skipped"), (("--shared", "64"), "fail"), (("--shared", "256"), "pass")],
)
def test_dynamic_shared_memory(cli, write, size, status):
    source = """\
        __global__ void k(float* x) {
          __shared__ float first;
          extern __shared__ float s[];
          s[threadIdx.x] = x[threadIdx.x];
          if (threadIdx.x == 0) first = *x;
          __syncthreads();
          x[threadIdx.x] = s[threadIdx.x ^ 32] - first;
        }"""
    launch = "--grid", "1", "--block", "64", "--args", "f32[64]", *size
    options = "--arch", "sm_90", "--format", "json", "--", "-rdc=true"
    done = cli("lint", write("k.cu", source), *launch, *options)
    assert [r["status"] for r in done.results(rule="lint shared-bounds")] == [status]


@pytest.mark.parametrize(("array", "status"), [("s", "fail"), ("dynamic", "skipped")])
def test_a_store_just_past_the_static_memory(cli, write, array, status):
    source = f"""\
        __global__ void k(float* x) {{
          __shared__ float s[64];
          extern __shared__ float dynamic[];
          s[threadIdx.x] = x[threadIdx.x];
          if (threadIdx.x == 0) {array}[blockDim.x] = *x;
          __syncthreads();
          x[threadIdx.x] = s[threadIdx.x ^ 32];
        }}"""
    options = "--arch", "sm_90", "--block", "64", "--format", "json"
    done = cli("lint", write("k.cu", source), *options)
    assert [r["status"] for r in done.results(rule="lint shared-bounds")] == [status]
