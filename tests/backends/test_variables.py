"""`__constant__` and `__device__` variables that the host sets."""

import pytest

SOURCE = """\
    namespace tuning { __constant__ int count; }
    __constant__ float factors[2] = {2, 3};
    __device__ float offsets[32];
    extern "C" __global__ void fill(float* y) {
      if (threadIdx.x < tuning::count) y[threadIdx.x] = factors[1] + offsets[threadIdx.x];
    }
    extern "C" __global__ void twice(float* y) { y[threadIdx.x] *= factors[0]; }
    """
PROBLEMS = """\
    import numpy as np

    def unset():
        return {"arguments": (np.zeros(8, "f4"),), "grid": 1, "block": 8}

    def too_many(kernel):
        kernel.set_variable("tuning::count", np.int32(9))
        return {**unset(), "block": 32}

    def runs(kernel):
        y = np.zeros(4, "f4")
        kernel.set_variable("tuning::count", np.int32(3))
        kernel.set_variable("offsets", np.array([10, 20], "f4"))
        kernel.launch(y, grid=1, block=32)
        assert y.tolist() == [13, 23, 3, 0]

    def misspelled(kernel):
        kernel.set_variable("offset", np.float32(1))

    def too_long(kernel):
        kernel.set_variable("factors", np.zeros(3, "f4"))

    def untyped(kernel):
        kernel.set_variable("factors", 1.0)
    """


@pytest.fixture
def launched(cli, write):
    source = write("k.cu", SOURCE)
    write("p.py", PROBLEMS)

    def run(command, kernel, function, *more):
        options = "--arch", "sm_90", "--kernel", kernel, "--with", f"p.py:{function}"
        return cli(command, source, *options, *more)

    return run


def options_for(on, request):
    if on == "gpu":
        request.getfixturevalue("hopper")
    return f"--arch sm_90 {'--gpu require' if on == 'gpu' else '--gpu off --emulate require'}"


@pytest.mark.parametrize("on", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_launch_reads_what_was_set(check, write, request, on):
    write("p.py", PROBLEMS)
    directed = SOURCE.replace('extern "C"', '// sass: run p.py:runs\n    extern "C"', 1)
    done = check(write("k.cu", directed), options=options_for(on, request))
    (result,) = done.results(rule="run p.py:runs")
    assert (result["status"], result["data"]["ran_on"]) == ("pass", on), result["message"]


@pytest.mark.parametrize("command", [("sanitize",), ("time", "--device", "H100")])
@pytest.mark.parametrize(("kernel", "is_said"), [("fill", True), ("twice", False)])
@pytest.mark.slow
def test_a_constant_that_nothing_has_set_is_named(launched, command, kernel, is_said):
    done = launched(command[0], kernel, "unset", *command[1:])
    said = "nothing has set __constant__ tuning::count" in done.out + done.err
    assert (done.code, said) == (0, is_said)


def test_the_sanitizer_follows_what_was_set(launched):
    done = launched("sanitize", "fill", "too_many")
    assert (done.code, "out-of-bounds" in done.out, "nothing has set" in done.out) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("function", "said"),
    [
        ("misspelled", "did you mean offsets"),
        ("too_long", "holds 8 bytes, and was given 12"),
        ("untyped", "a NumPy array or scalar"),
    ],
)
def test_a_slip_is_named(launched, function, said):
    done = launched("sanitize", "fill", function)
    assert (done.code, said in done.out) == (2, True)


COMPARED = """\
    #include <cassert>
    __device__ unsigned ticket;
    __device__ float total, partial[32];
    static __device__ char flags[3];
    __constant__ int gain;
    #define T threadIdx.x
    __global__ void plain(float* y) {
      assert(y);
      y[T] = sinf(y[T]) + ticket;
      __syncthreads();
      if (!T) ticket += 1, total = 1, flags[2] = 1;
    }
    template <int Step, bool HasScratch> __device__ void other(float* y, float sum) {
      y[T] = ticket + sinf(y[T]);
      __syncthreads();
      if (HasScratch) partial[T] = 1;
      if (!T) ticket += Step, total = sum, flags[2] = 1;
    }
    // sass: equals plain with p.py:bare
    __global__ void same(float* y) { other<1, false>(y, 1); }
    // sass: equals plain with p.py:bare
    __global__ void miscounts(float* y) { other<2, false>(y, 1); }
    // sass: equals plain with p.py:bare within 1 ulp
    // sass: equals plain with p.py:typed within 1 ulp
    // sass: equals plain with p.py:misspelled
    // sass: equals plain with p.py:too_wide
    __global__ void close(float* y) { other<1, true>(y, 1.0000001f); }

    __global__ void amplified(float* y) { y[T] = 2 + y[T] * gain; }
    // sass: equals amplified with p.py:bare
    __global__ void inverted(float* y) { y[T] = 2 - y[T] * gain; }

    __device__ char scaled(char x) { return x * gain; }
    // sass: equals p.py:nothing
    __device__ char unset(char x) { return scaled(x); }
    """
COMPARISONS = """\
    import numpy as np

    def bare():
        return [{"arguments": (np.ones(32, "f4"),), "grid": 1, "block": 32}] * 2

    def typed():
        return {**bare()[0], "variables": {"total": np.float32, "partial": None}}

    def misspelled():
        return {**bare()[0], "variables": {"totl": None}}

    def too_wide():
        return {**bare()[0], "variables": {"total": np.float64}}

    def nothing(x):
        return x * 0
    """


@pytest.mark.parametrize("on", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_equals_compares_variables_from_the_same_start(check, write, request, on):
    write("p.py", COMPARISONS)
    done = check(write("k.cu", COMPARED), options=options_for(on, request))
    results = {(r["kernel"], r["rule"].split(":")[1].split()[0]): r for r in done.results()}
    expected = {
        ("same", "bare"): ("pass", "after 2 problems"),
        ("miscounts", "bare"): ("fail", "__device__ ticket[0]"),
        ("close", "bare"): ("fail", "None if it is scratch"),
        ("close", "typed"): ("pass", "at __device__ total[0]"),
        ("close", "misspelled"): ("error", "did you mean total"),
        ("close", "too_wide"): ("error", "no array of float64"),
        ("inverted", "bare"): ("pass", "only with zeros in __constant__ gain"),
        ("unset", "nothing"): ("pass", "only with zeros in __constant__ gain"),
    }
    for claim, (status, words) in expected.items():
        message = results[claim]["message"]
        assert (results[claim]["status"], words in message) == (status, True), message
    assert results["same", "bare"]["data"]["ran_on"] == on
    assert results["unset", "nothing"]["data"]["method"] == "sample"
