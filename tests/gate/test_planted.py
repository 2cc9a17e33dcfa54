"""Generated projects with one planted fault. Nothing that leaves it there may hide it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

BANS = {
    "FP64": ["forbid @fp64", "forbid DMUL in loop", "expect @fp64 == 0"],
    "SINE": ["forbid MUFU.SIN", "forbid MUFU in loop", "every MUFU is MUFU.EX2"],
    "POPCOUNT": ["forbid POPC", "expect POPC == 0 in loop"],
}
ARCHS = ["sm_80", "sm_90"]
FOLDERS = ["build", "build/ops", "build/ops/deep", "build/a b"]


def examples(count):
    """Each example makes its own folder, so it may share the test's fixtures."""
    return settings(
        max_examples=count,
        phases=[Phase.explicit, Phase.generate],  # shrinking would compile for minutes
        suppress_health_check=[HealthCheck.function_scoped_fixture],
    )


@pytest.fixture
def enter(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.chdir(tmp_path_factory.mktemp("project"))


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def table(kind, keys):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f"[[{kind}]]\n{''.join(lines)}"


@dataclass(frozen=True)
class Project:
    """The kernel `hot` in the file `faulty` breaks `ban`, which one of the gates holds it to."""

    fault: str
    ban: str
    arch: str
    faulty: str
    clean: list[str]
    gates: list[dict]
    waivers: tuple[dict, ...] = ()
    flags: tuple[str, ...] = ("-DREACH=INLINE",)

    @property
    def planted(self):
        return self.faulty, "hot", self.arch, self.ban


@st.composite
def targets_taking_in(draw, path):
    folder, name = os.path.split(path)
    spellings = [path, f"./{path}", folder, f"{folder}/", f"{folder}/*.cubin", "build", "build/*"]
    return [draw(st.sampled_from([*spellings, "build/**/*.cubin", f"**/{name}"]))]


@st.composite
def projects(draw):
    fault, arch = draw(st.sampled_from(sorted(BANS))), draw(st.sampled_from(ARCHS))
    ban = draw(st.sampled_from(BANS[fault]))
    folders = draw(st.lists(st.sampled_from(FOLDERS), min_size=2, max_size=4))
    faulty, *clean = (f"{folder}/k{n}.cubin" for n, folder in enumerate(folders))
    gate = {
        "targets": draw(targets_taking_in(faulty)),
        "rules": draw(st.permutations([ban, "forbid @tensor"])),
        **draw(st.sampled_from([{}, {"kernels": ["hot"]}, {"kernels": ["h*", "cold"]}])),
        **draw(st.sampled_from([{}, {"exclude": ["cold"]}])),
        **draw(st.sampled_from([{}, {"archs": [arch]}, {"archs": ["sm_80+"]}])),
    }
    return Project(fault, ban, arch, faulty, clean, [gate])


@st.composite
def unrelated_gates(draw, project):
    """Each passes, though most read the faulty file and some have the same ban."""
    targets = draw(targets_taking_in(project.faulty))
    choices = [
        {"targets": targets, "rules": ["limit registers <= 255"]},
        {"targets": targets, "rules": [project.ban], "kernels": ["cold"]},
        {"targets": targets, "rules": [project.ban], "exclude": ["hot"]},
        {"targets": targets, "rules": ["forbid @tensor"], "archs": [project.arch]},
        {"targets": targets, "rules": ["forbid @tensor"], "kernels": ["hot"], "block": 64},
        {"targets": project.clean, "rules": [project.ban]},
    ]
    return draw(st.sampled_from(choices))


@st.composite
def unrelated_waivers(draw, project):
    """Each would excuse the fault, but for one key."""
    exact = {"rule": project.ban, "targets": [project.faulty], "kernels": ["hot"], "why": "known"}
    misses = [
        *({"rule": rule} for rule in ("forbid @tensor", "unchecked", "baseline fp64")),
        *({"kernels": [glob]} for glob in ("cold", "ho", "hot?*")),
        *({"targets": [path]} for path in (*project.clean, "*.cubin", "buil")),
        {"on": "sm_86"},
        {"cuda": "11.8"},
    ]
    return exact | draw(st.sampled_from(misses))


@st.composite
def crowded_projects(draw):
    project = draw(projects())
    gates = draw(st.lists(unrelated_gates(project), min_size=1, max_size=3))
    waivers = draw(st.lists(unrelated_waivers(project), min_size=1, max_size=3))
    return replace(project, gates=draw(st.permutations(project.gates + gates)), waivers=waivers)


@pytest.fixture
def build(enter, cubin):
    def lay_out(project):
        enter()
        faulty = cubin("planted.cu", project.arch, f"-DFAULT={project.fault}", *project.flags)
        save(project.faulty, faulty.read_bytes())
        clean = cubin("planted.cu", project.arch, "-DFAULT=NONE", "-DREACH=INLINE")
        for path in project.clean:
            save(path, clean.read_bytes())
        gates = [table("gate", gate) for gate in project.gates]
        waivers = [table("waiver", waiver) for waiver in project.waivers]
        save("sassprobe.toml", "".join(gates + waivers))

    return lay_out


def failures_in(done):
    return {(r["target"], r["kernel"], r["arch"], r["rule"]) for r in done.results(status="fail")}


@pytest.fixture
def failures(cli):
    def of_check(*arguments):
        done = cli("check", "--format", "json", *arguments)
        assert done.code == bool(failures_in(done)), done.text
        return failures_in(done)

    return of_check


@pytest.mark.slow
@examples(30)
@given(project=crowded_projects())
def test_unrelated_gates_and_waivers(build, failures, project):
    build(project)
    assert failures() == {project.planted}


@pytest.mark.slow
@examples(10)
@given(project=projects())
def test_its_own_waiver_does_excuse_it(build, failures, project):
    waiver = {"rule": project.ban, "targets": [project.faulty], "kernels": ["hot"], "why": "known"}
    build(replace(project, waivers=[waiver]))
    assert failures() == set()


@pytest.mark.slow
@examples(30)
@given(project=crowded_projects(), choices=st.data())
def test_naming_its_file(build, failures, project, choices):
    build(project)
    named = choices.draw(targets_taking_in(project.faulty))
    if choices.draw(st.booleans()):
        named = [os.path.abspath(target) for target in named]
    options = choices.draw(st.sampled_from([[], ["--kernel", "hot"], ["--arch", project.arch]]))
    assert failures(*named, *options) == {project.planted}


@pytest.mark.slow
@pytest.mark.parametrize("reach", ["CALLEE", "NESTED", "POINTER"])
@examples(4)
@given(project=projects())
def test_separate_compilation(build, cli, reach, project):
    build(replace(project, flags=(f"-DREACH={reach}", "-rdc=true")))
    done = cli("check", "--format", "json")
    # A pointer may lead into another file, so the bans that found nothing are errors.
    assert done.code == (2 if reach == "POINTER" else 1)
    failed = failures_in(done)  # a gate for every function reports the callees too
    assert project.planted in failed
    assert "cold" not in {kernel for _, kernel, _, _ in failed}


@pytest.mark.slow
@examples(4)
@given(project=crowded_projects())
def test_under_pytest(build, project):
    build(project)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert done.returncode == 1, done.stdout
    assert "\n1 failed, " in done.stdout
    assert project.faulty in done.stdout
    assert f"{project.ban}: " in done.stdout


SOURCE = """\
#include "{header}"
#ifndef FACTOR
#define FACTOR USUAL
#endif
// sass: forbid @fp64
extern "C" __global__ void hot(float* x) {{ x[threadIdx.x] *= FACTOR * 1.5f; }}
"""
GOOD, BAD = "#define USUAL .1f\n", "#define USUAL 0.1\n"


def rewrite(name, old, new):
    """It keeps its size and its time, as after a quick edit or a restored backup."""
    before = os.stat(name)
    save(name, Path(name).read_text().replace(old, new))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["source", "header", "options file", "flag"])
