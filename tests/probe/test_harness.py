"""The generated kernels are compiled and their SASS is checked on any machine."""

import pytest

import sassprobe
from sassprobe.binary.scan import Demand
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.measure.bench import prepare
from sassprobe.targets.selection import Selection

REFUSED = """\
// sass: arch sm_90
__device__ int plain(int x) { return x; }
__device__ long long wide(int x) { return x; }
// sass: equals absent
__device__ int no_reference(int x) { return x; }
// sass: equals itself
__device__ int itself(int x) { return x; }
// sass: equals wide
__device__ int other_size(int x) { return x; }
// sass: equals plain
__device__ int pointer(int* x) { return *x; }
// A kernel knows that its warp is whole, and drops this check of the mask.
// sass: expect MATCH.ANY
// sass: equals plain
__device__ int lost(int x) { return __shfl_sync(0xffffu << (threadIdx.x & 16), x, 0, 16); }
// sass: faster fine >= 1
__device__ int hoisted(int x) { return x + __popc(__activemask()); }
// sass: expect POPC
// sass: equals plain
__device__ int fine(int x) { return __popc(x); }
// sass: equals plain for y in [0, 1]
__device__ int misnamed(int x) { return x; }
template <int N> __global__ void other(int* x) { *x = N; }
template __global__ void other<1>(int*);
// sass: equals other with p.py:problem
template <int N> __global__ void alone(int* x) { *x = N; }
template __global__ void alone<1>(int*);
template __global__ void alone<2>(int*);
"""


@pytest.mark.slow
def test_a_step_that_would_test_the_wrong_thing_is_an_error(check, write):
    write("p.py", "def problem(): ...")
    done = check(write("a.cu", REFUSED), options="--gpu off")
    errors = {r["kernel"]: r["message"] for r in done.results(status="error")}
    expected = {
        "no_reference": '"absent" is undefined',
        "itself": "always equals itself",
        "other_size": "differ in size",
        "pointer": "pointer",
        "lost": "0 of 1 MATCH.ANY",
        "hoisted": "the timed loop has only",
        "misnamed": "no argument 'y'",
        "alone<2>": "other<2> must be one other kernel",
    }
    assert errors.keys() == expected.keys()
    assert all(expected[kernel] in message for kernel, message in errors.items()), errors


@pytest.mark.slow
def test_results_of_different_types_are_a_warning(check, write):
    source = """\
    __device__ unsigned bits(float x) { return x; }
    __device__ float same(float x) { return x; }
    // sass: equals bits
    // sass: equals same
    __device__ float f(float x) { return truncf(x); }
    """
    (warning,) = check(write("a.cu", source), options="--arch 90 --gpu off").json["warnings"]
    assert "f returns float and bits unsigned int" in warning


@pytest.mark.slow
def test_the_support_kernels_compile(cli, root):
    sources = (root / "sassprobe" / name for name in ("measure/support.cu", "backends/hold.cu"))
    done = cli("check", *sources, "--rule", "forbid @local", "--arch", "75,120", "--format", "json")
    assert len(done.results(status="pass")) == 6


@pytest.mark.slow
def test_timed_loops_hold_their_probes(toolkit, write):
    source = """\
    #include <cuda_fp16.h>
    __device__ int convert(float x) { return __float2int_rn(x); }
    __device__ int absolute(int x) { return abs(x); }
    __device__ unsigned broadcast(unsigned x, int lane) { return __shfl_sync(~0u, x, lane); }
    __device__ float same(float x) { return x; }
    __device__ int hoisted(int x) { return x + __popc(__activemask()); }
    __device__ __half product(__half a, __half b) { return __hmul_rn(a, b); }
    __device__ double fused(double a, double b, double c) { return fma(a, b, c); }
    """
    selection = Selection.parse([write("a.cu", source)], ["sm_90"])
    loaded, _ = survey(selection, Demand(EVERYTHING), as_it_is, toolkit)
    prepared = prepare(loaded, toolkit)
    found = {each.subject.function.name: (each, job) for each, _, job in prepared}
    assert found["broadcast"][0].subject.work()["SHFL"] == 1
    for name in ("convert", "absolute", "broadcast"):
        assert {loop.latency for loop in found[name][1].loops} == {True, False}
    assert "nothing to time" in found["same"][0].refusals["latency"]
    assert {n for n in found if not found[n][0].is_timeable} == {"same", "hoisted", "product"}

    # With three registers for operands the banks bound DFMA, so one loop must do with two.
    loops = sassprobe.load(found["fused"][1].cubin).kernel("*_8_6").functions
    assert max(f.count("DFMA(*, *, UR*, *)|DFMA(*, *, c*, *) in loop") for f in loops) == 256


@pytest.mark.usefixtures("no_gpu")
class TestWithoutAGpu:
    def test_steps_are_skipped_visibly(self, cli, root):
        done = cli("check", root / "probes/convert/f2ip.cu", "--arch", "sm_90", "--emulate", "off")
        assert (done.code, "SKIP 9 checks (equals, faster): no GPU" in done.out) == (0, True)

    def test_require_makes_that_an_error(self, cli, root):
        options = "--arch", "sm_90", "--gpu", "require", "--emulate", "off"
        done = cli("check", root / "probes/convert/f2ip.cu", *options)
        assert (done.code, "--gpu require, but no GPU" in done.out) == (2, True)

    def test_measuring_is_refused(self, cli, root):
        for done in (cli("peak"), cli("bench", root / "probes/convert/f2ip.cu")):
            assert (done.code, "no GPU" in done.err) == (2, True)


@pytest.mark.slow
def test_the_users_names_and_macros_do_not_clash_with_ours(check, write):
    source = """
        // sass: arch sm_90
        // sass: flags -DW=float -DFeed=1
        #define N 3
        #define R 4
        __device__ int call(char4 a, char4 b) { return a.x * b.x + a.y * b.y + N * R; }
        // sass: limit instructions <= 2
        // sass: expect RET
        // sass: equals call
        // sass: faster call >= 1
        __device__ int a(char4 a, char4 b) { return __dp4a(a, b, 0); }
        """
    done = check(write("a.cu", source), options="--gpu off")
    assert [result["status"] for result in done.results()] == ["pass"] * 2 + ["skipped"] * 2
