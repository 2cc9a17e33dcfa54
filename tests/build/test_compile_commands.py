"""`-p`: compile_commands.json, as its several makers write it."""

import json
import shlex
import shutil

import pytest

import sassprobe

KERNEL = """\
    #include "scale.cuh"
    // sass: forbid @fp64
    __global__ void k(float* x) { *x = scale(*x); }
    """


@pytest.fixture
def build(write, tmp_path, toolkit):
    """Writes a database of these entries. Each is a command for src/k.cu, or has its own file."""
    write("src/k.cu", KERNEL)
    write("my include/scale.cuh", "inline __device__ float scale(float x) { return x * BY; }")

    def save(*commands, as_arguments=False):
        entries = []
        for command in commands:
            command = command.replace("NVCC ", f"{toolkit.compiler.nvcc.path} ")
            words = shlex.split(command)
            file = next(word for word in words if word.endswith((".cu", ".cpp")))
            form = {"arguments": words} if as_arguments else {"command": command}
            entries.append({"directory": str(tmp_path / "build"), "file": file, **form})
        write("build/compile_commands.json", json.dumps(entries))

    return save


def command(flags="-DBY=0.1f -arch=sm_80", compiler="NVCC", output="k.o", file="k.cu"):
    return f"{compiler} '-I../my include' {flags} -x cu -c ../src/{file} -o {output}"


def verdicts(done):
    return sorted((r["arch"], r["status"]) for r in done.results(rule="forbid @fp64"))


@pytest.mark.parametrize("as_arguments", [False, True])
def test_flags_folder_and_archs_come_from_the_build(build, check, write, as_arguments):
    write("build/archs.rsp", "--generate-code=arch=compute_75,code=[compute_75,sm_75] -optf d.rsp")
    write("build/d.rsp", '"-DBY=0.1"')
    flags = "--options-file archs.rsp -MD -MT k.o -MF k.d -Werror all-warnings -Xcompiler -fPIC"
    preprocessing = "gcc -E -x c++ ../src/k.cu -o k.ii"
    build(command(flags, "ccache NVCC"), preprocessing, as_arguments=as_arguments)
    done = check("src/k.cu", options="-p build")
    assert (done.code, verdicts(done)) == (1, [("sm_75", "fail")])


@pytest.mark.slow
def test_sass_is_made_from_the_ptx_that_the_build_chooses(build, check, write):
    by = "#if __CUDA_ARCH__ == 800\n#define BY 0.1\n#else\n#define BY 0.1f\n#endif"
    write("build/by.h", by)
    build(command("-include by.h -gencode arch=compute_80,code=sm_86"))
    assert verdicts(check("src/k.cu", options="-p build")) == [("sm_86", "fail")]
    assert verdicts(check("src/k.cu", options="-p build --arch 90")) == [("sm_90", "pass")]


@pytest.mark.slow
def test_a_file_that_is_built_twice_is_checked_twice(build, cli):
    build(command(), command("-DBY=0.1 -arch=sm_80", output="slow.o"))
    done = cli("check", "-p", "build", "--format", "json")
    parts = {r["part"]: r["status"] for r in done.results()}
    assert (done.code, parts) == (1, {"build/k.o": "pass", "build/slow.o": "fail"})


def test_another_compilers_entry_names_its_object(build, cli, write):
    write("src/host.cpp", "int main() {}")
    build(command(compiler="ccache clang++"), "g++ -c ../src/host.cpp -o host.o")
    done = cli("check", "-p", "build")
    assert done.code == 2
    assert "with clang++, not with nvcc; check its object, build/k.o" in done.text
    assert "host" not in done.text


@pytest.mark.slow
def test_the_configuration_and_the_api_take_a_build(build, cli, write):
    build(command("-DBY=0.1 -arch=sm_80"))
    with pytest.raises(sassprobe.CheckFailed):
        sassprobe.compile("src/k.cu", build="build").check()
    write("sassprobe.toml", 'build = "build"')
    assert cli("check").code == 1
    assert [f.arch for f in sassprobe.compile("src/k.cu").functions] == ["sm_80"]


