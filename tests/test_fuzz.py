"""Mutations of files that we build. A reader refuses each, or still reads all of it.

Some mutants are harmless, so a reader that refuses them all fails too.
The seeds are fixed, and CI takes the first few. FUZZ_ROUNDS=5000 goes on for minutes.
"""

import io
import os
import random
import re
import subprocess
import zipfile
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from sassprobe.analysis.body import Body
from sassprobe.binary.cubin import Cubin
from sassprobe.compare.baseline_file import read_baseline
from sassprobe.errors import SassprobeError
from sassprobe.gate.config import read_config
from sassprobe.probe.directives import parse_source
from sassprobe.rules.evaluate import evaluate
from sassprobe.rules.grammar import parse_rule
from sassprobe.sass.listing import parse_listing

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
RULES = [
    "expect F2IP.S8.F32|@tensor == 1 between LDG.128 and BAR on sm_80-sm_89, sm_90a cuda 12.9+",
    "every LDG is LDG.128(R*, desc[*][*]) in loop",
    "forbid CALL(*div_u64*) before MUFU",
    "forbid STG after LDG",
    "limit instructions <= 168",
]
CONFIG = f"""\
archs = ["sm_80", 90]
flags = ["-Iinclude"]
[tolerance]
width = 0.5
[[gate]]
targets = ["a.so"]
kernels = ["gemm<*>"]
rules = {RULES}
[[waiver]]
rule = "baseline spills"
on = "sm_80"
cuda = 12.9
why = "known"
"""
NUMBERS = [
    b"\0",
    b"\xff",
    b"\x01",
    b"\x80",
    bytes(4),
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
]
SYNTAX = [
    *"()[]{}<>|*.,;:\"'`\\#=@\n\0é²",
    "/*",
    "*/",
    "//",
    'R"(',
    "#if 0\n",
    "#endif\n",
    "9" * 5000,
]


def damaged_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        cut = rng.choice([0, 1, rng.randrange(40)])
        new = rng.choice(["", rng.choice(SYNTAX), text[other : other + rng.randrange(60)]])
        text = text[:at] + new + text[at + cut :]
    return text


def damaged_bytes(data, rng):
    """Headers and tables are small, so most hits aim at what follows a magic number or the end."""
    if rng.random() < 0.15:
        return data[: rng.randrange(len(data))]
    marks = [m.start() for m in re.finditer(rb"\x7fELF|\x50\xed\x55\xba|PK|`\n", data)]
    near_a_header = rng.choice(marks) + rng.randrange(96)
    near_the_end = len(data) - 1 - rng.randrange(min(len(data), 4096))
    at = rng.choice([near_a_header, near_the_end, rng.randrange(len(data))]) % len(data)
    new = rng.choice([*NUMBERS, bytes([data[at] ^ 1 << rng.randrange(8)]), rng.randbytes(2)])
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def zipped(paths):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, path in paths.items():
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def mutants(original, damage, rounds):
    """None equals the original, which would be read whatever a reader does with damage."""
    for seed in range(rounds):
        if (mutant := damage(original, random.Random(seed))) != original:
            yield seed, mutant


def test_rules(body):
    code = body("LDG.E R0, [R2]; MUFU.EX2 R0, R0; @P0 BRA 0x0; BAR.SYNC 0x0; EXIT")
    for original in RULES:
        judged = 0
        for _, text in mutants(original, damaged_text, 10 * ROUNDS):
            try:
                rule = parse_rule(text)
            except SassprobeError:
                continue
            assert parse_rule(rule.canonical).canonical == rule.canonical, text
            with suppress(SassprobeError):
                evaluate(rule, code)
                judged += 1
        assert judged, original


@pytest.mark.parametrize("name", ["shapes.cu", "steps.cu"])
def test_directives(data, name):
    accepted = 0
    for seed, text in mutants((data / name).read_text(), damaged_text, 3 * ROUNDS):
        try:
            source = parse_source(data / name, text)
        except SassprobeError:
            continue
        lines = re.findall(r"^\s*// sass: (?:expect|forbid|equals|run|faster)\b", text, re.M)
        read = sum(len(probe.directives) for probe in source.probes)
        assert read >= len(lines) or 'R"(' in text or "\\\n" in text, seed
        accepted += 1
    assert accepted > ROUNDS // 4


@pytest.mark.slow
@pytest.mark.parametrize("command", ["nvdisasm -g", "cuobjdump -sass"])
def test_listings(tool, cubin, command):
    def conversions(text):
        bodies = [Body(function) for function in parse_listing(text, "listing")]
        for body, rule in product(bodies, rules):
            with suppress(SassprobeError):
                evaluate(rule, body)
        return sum(evaluate(parse_rule("forbid F2I"), body).found for body in bodies)

    rules = [parse_rule(rule) for rule in RULES]
    original = tool(*command.split(), cubin("kernels.cu"))
    accepted = 0
    for seed, text in mutants(original, damaged_text, ROUNDS):
        with suppress(SassprobeError):
            whole_lines = re.findall(r"^ +/\*[0-9a-f]{4}\*/ +F2I\.[\w., ]+;", text, re.M)
            assert conversions(text) >= len(whole_lines), seed
            accepted += 1
    assert accepted > ROUNDS // 10


