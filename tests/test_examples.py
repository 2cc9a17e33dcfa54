"""Each example passes as it stands, and fails once its kernel is spoilt."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

COMMIT = "git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -q"
needs_cmake = pytest.mark.skipif(
    not shutil.which("cmake") and not os.environ.get("CI"), reason="CMake is not on PATH"
)


@pytest.fixture
def shell(tmp_path, toolkit):
    tools = [str(Path(sys.executable).parent), str(toolkit.compiler.bin), os.environ["PATH"]]
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(tools),
        "LIBRARY_PATH": f"{toolkit.compiler.bin}/../lib",  # where the wheels keep them
        "TRITON_HOME": str(tmp_path),
        "RUNNER_TEMP": str(tmp_path / "runner"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }

    def run(script):
        options = {"cwd": tmp_path, "env": environment, "text": True}
        command = ["bash", "-e", "-c", script]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    return run


@pytest.fixture
def example(root, tmp_path):
    return lambda name: shutil.copytree(root / "examples" / name, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def workflow(root):
    return (root / "examples/github/sass.yml").read_text()


@pytest.fixture
def steps(workflow):
    """A job's scripts, by name."""
    jobs = yaml.safe_load(workflow)["jobs"]
    return lambda job: {s["name"]: s["run"] for s in jobs[job]["steps"] if "run" in s}


def spoil(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
@needs_cmake
def test_cmake_and_the_workflows_cpu_job(example, shell, steps, tmp_path):
    example("cmake")
    assert shell(f"git init -q && git add . && {COMMIT} -m Base").returncode == 0
    job, ctest = steps("cpu"), "ctest --test-dir build --output-on-failure"
    done = shell("\n".join([job["Build"], ctest, job["Check"], job["Summarise"]]))
    assert done.returncode == 0, done.stdout
    assert "12 passed" in (tmp_path / "summary.md").read_text()

    spoil(tmp_path / "include/shrink.cuh", "x * T(FACTOR)", "x * FACTOR")
    done = shell("sassprobe check -p build include")
    assert done.returncode == 1
    assert "shrink<float>  sm_80" in done.stdout
    done = shell(f"{job['Build']}\n{ctest}")
    assert done.returncode != 0
    assert "forbid @fp64: found" in done.stdout
    done = shell(job["Check"])
    assert done.returncode == 1
    assert "::error file=include/shrink.cuh,line=6," in done.stdout

    assert shell(f"{COMMIT} -am Spoil").returncode == 0
    done = shell(f"{job['Build the base']}\n{job['Compare']}")
    assert done.returncode == 0, done.stdout
    assert "scale" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(("status", "fails"), [(1, False), (2, True)])
def test_the_comparison_fails_only_if_it_cannot_be_made(shell, steps, tmp_path, status, fails):
    done = shell(f"sassprobe() {{ echo worse; return {status}; }}\n{steps('cpu')['Compare']}")
    assert (bool(done.returncode), (tmp_path / "summary.md").read_text()) == (fails, "worse\n")


def test_the_workflow_is_fit_for_forks(workflow, steps):
    assert not re.search(r"\b(vars|secrets)\.\w|pull_request_target", workflow)
    parsed = yaml.safe_load(workflow)
    assert parsed["permissions"] == {"contents": "read"}
    for name, job in parsed["jobs"].items():
        assert not any("${{" in script for script in steps(name).values())
        assert all(s["with"]["persist-credentials"] is False for s in job["steps"] if "uses" in s)
        if "self-hosted" in job["runs-on"]:
            assert job["if"] == "github.event.pull_request.head.repo.full_name == github.repository"


@pytest.fixture
def gpu_job(shell, steps, write):
    probe = """
        __device__ int twice(int x) { return 2 * x; }
        // sass: equals twice
        __device__ int add(int x) { return x + x; }
        """
    write("probes/add.cu", probe)
    return lambda: shell(steps("gpu")["Check"])


@pytest.mark.gpu
def test_the_workflows_gpu_job(gpu_job):
    done = gpu_job()
    assert (done.returncode, " passed, 0 failed" in done.stdout) == (0, True), done.stdout


@pytest.mark.slow
def test_the_workflows_gpu_job_fails_without_one(no_gpu, gpu_job):
    done = gpu_job()
    assert (done.returncode, "--gpu require" in done.stdout) == (2, True)


@pytest.mark.slow
def test_triton(example, shell, tmp_path):
    example("triton")
    done = shell("pytest -q")
    assert done.returncode == 0, done.stdout
    assert re.search(r"\b(2 passed, 3 skipped|5 passed)", done.stdout)
    spoil(tmp_path / "matmul.py", '"TILE": 128', '"TILE": 32')  # too small for wgmma
    done = shell("pytest -q -k every_variant")
    assert "matmul<f16, f32, TILE=32, tile=32x32x32, num_warps=8, num_stages=2>" in done.stdout
    assert "expect HGMMA in main loop on sm_90: there is no HGMMA" in done.stdout