@pytest.mark.slow
def test_a_build_has_a_baseline(build, cli, write):
    write("src/k.cu", KERNEL.replace("// sass: forbid @fp64", ""))
    write("sassprobe.toml", 'build = "build"\nbaseline = "b.json"')
    build(command())
    assert (cli("baseline").code, cli("check").code) == (0, 0)
    build(command("-DBY=0.1 -arch=sm_80"))
    assert "baseline fp64" in cli("check").out


@pytest.mark.slow
def test_a_header_is_checked_through_the_builds_sources(build, check, write):
    header = "// sass: forbid @fp64\ntemplate <class T> __device__ T scale(T x) { return x * BY; }"
    write("my include/scale.cuh", header)
    write("src/k.cu", KERNEL.replace("// sass: forbid @fp64", ""))
    build(command("-DBY=0.1 -arch=sm_80"))
    for target in ("my include/scale.cuh", "my include", "src"):
        done = check(target, options="-p build")
        assert (done.code, verdicts(done)) == (1, [("sm_80", "fail")]), target


@pytest.mark.slow
def test_a_header_that_the_build_never_includes_is_an_error(build, cli, write):
    write("my include/lost.cuh", "// sass: forbid F2I\ntemplate <int N> __global__ void lost() {}")
    build(command())
    done = cli("check", "-p", "build")
    assert (done.code, "lost.cuh" in done.out, "1 passed" in done.out) == (2, True, True)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (command(file="other.cu"), "has no entry for it"),
        (command("--options-file gone.rsp"), "gone.rsp is missing"),
        (command(compiler="/nowhere/nvcc"), "--cuda"),
        (command("-gencode arch=compute_80,code=lto_80"), "device-linked"),
    ],
)
def test_what_the_build_does_not_settle_is_an_error(build, cli, entry, said):
    build(entry)
    done = cli("check", "src/k.cu", "-p", "build")
    assert (done.code, said in done.text) == (2, True), done.text


@pytest.mark.parametrize("text", [None, "[", "{}", "[1]", '[{"file": "k.cu"}]', "null"])
def test_a_bad_database_is_an_error(cli, write, text):
    if text:
        write("build/compile_commands.json", text)
    done = cli("check", "-p", "build")
    assert (done.code, "compile_commands.json" in done.text) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["option", "configuration"])
def test_under_pytest(build, pytester, tmp_path, monkeypatch, write, how):
    build(command("-DBY=0.1 -arch=sm_80"))
    monkeypatch.chdir(tmp_path)
    if how == "configuration":
        write("sassprobe.toml", 'build = "build"')
    done = pytester.runpytest_inprocess(*(["--sass-build", "build"] if how == "option" else []))
    done.assert_outcomes(failed=2)
    done.stdout.fnmatch_lines(["FAILED src/k.cu::k[[]sm_80[]]*"])


@pytest.mark.slow
def test_an_arch_that_ships_as_ptx_is_a_skip_until_it_is_asked_for(build, cli, write):
    write("build/by.h", "#if __CUDA_ARCH__ > 800\n#define BY 0.1\n#else\n#define BY 0.1f\n#endif")
    archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90"
    build(command(f"-include by.h {archs}"))
    plain, assembled = cli("check", "-p", "build"), cli("check", "-p", "build", "--assemble-ptx")
    assert (plain.code, "only PTX for sm_90" in plain.out, assembled.code) == (0, True, 1)
    assert (
        cli(*shlex.split(assembled.out.partition("see it: sassprobe")[2].split("\n")[0])).code == 0
    )


@pytest.mark.slow
def test_a_directive_is_owed_by_each_entry(build, cli, write):
    write("src/k.cu", "// sass: expect EXIT\n#ifdef A\n__global__ void a() {}\n#endif\n")
    build(command("-DA"), command("", output="other.o"))
    assert "belongs to no function" in cli("check", "-p", "build").out


@pytest.mark.slow
def test_a_baseline_misses_one_of_two_entries(build, cli):
    build(command(), command("-DBY=0.2f -arch=sm_80", output="other.o"))
    assert cli("baseline", "-p", "build", "--output", "b.json").code == 0
    build(command())
    assert "baseline lost" in cli("check", "-p", "build", "--baseline", "b.json").out


@pytest.mark.slow
def test_included_sources_and_system_headers_are_no_errors(build, cli, write):
    write("src/all.cu", '#include "k.cu"\n#include <theirs.cuh>')
    write("src/vendor/theirs.cuh", "// sass: forbid EXIT\n__global__ void theirs() {}")
    build(command("-DBY=0.1f -isystem ../src/vendor", file="all.cu"))
    for targets in ((), ("src",)):
        done = cli("check", *targets, "-p", "build")
        assert (done.code, "1 passed" in done.out) == (0, True), done.out


