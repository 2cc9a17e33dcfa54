import pytest

PROBE = """\
// Größe
// sass: arch sm_90
// sass: expect F2I == 1
// sass: forbid FADD
__device__ int convert(float x) { return x + 1; }
"""
PTX = """\
.version 8.0
.target sm_80
.address_size 64

// sass: expect F2I.S8 == 1
// sass: expect F2IP
.func (.param .b32 r) convert(.param .f32 x) {
  .reg .f32 f; .reg .s32 i;
  ld.param.f32 f, [x]; cvt.rni.s8.f32 i, f; st.param.b32 [r], i; ret;
}

// sass: limit instructions <= 3
.visible .entry idle() { ret; }
"""


def verdicts(done):
    return sorted((r["kernel"], r["rule"], r["status"]) for r in done.results())


def test_every_shape_of_function_is_checked_on_its_own_instructions(check, data):
    done = check(data / "shapes.cu", options="--arch sm_90")
    assert done.code == 0
    assert sorted(r["kernel"] for r in done.results()) == [
        "Scale::operator()",
        *["by_reference", "by_reference", "by_struct", "by_struct", "from_macro"],
        *["instances<float>", "instances<short>"],
        *["outer::(anonymous namespace)::overloaded"] * 2,
        "unmangled",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.cu", PROBE.encode()),
        ("crlf.cuh", PROBE.replace("\n", "\r\n").encode("utf-8-sig")),
        (
            "latin.cu",
            PROBE.replace("// sass:", "//SASS :  ").replace("F2I", "f2i").encode("latin-1"),
        ),
        ("wide.cu", PROBE.encode("utf-16")),
        ("mes sondés/a $(b) `c`.cu", PROBE.encode()),
    ],
)
def test_files_as_people_save_them(check, write, name, content):
    done = check(write(name, content))
    assert [(r["status"], r["found"], r["line"]) for r in done.results()] == [
        ("pass", 1, 3),
        ("fail", 1, 4),
    ]


def test_ptx(check, write):
    assert verdicts(check(write("probe.ptx", PTX), options="--arch 90")) == [
        ("convert", "expect F2I.S8 == 1", "pass"),
        ("convert", "expect F2IP", "fail"),
        ("idle", "limit instructions <= 3", "pass"),
    ]


@pytest.mark.slow
def test_a_function_that_an_arch_compiles_out_is_an_error_there(check, write):
    text = "#if __CUDA_ARCH__ >= 900\n// sass: forbid F2I {}\n__global__ void k() {{}}\n#endif\n"
    done = check(write("a.cu", text.format("")), options="--arch 80,90")
    assert done.code == 2
    assert [(r["arch"], r["line"]) for r in done.results(status="error")] == [("sm_80", 2)]
    assert check(write("a.cu", text.format("on sm_90+")), options="--arch 80,90").code == 0


def test_a_template_without_an_instance_is_an_error(check, write):
    path = write("a.cu", "// sass: forbid F2I\ntemplate <class T> __global__ void k(T) {}\n")
    done = check(path, options="--arch 90")
    assert (done.code, "instantiate it" in done.out) == (2, True)


def test_a_compile_error_is_shown_with_its_line(cli, write):
    write("a.cu", "// sass: forbid F2I\n__device__ int f() { return absent; }\n")
    done = cli("check", "a.cu", "--arch", "90")
    assert (done.code, "a.cu(2): error" in done.out) == (2, True)


def test_a_ban_sees_into_a_callee(check, write):
    path = write(
        "a.cu", "// sass: forbid I2F.U64\n__device__ long f(long a, long b) { return a / b; }\n"
    )
    done = check(path, options="--arch 90")
    assert [result["rule"] for result in done.results(status="fail")] == ["forbid I2F.U64"]
    assert (done.code, done.json["warnings"]) == (1, [])


def test_archs_outside_the_arch_line_are_skipped_and_alone_are_an_error(check, write):
    path = write("a.cu", PROBE.replace("forbid", "expect"))
    done = check(path, options="--arch 80,90")
    assert (done.code, len(done.results(status="skipped"))) == (0, 1)
    assert check(path, options="--arch 80").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_90a", "sm_100f", "sm_103a", "sm_121"])
def test_any_arch_that_nvcc_knows(check, write, arch):
    path = write("a.cu", "// sass: expect EXIT\n__global__ void k() {}\n")
    assert [r["arch"] for r in check(path, options=f"--arch {arch}").results(status="pass")] == [
        arch
    ]


def test_a_specialisation_is_held_to_its_templates_rules_or_to_its_own(check, write):
    source = """
        // sass: forbid DMUL
        template <class T> __global__ void k(T* p) { *p *= p[1]; }
        template __global__ void k(float*);
        template <> __global__ void k<double>(double* p) { *p *= p[2]; }
        // sass: expect DMUL
        template <> __global__ void k(int* p) { *p *= 0.1; }
        """
    assert verdicts(check(write("a.cu", source), options="--arch 90")) == [
        ("k<double>", "forbid DMUL", "fail"),
        ("k<float>", "forbid DMUL", "pass"),
        ("k<int>", "expect DMUL", "pass"),
    ]


def test_a_header_with_directives_is_checked_and_others_are_left_alone(check, write):
    write("include/convert.hpp", PROBE)
    write("include/styles.h", "// Sass: a language for style sheets\n#error not CUDA\n")
    assert {r["target"] for r in check("include").results()} == {"include/convert.hpp"}


def test_shared_memory_of_a_device_function(check, data):
    done = check(data / "callee.cu", "limit shared <= 0", options="--arch 90 --kernel square")
    assert [result["found"] for result in done.results()] == [4096]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["café.cu", "déjà/vu.cu", "日本/語 é.cu"])
def test_a_hit_is_shown_at_its_accented_file(cli, write, name):
    write(name, PROBE.encode())
    assert f"{name.split('/')[-1]}:5  __device__ int convert" in cli("check", name).out