@pytest.mark.parametrize("is_searched", [False, True], ids=["beside", "searched"])
@examples(2)
@given(
    header=st.sampled_from(["usual.h", "detail/usual.cuh", "a b/usual.inc"]),
    depth=st.integers(0, 2),
    option=st.sampled_from(["-I", "-isystem"]),
)
def test_a_warm_cache(enter, failures, change, is_searched, header, depth, option):
    """The cache has one kind of key for flags that name no file, and one for the others."""
    enter()
    folder, flags = ("include", [option, "include"]) if is_searched else ("src", [])
    chain = [*(f"level{n}.h" for n in range(depth)), header]
    save("src/k.cu", SOURCE.format(header=chain[0]))
    for outer, inner in pairwise(chain):
        save(f"{folder}/{outer}", f'#include "{inner}"\n')
    save(f"{folder}/{header}", GOOD)
    if change == "options file":
        save("flags.rsp", "-DFACTOR=.1f\n")
        flags += ["--options-file", "flags.rsp"]
    assert failures("src/k.cu", "--arch", "sm_90", "--", *flags) == set()

    if change == "source":
        rewrite("src/k.cu", "1.5f", "1.01")
    elif change == "header":
        rewrite(f"{folder}/{header}", GOOD, BAD)
    elif change == "options file":
        rewrite("flags.rsp", ".1f", "0.1")
    else:
        flags.append("-DFACTOR=0.1")
    planted = ("src/k.cu", "hot", "sm_90", "forbid @fp64")
    assert failures("src/k.cu", "--arch", "sm_90", "--", *flags) == {planted}