@pytest.mark.parametrize("read", [read_config, read_baseline])
def test_what_projects_store(read, write, data):
    original = CONFIG if read is read_config else (data / "baseline-format-1.json").read_text()
    assert read(write("stored", original.encode()))
    accepted = refusals = 0
    for _, text in mutants(original, damaged_text, 5 * ROUNDS):
        try:
            read(write("stored", text.encode()))
            accepted += 1
        except SassprobeError:
            refusals += 1
    assert refusals > ROUNDS
    assert accepted


@pytest.fixture(params=["cubin", "fatbin", "zstd", "lz4", "object", "library", "archive", "wheel"])
def binary(request, nvcc, cubin, fatbin, library, tmp_path):
    archs = "kernels.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    packed = f"-fatbin {archs} -Xfatbin -compress-all"
    if request.param == "wheel":
        return zipped({"a.cubin": cubin("kernels.cu"), "libb.so": library})
    if request.param == "archive":
        members = [nvcc(name, f"-c {archs}") for name in ("a.o", "b.o")]
        subprocess.run(["ar", "rcsD", tmp_path / "a.a", *members], check=True)
        return (tmp_path / "a.a").read_bytes()
    made = {
        "cubin": lambda: cubin("kernels.cu"),
        "fatbin": lambda: fatbin,
        "zstd": lambda: nvcc("zstd.fatbin", packed),
        "lz4": lambda: nvcc("lz4.fatbin", f"{packed} --compress-mode=speed"),
        "object": lambda: nvcc("a.o", f"-c {archs}"),
        "library": lambda: library,
    }
    return Path(made[request.param]()).read_bytes()


@pytest.mark.slow
def test_instruction_words(cubin, cli, write):
    """A changed word may be another instruction, so only a crash is sure to be wrong."""
    commands = [["check", "--rule", RULES[2], "--rule", RULES[1]], ["show"], ["baseline"]]
    original = cubin("kernels.cu").read_bytes()
    accepted = 0
    for seed, data in mutants(original, damaged_bytes, ROUNDS // 8):
        command, *options = commands[seed % len(commands)]
        done = cli(command, write("a.cubin", data), *options)
        assert done.code in (0, 1) or "a.cubin" in done.text, seed
        accepted += done.code != 2
    assert accepted


@pytest.mark.slow
def test_binaries(binary, check, write):
    """Resource rules read every table, and need no disassembler."""

    def functions(data):
        done = check(write("target", data), "limit registers <= 255", "limit shared <= 49152")
        return None if done.code == 2 else len(done.results())

    expected = functions(binary)
    assert expected
    found = {seed: functions(data) for seed, data in mutants(binary, damaged_bytes, ROUNDS)}
    assert [seed for seed, count in found.items() if count not in (None, expected)] == []
    assert expected in found.values()


class TestWhatFuzzingFound:
    def test_a_class_without_a_name(self, data):
        assert parse_source(data / "a.cu", ": struct A {};").functions == []

    def test_a_number_too_long_for_python(self, write):
        with pytest.raises(SassprobeError, match="not valid TOML"):
            read_config(write("a.toml", f"archs = {'9' * 5000}"))

    def test_a_function_that_lost_its_header(self, tool, cubin):
        text = re.sub(r"\.section\s+\.text\..*", "", tool("nvdisasm", cubin("kernels.cu")), count=1)
        with pytest.raises(SassprobeError, match="outside any function"):
            parse_listing(text, "listing")

    @pytest.fixture
    def refusal(self, check, write):
        def with_byte(data, at, value):
            data = bytearray(data)
            assert check(write("target", bytes(data)), "limit registers <= 255").code == 0
            data[at] = value
            done = check(write("target", bytes(data)), "limit registers <= 255")
            assert done.code == 2
            return done.out

        return with_byte

    def test_sass_filed_as_ptx(self, refusal, fatbin):
        assert "filed as PTX" in refusal(fatbin.read_bytes(), 16, 1)

    @pytest.mark.parametrize(("header", "field", "value"), [(-1, 10, 0), (0, 32, 255)])
    def test_a_zip_entry_that_hides_a_member(self, refusal, library, header, field, value):
        """One claims to be stored, and the other to have a comment as long as the next entry."""
        data = zipped({"liba.so": library, "libb.so.1": library})
        entries = [match.start() for match in re.finditer(b"PK\x01\x02", data)][-2:]
        assert "zip archive" in refusal(data, entries[header] + field, value)

    def test_shifted_section_names(self, refusal, library, tmp_path):
        subprocess.run(["ar", "rcsD", tmp_path / "a.a", library], check=True)
        data = (tmp_path / "a.a").read_bytes()
        at = len(data) - 64 + 24  # the offset of the last section, which holds the names
        assert "names of its sections" in refusal(data, at, data[at] ^ 0x40)

    def test_an_emptied_symbol_table(self, cubin):
        data = bytearray(cubin("kernels.cu").read_bytes())
        size_at = int.from_bytes(data[40:48], "little") + 3 * 64 + 32
        data[size_at : size_at + 8] = bytes(8)
        with pytest.raises(SassprobeError, match="no symbol table"):
            Cubin(bytes(data)).functions()

    @pytest.mark.parametrize(
        ("content", "code"), [(b"", 2), (b"\0ELF\2\1", 2), (b"INPUT(libgood.so)\n", 0)]
    )
    def test_a_library_in_a_folder_that_lost_its_magic(
        self, check, copy, write, library, content, code
    ):
        copy(library, "build/libgood.so")
        write("build/libother.so", content)
        assert check("build", "limit registers <= 255").code == code
