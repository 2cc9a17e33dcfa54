"""Every kind of binary gives the same verdicts, and none passes on code that was not read."""

import struct
import subprocess
import zipfile

import pytest

SM_90 = "-gencode arch=compute_90,code=sm_90"


def failing(done):
    return sorted(r["kernel"] for r in done.results(status="fail"))


EXPECTED = ["ops::quantize<float>", "ops::quantize<short>"]
RULE = "forbid F2I in loop"


@pytest.fixture
def archive(nvcc, copy, tmp_path):
    def make(flags):
        copy(nvcc("kernels.o", f"-c kernels.cu {SM_90}"), "an_object_with_a_long_name.o")
        subprocess.run(
            ["ar", flags, "k.a", "an_object_with_a_long_name.o"], check=True, cwd=tmp_path
        )
        return tmp_path / "k.a"

    return make


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("plain.fatbin", "-fatbin --no-compress"),
        ("lz4.fatbin", "-fatbin -Xfatbin -compress-all --compress-mode speed"),
        ("zstd.fatbin", "-fatbin -Xfatbin -compress-all --compress-mode size"),
        ("kernels.o", "-c"),
        ("relocatable.o", "-dc"),
        ("linked", "-rdc=true main.cpp"),
    ],
)
def test_what_nvcc_makes(check, nvcc, name, arguments):
    path = nvcc(name, f"{arguments} kernels.cu {SM_90}")
    if name.endswith(".fatbin"):
        flags = struct.unpack_from("<Q", path.read_bytes(), 16 + 40)[0] & 0xA000
        assert flags == {"plain": 0, "lz4": 0x2000, "zstd": 0x8000}[path.stem]
    assert failing(check(path, RULE)) == EXPECTED


@pytest.mark.parametrize("flags", ["rcs", "rcsT"])
def test_archives(check, archive, flags):
    assert failing(check(archive(flags), RULE)) == EXPECTED


def test_a_library_and_its_wheel(check, library, tmp_path):
    with zipfile.ZipFile(tmp_path / "ops.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(library, "../../outside.so")
        wheel.writestr("ops/__init__.py", "raise SystemExit")
    for target in (library, "ops.whl"):
        assert failing(check(target, RULE, options="--arch 90")) == EXPECTED
        assert failing(check(target, RULE)) == sorted(EXPECTED * 2)
    assert not (tmp_path / "../../outside.so").exists()


def test_saved_listings(check, tool, write, cubin, library):
    write("a.sass", tool("nvdisasm", cubin("kernels.cu")).replace("\n", "\r\n"))
    write("b.txt", tool("cuobjdump", "-sass", library))
    assert failing(check("a.sass", RULE)) == EXPECTED
    assert failing(check("b.txt", RULE, options="--arch 90")) == EXPECTED


def test_a_jit_cache_keeps_namesakes_apart(check, cubin, copy, write):
    copy(cubin("evolving.cu"), "cache/1/work.cubin")
    copy(cubin("evolving.cu", "sm_90", "-DFP64"), "cache/2/work.cubin")
    write("cache/1/work.ptx", "what it was made from")
    write("cache/1/work.json", "{}")
    done = check("cache", "forbid @fp64", options="--kernel work")
    assert [(r["target"], r["status"]) for r in done.results()] == [
        ("cache/1/work.cubin", "pass"),
        ("cache/2/work.cubin", "fail"),
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("-fatbin -gencode arch=compute_90,code=compute_90", "only PTX"),
        ("-dc -gencode arch=compute_90,code=lto_90", "only LTO"),
    ],
)
def test_code_without_sass_is_an_error_even_beside_code_with_it(
    check, nvcc, fatbin, copy, arguments, complaint
):
    copy(nvcc("late.o", f"{arguments} evolving.cu"), "all/late.o")
    copy(fatbin, "all/early.fatbin")
    done = check("all", "expect EXIT")
    assert (done.code, complaint in done.out) == (2, True)


def test_a_missing_arch_is_named(check, fatbin, cubin):
    for target, archs in ((fatbin, "86,90"), (cubin("kernels.cu"), "90a")):
        done = check(target, "expect EXIT", options=f"--arch {archs}")
        assert (done.code, f"no SASS for sm_{archs.partition(',')[0]}," in done.out) == (2, True)


def test_an_arch_that_one_kernel_lacks_is_named(check, fatbin, nvcc, write):
    other = nvcc("evolving.fatbin", f"-fatbin evolving.cu {SM_90}")
    both = write("both.fatbin", fatbin.read_bytes() + other.read_bytes())
    done = check(both, "expect EXIT", options="--arch 80,90 --kernel work --kernel copy4")
    assert [(r["kernel"], r["arch"]) for r in done.results(status="error")] == [("work", "sm_80")]
    done = check(both, "expect EXIT", options="--arch 80,90")
    assert "no SASS for sm_80 in 2 of its kernels" in done.results(status="skipped")[0]["message"]


