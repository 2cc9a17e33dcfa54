"""`Module.launch`, on both back ends."""

import runpy
from functools import cache, partial

import numpy as np
import pytest

import sassprobe
from sassprobe import CheckFailed, SassprobeError, TensorMap


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def on(request):
    if request.param == "gpu":
        request.getfixturevalue("hopper")
    return request.param


@pytest.fixture(scope="module")
def kernel(cubin):
    return cache(sassprobe.load(cubin("launches.cu")).kernel)


@pytest.fixture
def launch(kernel, on):
    def run(name, *arguments, grid=1, block=32, **more):
        assert kernel(name).launch(*arguments, grid=grid, block=block, on=on, **more) == on

    return run


def test_writable_arrays_are_copied_back(launch):
    x, y = np.arange(1000, dtype=np.float32), np.zeros((1000, 2), np.float32)
    x.flags.writeable = False
    launch("scale", y[:, 1], x, 0.5, 1000, grid=4, block=256)
    np.testing.assert_array_equal(y, np.stack([0 * x, x / 2], axis=1))
    launch("scale", x, y[:, 0], 1.0, 32)
    assert x[5] == 5


def test_an_array_that_is_given_twice_or_overlaps_keeps_the_result(launch):
    x = np.ones(32, np.float32)
    launch("scale", x, x, 2.0, 32)
    launch("scale", x, x[:], 3.0, 32)
    assert (x == 6).all()


def test_views_of_the_same_bytes_are_one_buffer_and_other_overlaps_are_only_read():
    source = "__global__ void k(float* a, float* b, int n) { if (n) *a = 1, b[0] += b[n - 1]; }"
    launch = partial(sassprobe.compile(source, arch="sm_90").launch, grid=1, block=1, on="cpu")
    x = np.zeros(4, np.float32)
    launch(x, x.reshape(2, 2), 1)
    assert x.tolist() == [2, 0, 0, 0]
    launch(x[1:], x[:-1], 0)
    with pytest.raises(SassprobeError, match="argument 1 of k, which overlaps argument 2"):
        launch(x[1:], x[:-1], 2)
    assert x.tolist() == [2, 0, 0, 0]


def test_a_plain_number_becomes_a_half():
    source = "#include <cuda_fp16.h>\n__global__ void k(float* y, __half h) { *y = h; }"
    y = np.zeros(1, np.float32)
    sassprobe.compile(source, arch="sm_90").launch(y, 0.5, grid=1, block=1, on="cpu")
    assert y[0] == 0.5


def test_a_plain_number_takes_its_parameters_type(launch):
    x, y = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    launch("scale", y, x, 2, 6 / 2)
    assert y.tolist() == [0, 2, 4, 0]
    with pytest.raises(SassprobeError, match="argument 4: it is an integer or a pointer"):
        launch("scale", y, x, 2, 3.5)


def test_a_signed_parameter_does_not_wrap_a_number_around():
    kernel = sassprobe.compile("__global__ void k(int n, unsigned m) {}", arch="sm_90")
    assert kernel.launch(2**31 - 1, 3_000_000_000, grid=1, block=1, on="cpu") == "cpu"
    with pytest.raises(SassprobeError, match=r"argument 1: .*cannot hold 3000000000.* -1294967296"):
        kernel.launch(3_000_000_000, 0, grid=1, block=1, on="cpu")


def test_numpys_default_type_is_refused_for_a_float():
    kernel = sassprobe.compile("__global__ void k(const float* x) {}", arch="sm_90")
    with pytest.raises(SassprobeError, match=r"argument 1: .* of float64; make it float32"):
        kernel.launch(np.ones(4), grid=1, block=1, on="cpu")


def test_a_struct_holds_arrays(launch):
    x, out = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    launch("by_struct", (np.int8(100), x, np.int16(2), out))
    assert out[:3].tolist() == [100, 101, 0]
    launch("by_struct", {8: x, 16: np.int16(3), 24: out})
    assert out[:4].tolist() == [0, 1, 2, 0]


def test_clusters(launch):
    ranks = np.zeros(8, np.uint32)
    launch("cluster_ranks", ranks, grid=8, cluster=4)
    assert ranks.tolist() == [0, 1, 2, 3] * 2


def test_each_launch_has_fresh_variables_and_prints(launch, capfd):
    for _ in range(2):
        launch("counts", np.zeros(1, np.int32), block=1)
    assert capfd.readouterr().out == "call 1\n" * 2


@pytest.mark.parametrize("name", ["map_by_value", "map_in_buffer", "map_in_struct"])
@pytest.mark.parametrize("swizzle", [0, 128])
def test_tensor_maps(launch, name, swizzle):
    matrix, out = np.arange(1, 801, dtype=np.int32).reshape(20, 40), np.zeros((8, 8, 4), np.int32)
    arguments = out, TensorMap(matrix, box=(8, 32), swizzle=swizzle), np.int32(15), np.int32(12)
    launch(name, *([arguments] if name == "map_in_struct" else arguments), block=256)
    box = np.pad(matrix, (0, 32))[15:23, 12:44].reshape(8, 8, 4)
    rows, chunks = np.indices((8, 8))
    np.testing.assert_array_equal(out, box[rows, chunks ^ rows if swizzle else chunks])


