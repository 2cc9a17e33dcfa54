"""Typed edges, and the summaries that keep deeply nested calls from multiplying the graph."""

import pytest

import sassprobe
from sassprobe.analysis.body import Body
from sassprobe.analysis.cfg import EdgeKind

SOURCE = """
template <int N> __device__ __noinline__ float f(float a) { return f<N - 1>(f<N - 1>(a) + 1) * a; }
template <> __device__ __noinline__ float f<0>(float a) { return __sinf(a); }
template <int N> __device__ __noinline__ void g(int i) { g<N - 1>(i); g<N - 1>(32 * i); }
template <> __device__ __noinline__ void g<0>(int i) {
  extern __shared__ float s[];
  s[i] = 1;
  __syncthreads();
}
extern "C" __global__ void straight(float* x) { *x = f<14>(*x); }
extern "C" __global__ void once_then_looped(float* x, int n) {
  float a = f<14>(*x);
#pragma unroll 1
  for (int i = 0; i < n; i++) a = f<14>(a);
  *x = a;
}
extern "C" __global__ void shallow() { g<1>(threadIdx.x); }
extern "C" __global__ void deep() { g<14>(threadIdx.x); }
"""


@pytest.fixture(scope="module")
def nested(nvcc, tmp_path_factory):
    source = tmp_path_factory.mktemp("calls") / "nested.cu"
    source.write_text(SOURCE)
    return nvcc("nested.cubin", f"-cubin -arch=sm_90 {source}")


def test_the_graph_stays_small_and_has_no_false_loop(nested):
    bodies = {f.name: Body(f._function) for f in sassprobe.load(nested).functions}
    assert max(len(body.graph) for body in bodies.values()) < 200
    assert [len(bodies[name].forest.loops) for name in ("straight", "once_then_looped")] == [0, 1]
    assert not bodies["shallow"].graph.summaries


@pytest.mark.parametrize(
    ("kernel", "rule", "status"),
    [
        ("straight", "forbid MUFU in loop", "pass"),
        ("once_then_looped", "forbid MUFU in loop", "fail"),
        ("once_then_looped", "expect MUFU in loop with MUFU", "pass"),
        ("once_then_looped", "forbid STG after MUFU", "error"),
        ("once_then_looped", "limit cycles < 1000", "error"),
        ("straight", "limit chain < 1000", "error"),
        ("shallow", "forbid STS[conflicts > 1]", "fail"),
        ("deep", "forbid STS[conflicts > 1]", "error"),
        ("deep", "forbid BAR[divergent]", "error"),
        ("deep", "lint shared-race", "skipped"),
    ],
)
def test_a_summary_hides_nothing(check, nested, kernel, rule, status):
    results = check(nested, rule, options=f"--kernel {kernel} --block 128").results(kernel=kernel)
    assert [result["status"] for result in results] == [status]


def test_edges_have_kinds(body):
    graph = body("@P0 BRA 0x20; BRA.DIV UR4, 0x30; EXIT; BRA 0x20").graph
    kinds = {
        graph.addresses(node).start: [edge.kind for edge in graph.edges[node]]
        for node in range(1, len(graph))
    }
    assert kinds == {
        0x00: [EdgeKind.TAKEN, EdgeKind.FALL_THROUGH],
        0x10: [EdgeKind.DETOUR, EdgeKind.FALL_THROUGH],
        0x20: [],
        0x30: [EdgeKind.TAKEN],
    }
    assert not graph.usual.intersection(graph.nodes_at(0x30))