def fp64_if(write, condition):
    write("build/by.h", f"#if {condition}\n#define BY 0.1\n#else\n#define BY 0.1f\n#endif")


def test_the_arch_list_names_all_of_the_builds_archs(build, check, write):
    write("build/by.h", "constexpr int archs[] = {__CUDA_ARCH_LIST__}, first = archs[0];")
    write(
        "my include/scale.cuh",
        "inline __device__ float scale(float x) { return first < 900 ? x * 0.1 : x; }",
    )
    hopper = "-include by.h -gencode arch=compute_90,code=sm_90"
    build(command(hopper), command(f"{hopper} -gencode arch=compute_80,code=sm_80", output="2.o"))
    done = check("src/k.cu", options="-p build --arch 90")
    parts = {r["part"]: r["status"] for r in done.results()}
    assert parts == {"build/k.o": "pass", "build/2.o": "fail"}


@pytest.mark.parametrize(
    ("arch", "said"),
    [("sm_86", "would run its build's sm_80 SASS"), ("sm_90", "from its build's PTX for sm_80")],
)
def test_an_arch_that_the_build_lacks_gets_what_its_gpu_would_run(build, check, write, arch, said):
    fp64_if(write, "__CUDA_ARCH__ == 800")
    build(command("-include by.h -arch=sm_80"))
    done = check("src/k.cu", options=f"-p build --arch {arch}")
    assert (done.code, verdicts(done)) == (1, [(arch, "fail")])
    assert said in done.json["warnings"][0]


def test_the_commands_variables_reach_nvcc(build, check, write):
    fp64_if(write, "defined(SLOW)")
    plain = command("-include by.h -arch=sm_80")
    for prefix, status in (("", "pass"), ("NVCC_APPEND_FLAGS=-DSLOW ", "fail")):
        build(prefix + plain)
        assert verdicts(check("src/k.cu", options="-p build")) == [("sm_80", status)]


def test_a_debug_build_that_names_its_host_compiler(build, check, tmp_path, monkeypatch):
    build(command(f"-DBY=0.1f -G -Xptxas -Werror -ccbin {shutil.which('g++')} -arch=sm_80"))
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    done = check("src/k.cu", options="-p build")
    assert (done.code, "its build has -G" in done.json["warnings"][0]) == (0, True)


def test_an_arch_that_is_only_lto_is_a_skip_and_an_error_if_asked_for(build, check):
    archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=lto_90"
    build(command(f"-DBY=0.1f -rdc=true {archs}"))
    done = check("src/k.cu", options="-p build")
    (skip,) = done.results(status="skipped")
    assert (done.code, skip["arch"], "only LTO" in skip["message"]) == (0, "sm_90", True)
    assert check("src/k.cu", options="-p build --arch 90").code == 2


def test_native_without_a_gpu_is_a_skip_until_an_arch_is_given(build, check, write, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    fp64_if(write, "__CUDA_ARCH__ == 900")
    build(command("-include by.h -arch=native"))
    (skip,) = check("src/k.cu", options="-p build").results(status="skipped")
    assert "-arch=native" in skip["message"]
    assert verdicts(check("src/k.cu", options="-p build --arch 90")) == [("sm_90", "fail")]


def test_ptx_is_assembled_with_its_entrys_flags(cli, write, toolkit):
    ptx = """\
        .version 7.0
        .target sm_80
        .address_size 64
        .visible .entry copy(.param .u64 p) {
          .reg .b64 a; .reg .b32 v;
          ld.param.u64 a, [p]; ld.global.u32 v, [a]; st.global.u32 [a+4], v;
        }
        """
    write("k.ptx", ptx)
    for flags, code in (("", 0), ("-Xptxas -flcm=cg", 1)):
        words = f"{toolkit.compiler.nvcc.path} -cubin -arch=sm_80 {flags} k.ptx"
        entry = {"directory": ".", "file": "k.ptx", "command": words}
        write("compile_commands.json", json.dumps([entry]))
        assert cli("check", "-p", ".", "--rule", "forbid LDG.STRONG").code == code
