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


@pytest.mark.parametrize("on", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_launch_reads_what_was_set(check, write, request, on):
    options = "--gpu off --emulate require"
    if on == "gpu":
        request.getfixturevalue("hopper")
        options = "--gpu require"
    write("p.py", PROBLEMS)
    directed = SOURCE.replace('extern "C"', '// sass: run p.py:runs\n    extern "C"', 1)
    done = check(write("k.cu", directed), options=f"--arch sm_90 {options}")
    (result,) = done.results(rule="run p.py:runs")
    assert (result["status"], result["data"]["ran_on"]) == ("pass", on), result["message"]


@pytest.mark.parametrize("command", [("sanitize",), ("time", "--device", "H100")])
@pytest.mark.parametrize(("kernel", "is_said"), [("fill", True), ("twice", False)])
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
