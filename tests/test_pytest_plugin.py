import pytest

PROBES = """\
// sass: arch sm_80, sm_90
__device__ int plain(float x) { return x; }

// sass: expect F2I
// sass: forbid F2I on sm_80
// sass: equals plain
__device__ int convert(float x) { return __float2int_rz(x); }
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_probes_are_items_and_a_failure_points_at_its_directive(pytester, options):
    pytester.makefile(".cu", probes=PROBES, other="__global__ void k() {}")
    result = pytester.runpytest_subprocess("-rA", "--sass-gpu", "off", *options)
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    result.stdout.fnmatch_lines(
        ["*probes.cu:5: forbid F2I on sm_80: found 1", "PASSED probes.cu::convert[[]sm_90]"]
    )


@pytest.mark.slow
def test_steps_are_emulated_and_the_summary_says_so(pytester):
    wrong = "// sass: equals plain\n__device__ int wrong(float x) { return rintf(x); }"
    pytester.makefile(".cu", probes=PROBES + wrong)
    result = pytester.runpytest_subprocess("--sass-emulate", "require", "--sass-arch", "sm_90")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*differs*(on the CPU)", "*2 item(s) ran code on the CPU*"])


def test_a_bad_directive_fails_the_collection(pytester):
    pytester.makefile(".cu", probes="// sas: expect F2I\n__global__ void k() {}")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*probes.cu:1: this looks like a directive*"])


@pytest.mark.slow
def test_require_fails_a_step_that_cannot_run(pytester, no_gpu):
    pytester.makefile(".cu", probes=PROBES)
    result = pytester.runpytest_subprocess("--sass-gpu", "require", "--sass-arch", "sm_90")
    result.assert_outcomes(passed=1, failed=1)


@pytest.mark.slow
def test_gates_are_items_that_xdist_spreads(pytester, fatbin):
    pytester.makepyprojecttoml(
        f"""
        [tool.pytest.ini_options]
        testpaths = ["tests"]
        [tool.sassprobe]
        archs = ["sm_80", "sm_90"]
        [[tool.sassprobe.gate]]
        targets = ["{fatbin}"]
        rules = ["expect EXIT"]
        [[tool.sassprobe.gate]]
        targets = ["{fatbin}"]
        rules = ["forbid F2I on sm_90"]
        """
    )
    pytester.mkdir("tests")
    result = pytester.runpytest_subprocess("-n", "2")
    result.assert_outcomes(passed=2, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["FAILED pyproject.toml::gate2[[]sm_90]*"])


@pytest.mark.slow
@pytest.mark.parametrize("testpaths", [".", ". tests", "tests sassprobe.toml"])
def test_gates_run_once_if_testpaths_take_them_in(pytester, fatbin, testpaths):
    pytester.makeini(f"[pytest]\ntestpaths = {testpaths}")
    pytester.makefile(
        ".toml", sassprobe=f'[[gate]]\ntargets = ["{fatbin}"]\nrules = ["expect EXIT"]'
    )
    pytester.mkdir("tests")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.slow
def test_the_fixture(pytester, data):
    pytester.makepyfile(
        f"""
        def test_holds(sass):
            sass.compile("{data}/kernels.cu", arch="sm_90").kernel("quant*").check("expect F2I")

        def test_breaks(sass):
            sass.compile("{data}/kernels.cu", arch="sm_90").kernel("copy4").check("expect F2I")
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1, failed=1)


def test_another_project_imports_only_the_hooks(pytester):
    pytester.makefile(".cu", theirs="__global__ void k() {}")
    pytester.makepyprojecttoml("[project]\nname = 'theirs'")
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            ours = sorted(name for name in sys.modules if name.startswith("sassprobe"))
            assert ours == ["sassprobe", "sassprobe.pytest_plugin"]
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
