"""Directives in a header hold wherever a checked source includes it."""

import pytest

HEADER = """\
    #pragma once
    namespace ops {
    // sass: forbid @fp64
    template <class T> __host__ __device__ __forceinline__ T tenth(T x) { return x * BY; }

    // sass: forbid @fp64
    template <class T> __global__ void scale(T* x) { *x = tenth(*x); }
    }
    """
USER = (
    '#define BY {by}\n#include "../include/ops.cuh"\ntemplate __global__ void ops::scale({type}*);'
)


@pytest.fixture
def project(write):
    write("include/ops.cuh", HEADER)
    return lambda name, by="0.1", type="float": write(
        f"src/{name}.cu", USER.format(by=by, type=type)
    )


def verdicts(done):
    return sorted((r["kernel"], r["status"]) for r in done.results(rule="forbid @fp64"))


@pytest.mark.slow
@pytest.mark.parametrize("target", [".", "src", "src/*.cu"])
def test_each_instance_is_reported_once(project, check, target):
    project("a"), project("b"), project("c", by="2", type="int")
    done = check(target, options="--arch 90")
    assert verdicts(done) == [
        *[("ops::scale<float>", "fail"), ("ops::scale<int>", "pass")],
        *[("ops::tenth<float>", "fail"), ("ops::tenth<int>", "pass")],
    ]
    assert (done.code, {r["file"] for r in done.results()}) == (1, {"include/ops.cuh"})


@pytest.mark.slow
def test_one_source_cannot_hide_anothers_verdict(project, check):
    project("a", by="0.1f"), project("b")
    assert [status for _, status in verdicts(check("src", options="--arch 90"))].count("fail") == 2


@pytest.mark.slow
def test_an_edit_is_seen_behind_a_warm_cache(project, check, write):
    project("a", by="0.1f")
    write("include/ops.cuh", HEADER.replace("// sass: forbid @fp64", ""))
    assert check("src/a.cu", options="--arch 90").code == 2
    write("include/ops.cuh", HEADER)
    assert check("src/a.cu", options="--arch 90").code == 0
    write("include/ops.cuh", HEADER.replace("x * BY", "x * 0.1"))
    assert verdicts(check("src/a.cu", options="--arch 90"))[1] == ("ops::tenth<float>", "fail")


@pytest.mark.slow
def test_a_template_without_an_instance_is_never_a_silent_pass(project, cli, write):
    project("a", by="0.1f")
    unused = "// sass: forbid F2I\ntemplate <class T> __device__ T unused(T x) { return x; }"
    write("include/ops.cuh", HEADER + unused)
    said = "no checked source makes an instance of unused"
    one, whole = cli("check", "src/a.cu", "--arch", "90"), cli("check", ".", "--arch", "90")
    assert (one.code, said in one.out, whole.code, said in whole.out) == (0, True, 2, True)


@pytest.mark.slow
def test_a_specialisation_is_held_to_its_headers_template(project, check):
    path = project("a", by="0.1f")
    special = "\ntemplate <> __global__ void ops::scale(short* x) { *x *= 0.1; }"
    path.write_text(path.read_text() + special)
    assert ("ops::scale<short>", "fail") in verdicts(check(path, options="--arch 90"))


@pytest.mark.slow
def test_a_plain_function_has_its_twin_and_its_gpu_steps(check, write):
    header = """\
        #include <cuda_fp16.h>
        namespace ops {
        inline __device__ __half2 sum(__half2 x) { return x + x; }
        // sass: forbid @load
        // sass: equals sum
        inline __device__ __half2 twice(__half2 x) { return __hadd2(x, x); }
        }
        """
    write("twice.cuh", header)
    done = check(write("k.cu", '#include "twice.cuh"'), options="--arch 90 --gpu off")
    assert [r["status"] for r in done.results()] == ["pass", "skipped"]


def test_a_wrong_directive_is_an_error_at_its_line(project, cli, write):
    project("a")
    write("include/ops.cuh", HEADER.replace("@fp64", "@fp46", 1))
    done = cli("check", "src", "--arch", "90")
    assert (done.code, "include/ops.cuh:3" in done.text) == (2, True)


@pytest.mark.slow
def test_a_system_header_is_not_the_projects(cli, write):
    write("theirs/ops.cuh", HEADER)
    own = "\n// sass: expect EXIT\n__global__ void k() {}"
    write("k.cu", USER.format(by="0.1", type="float").replace("../include/", "") + own)
    codes = [
        cli("check", "k.cu", "--arch", "90", "--", f, "theirs").code for f in ("-I", "-isystem")
    ]
    assert codes == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "failed", "passed"), [(".", 2, 1), ("src", 1, 1)])
def test_under_pytest(project, pytester, tmp_path, monkeypatch, path, failed, passed):
    source = project("a")
    source.write_text(source.read_text() + "\n// sass: expect EXIT\n__global__ void k() {}")
    monkeypatch.chdir(tmp_path)
    done = pytester.runpytest_inprocess(path, "--sass-arch", "sm_90")
    done.assert_outcomes(failed=failed, passed=passed)
    done.stdout.fnmatch_lines(["*ops.cuh:3: forbid @fp64: found*"])


@pytest.mark.slow
def test_pytest_follows_a_source_without_directives(project, pytester, tmp_path, monkeypatch):
    project("a")
    monkeypatch.chdir(tmp_path)
    pytester.runpytest_inprocess("src", "--sass-arch", "sm_90").assert_outcomes(failed=1)


@pytest.mark.slow
def test_an_arch_that_compiles_the_function_out_is_named(cli, write):
    function = "// sass: forbid @fp64\ninline __device__ int f() { return 1; }"
    write("f.cuh", f"#if __CUDA_ARCH__ >= 900\n{function}\n#endif")
    write("a.cu", '#include "f.cuh"')
    done = cli("check", ".", "--arch", "80,90")
    assert (done.code, "makes no instance of f (f.cuh:2) for sm_80" in done.out) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "code"), [("include/ops.cuh", 0), ("src/a.cu", 1)])
def test_a_waiver_for_one_source_does_not_hide_anothers_instance(project, cli, write, target, code):
    project("a"), project("b")
    write(
        "sassprobe.toml", f'[[waiver]]\ntargets = ["{target}"]\nrule = "forbid @fp64"\nwhy = "so"'
    )
    assert cli("check", "src", "--arch", "90").code == code


@pytest.mark.slow
def test_an_instance_that_only_host_code_uses_is_not_checked(write, check):
    header = """\
        #define BOTH __host__ __device__
        // sass: forbid @fp64
        template <class T> BOTH __forceinline__ T third(T x) { return x / 3; }
        // sass: forbid @fp64
        template <class T> static BOTH T same(T x) { return x; }
        // sass: forbid @fp64
        template <class T> __host__ __device__ T on_host(T x) { return x / 3; }
        """
    source = """\
        #include "ops.cuh"
        template __host__ __device__ int third(int);
        __global__ void k(float* x) { *x = same(third(*x)); }
        double reference(double x) { return same(third(x)) + on_host(1.f); }
        """
    write("ops.cuh", header)
    done = check(write("k.cu", source), options="--arch 90")
    assert verdicts(done) == [(k, "pass") for k in ("same<float>", "third<float>", "third<int>")]
    assert [result["kernel"] for result in done.results(status="skipped")] == ["on_host"]
