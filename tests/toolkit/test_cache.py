"""A stale hit would be a false pass."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sassprobe.isa.arch import Arch
from sassprobe.toolkit import nvcc as compiling
from sassprobe.toolkit.cache import Cache, digest
from sassprobe.toolkit.compile import compile_source

SOURCE = """\
// sass: arch sm_90
#include "outer.h"
#ifdef CONVERT
#define BODY int(x)
#else
#define BODY BASE
#endif
// sass: forbid F2I
__device__ int f(float x) { return BODY; }
"""
GOOD, BAD = "#define BASE int(1)\n", "#define BASE int(x)\n"


@pytest.fixture
def project(write, check):
    write("a.cu", SOURCE)
    write("outer.h", "#include <inner.h>\n")
    write("second/inner.h", GOOD)
    write("options", "-DNOTHING")

    def status(more=""):
        return check("a.cu", options=f"-- -Ifirst -Isecond -optf options {more}").code

    assert status() == 0
    return status


@pytest.fixture
def commands(monkeypatch):
    """Those that nvcc is given from here on."""
    given, run = [], compiling.run
    monkeypatch.setattr(compiling, "run", lambda line, **k: given.append(line) or run(line, **k))
    return given


def compilations(commands):
    return sum({"-E", "-MM", "--dryrun"}.isdisjoint(command) for command in commands)


def test_an_unchanged_source_is_not_compiled_again(project, commands):
    assert (project(), compilations(commands)) == (0, 0)
    assert (project("-DCONVERT"), compilations(commands)) == (1, 1)


def test_flags_that_name_no_file_spare_the_preprocessor_too(check, write, commands):
    write("a.cu", SOURCE)
    write("outer.h", GOOD)
    assert check("a.cu", options="-- -O3 -DNOTHING").code == 0
    commands.clear()
    assert (check("a.cu", options="-- -O3 -DNOTHING").code, commands) == (0, [])


@pytest.mark.slow
def test_so_do_the_toolkits_headers_although_they_ask_for_absent_ones(check, write, commands):
    write("a.cu", SOURCE)
    write("outer.h", f"#include <cuda/std/cstdint>\n{GOOD}")
    assert check("a.cu").code == 0
    commands.clear()
    assert (check("a.cu").code, commands) == (0, [])


@pytest.mark.slow
def test_a_header_that_stood_is_looked_at_again_in_the_same_process(write, toolkit):
    source = write("a.cu", '#include "outer.h"\n__global__ void k(int* p, float x) { *p = BASE; }')

    def compiled():
        with toolkit.cache.one_look():
            return compile_source(toolkit, source, Arch(90)).cubin

    write("outer.h", GOOD)
    good = compiled()
    assert compiled() == good
    write("outer.h", BAD)
    assert good != compile_source(toolkit, source, Arch(90)).cubin == compiled()


@pytest.mark.slow
def test_a_nested_header_that_keeps_its_size_and_time(project, write, tmp_path):
    before = (tmp_path / "second/inner.h").stat()
    os.utime(write("second/inner.h", BAD), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [("first/inner.h", BAD), ("options", "-DCONVERT"), ("a.cu", "#define CONVERT\n" + SOURCE)],
    ids=["a header that shadows another", "an options file", "the source"],
)
def test_other_inputs(project, write, name, text):
    write(name, text)
    assert project() == 1


@pytest.mark.slow
def test_the_working_folder_matters_only_to_relative_flags(check, write, monkeypatch, commands):
    source = write("a.cu", SOURCE.replace('"outer.h"', "<inner.h>"))
    codes = []
    for name, text in (("good", GOOD), ("bad", BAD)):
        monkeypatch.chdir(write(f"{name}/inner.h", text).parent)
        codes.append(check(source, options="-- -Xcompiler -I.").code)
    assert codes == [0, 1]
    absolute = f"-- -I{source.parent}/good"
    assert check(source, options=absolute).code == 0
    monkeypatch.chdir(source.parent)
    commands.clear()
    assert (check(source, options=absolute).code, compilations(commands)) == (0, 0)


@pytest.mark.slow
def test_flags_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DCONVERT")
    assert project() == 1


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SASSPROBE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SASSPROBE_CACHE_SIZE", "200K")
    return Cache()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:70] + b"x" + b[71:]]
)
def test_a_damaged_entry_is_a_miss_and_is_rebuilt(cache, damage):
    cache.put(digest(1), "head", b"body")
    (entry,) = cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get(digest(1)) is None
    cache.put(digest(1), "head", b"body")
    assert cache.get(digest(1)) == ("head", b"body")


def test_it_is_bounded_and_spares_other_files(cache):
    (cache.folder / "notes.txt").write_text("mine")
    for number in range(100):
        cache.put(digest(number), None, os.urandom(10_000))
    assert sum(path.stat().st_size for path in cache.folder.iterdir()) < 220 << 10
    assert cache.get(digest(99))
    assert (cache.folder / "notes.txt").read_text() == "mine"


def test_concurrent_writers_never_show_a_mixture(cache):
    def use(number):
        own = Cache()
        own.put(digest("shared"), number, bytes([number]) * 50_000)
        header, payload = own.get(digest("shared"))
        return payload == bytes([header]) * 50_000

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(200)))


def test_a_home_that_cannot_be_written_falls_back(monkeypatch):
    monkeypatch.delenv("SASSPROBE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", "/proc")
    assert Cache().folder.name.startswith("sassprobe-cache-")