def test_a_fault_raises_and_the_next_launch_works(launch):
    x = np.ones(32, np.float32)
    with pytest.raises(CheckFailed, match="trap"):
        launch("traps")
    with pytest.raises(CheckFailed, match="index 31 of argument 1 of scale, which has 31"):
        launch("scale", x[:31], x, 2.0, 32)
    launch("scale", x, x, 2.0, 32)
    assert (x == 2).all()


X = np.zeros(32, np.float32)


@pytest.mark.parametrize(
    ("arguments", "options", "said"),
    [
        ((X, X, 1.0), {}, "takes 4 arguments, not 3"),
        ((X, X, X, 1), {}, "argument 3: the kernel takes 4 bytes"),
        ((X, [1], 1.0, 1), {}, "argument 2: cannot pass a list"),
        ((X, X, 1.0, 1 << 32), {}, "cannot pass 4294967296 in 4 bytes"),
        ((X, X.astype(object), 1.0, 1), {}, "an array of object"),
        (((X, 1), X, 1.0, 1), {}, "needs a size"),
        ((X, X, 1.0, 1), {"grid": 0}, "no GPU runs a grid of 0"),
        ((X, X, 1.0, 1), {"grid": 2.5}, "`grid` is a whole number"),
        ((X, X, 1.0, 1), {"block": 2048}, "no GPU runs a block of 2048"),
        ((X, X, 1.0, 1), {"block": None}, "give the `block`"),
        ((X, X, 1.0, 1), {"shared": 1 << 20}, "bytes of shared memory"),
        ((X, X, 1.0, 1), {"grid": 3, "cluster": 2}, "whole clusters"),
    ],
)
def test_a_bad_launch_is_refused(launch, arguments, options, said):
    with pytest.raises(SassprobeError, match=said):
        launch("scale", *arguments, **options)


@pytest.mark.parametrize(
    ("shape", "options", "said"),
    [
        ((8, 30), {"box": (8, 4)}, "rows that start every 16 bytes"),
        ((8, 64), {"box": (8, 3)}, "multiple of 16 bytes"),
        ((8, 64), {"box": (8, 64), "swizzle": 128}, "cannot have rows of 256"),
        ((8, 64), {"box": (512, 4)}, "sides of 1 to 256"),
        ((8, 64), {"box": 4}, "needs 2 numbers"),
        ((8, 64), {"box": (8, 4), "swizzle": 3}, "one of 0, 32, 64, 128"),
        ((8, 64), {"box": (8, 4), "shape": (9, 64)}, "reaches byte 2,304"),
    ],
)
def test_a_bad_tensor_map_is_refused(shape, options, said):
    with pytest.raises(SassprobeError, match=said):
        TensorMap(np.zeros(shape, np.float32), **options)


def test_it_must_be_one_kernel_on_one_arch(kernel, fatbin, listing):
    with pytest.raises(SassprobeError, match=r"choose one kernel.*map_by_value"):
        kernel("map_*").launch(grid=1, block=1)
    module = sassprobe.load(fatbin)
    symbol = next(f.symbol for f in module.functions)
    with pytest.raises(SassprobeError, match=r"choose one arch.*sm_80, sm_90"):
        module.kernel(symbol).launch(grid=1, block=1)
    with pytest.raises(SassprobeError, match="a listing cannot be launched"):
        sassprobe.load(listing({"f": "EXIT"}).encode()).launch(grid=1, block=1)
    with pytest.raises(SassprobeError, match="`on` is"):
        kernel("traps").launch(grid=1, block=1, on="cuda")


def test_without_a_gpu_the_default_is_the_cpu(kernel, no_gpu):
    launch = partial(kernel("scale").launch, X, X, 1.0, 1, grid=1, block=1)
    assert launch() == "cpu"
    with pytest.raises(SassprobeError, match="no GPU here runs sm_90"):
        launch(on="gpu")


TRITON = """
import triton
import triton.language as tl

@triton.jit
def row_squares(x, out, width, STEP: tl.constexpr):
    columns = tl.arange(0, STEP)
    values = tl.load(x + tl.program_id(0) * width + columns, columns < width, 0)
    tl.store(out + tl.program_id(0) * width + columns, values * values, columns < width)
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"num_warps": 8}, {"num_ctas": 2}], ids=str)
def test_triton_needs_only_its_grid(on, options, write, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    function = runpy.run_path(write("k.py", TRITON))["row_squares"]
    types = {"x": "*i32", "out": "*i32", "width": "i32", "STEP": "constexpr"}
    source = triton.compiler.ASTSource(function, types, {"STEP": 1024})
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    compiled = triton.compile(source, target=target, options=options)
    x = np.arange(3000, dtype=np.int32).reshape(3, 1000)
    for module in map(sassprobe.load, (compiled, *(tmp_path / "cache").rglob("*.cubin"))):
        out = np.zeros_like(x)
        module.launch(x, out, 1000, grid=3, on=on)
        np.testing.assert_array_equal(out, x * x)
    with pytest.raises(SassprobeError, match="takes 3 arguments, not 4; a constexpr"):
        module.launch(x, out, 1000, 1024, grid=3, on=on)