def test_an_arch_that_the_disassembler_refuses(check, cubin, write):
    data = bytearray(cubin("kernels.cu").read_bytes())
    data[49] = 250  # the arch, within e_flags
    done = check(write("future.cubin", bytes(data)), "forbid F2I")
    assert (done.code, "cannot read sm_250" in done.out) == (2, True)


@pytest.mark.parametrize("rule", ["forbid @tensor", "limit registers <= 255", "lint"])
def test_code_before_sm_70_is_never_a_pass(check, cubin, copy, write, rule):
    data = bytearray(copy(cubin("kernels.cu"), "lib/new.cubin").read_bytes())
    data[49] = 61  # the arch, within e_flags
    write("lib/old.cubin", bytes(data))
    done = check("lib", rule, options="--kernel copy4")
    (result,) = done.results(arch="sm_61")
    assert (done.code, result["rule"], result["status"]) == (2, "unchecked", "error")
    assert "sm_61 is too old" in result["message"]

    assert check("lib", rule, options="--kernel copy4 --arch sm_70+").code == 0
    write("sassprobe.toml", '[[waiver]]\nrule = "unchecked"\non = "sm_61"\nwhy = "old GPUs"')
    done = check("lib", rule, options="--kernel copy4")
    assert (done.code, [r["status"] for r in done.results(arch="sm_61")]) == (0, ["waived"])


def test_an_old_arch_in_a_listing_does_not_hide_the_others(check, tool, fatbin, write):
    listing = write("a.sass", tool("cuobjdump", "-sass", fatbin).replace("sm_80", "sm_61"))
    done = check(listing, "expect EXIT")
    assert "sm_61 is too old" in done.results(arch="sm_61")[0]["message"]
    assert (done.code, {r["status"] for r in done.results(arch="sm_90")}) == (2, {"pass"})
    assert check(listing, "expect EXIT", options="--arch sm_90").code == 0


def test_an_entry_of_an_unknown_kind_is_not_passed_over(check, fatbin, write):
    data = bytearray(fatbin.read_bytes())
    data[16] = 0x77
    assert check(write("odd.fatbin", bytes(data) + fatbin.read_bytes()), "expect EXIT").code == 2


def test_a_host_file_without_device_code(check):
    done = check("/bin/sh", "forbid F2I")
    assert (done.code, "holds no device code" in done.out) == (2, True)


def test_resources_are_those_that_ptxas_reports(cli, toolkit, data, tmp_path):
    command = [
        toolkit.compiler.nvcc.path,
        "-cubin",
        "-arch=sm_90",
        "-DSPILLS",
        "-DLOST",
        "-Xptxas",
        "-v",
    ]
    said = subprocess.run(
        [*command, data / "evolving.cu"], cwd=tmp_path, capture_output=True, text=True
    ).stderr
    (work,) = cli("show", "evolving.cubin", "--format", "json").json["functions"]
    stores, loads = (
        int(said.partition(f" bytes spill {w}")[0].split()[-1]) for w in ("stores", "loads")
    )
    assert work["spills"] == stores + loads > 0
    for text in ("Used {registers} registers", "{stack} bytes stack frame", "{shared} bytes smem"):
        assert text.format(**work) in said


def test_a_hidden_folder_of_a_build_is_read(check, copy, cubin, fatbin):
    copy(cubin("evolving.cu"), "build/clean.cubin")
    copy(fatbin, "build/.libs/k.fatbin")
    assert failing(check("build", RULE, options="--arch 90")) == EXPECTED


def test_a_namesake_does_not_hide_a_missing_arch(check, fatbin, nvcc, write):
    older = nvcc("older.fatbin", "-fatbin kernels.cu -gencode arch=compute_80,code=sm_80")
    both = write("both.fatbin", fatbin.read_bytes() + older.read_bytes())
    done = check(both, "expect EXIT", options="--arch 90 --kernel copy4")
    assert [(r["kernel"], r["arch"]) for r in done.results(status="error")] == [("copy4", "sm_90")]


@pytest.mark.slow
def test_a_listing_of_an_archive_shows_members_without_sass(check, nvcc, archive, tool, write):
    path = archive("rcs")
    late = nvcc("late.o", "-c -gencode arch=compute_90,code=compute_90 evolving.cu")
    subprocess.run(["ar", "rs", path, late], check=True)
    done = check(write("a.txt", tool("cuobjdump", "-sass", path)), "expect EXIT")
    assert (done.code, "late.o holds only PTX" in done.out) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-rdc=true", "-G"])
def test_a_callee_that_was_compiled_apart_is_not_forgotten(check, cubin, flag):
    path = cubin("callee.cu", "sm_90", flag)
    narrow = check(path, "forbid @fp64", options="--kernel caller")
    assert (failing(narrow), narrow.json["warnings"]) == (["caller"], [])
    whole = check(path, "forbid @fp64")
    assert (sorted(failing(whole)), whole.json["warnings"]) == (["caller", "square"], [])


def test_shared_memory_is_counted_before_it_is_linked(check, cubin):
    for flags in ((), ("-rdc=true",)):
        done = check(cubin("callee.cu", "sm_90", *flags), "limit shared <= 0")
        assert done.results(kernel="caller")[0]["found"] == 4096
