"""Small projects on which a check could go missing, or give a wrong answer.

Each folder's `cmd` is a bash script. `wants 1,2 COMMAND` accepts either exit status, and
`says REGEX` looks in that command's output.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FAULTS = Path(__file__).parents[1] / "data" / "faults"
PRELUDE = """
wants() {
  local status=0
  "${@:2}" >output.txt 2>&1 || status=$?
  cat output.txt
  [[ ,$1, == *,$status,* ]] || { echo "wanted $1, got $status: ${*:2}"; exit 1; }
}
says() { grep -qiE -- "$1" output.txt || { echo "the output lacks /$1/"; exit 1; }; }
"""


@pytest.fixture(scope="module")
def environment(toolkit):
    folders = [
        Path(sys.executable).parent,
        toolkit.disassemblers[0].path.parent,
        toolkit.cuobjdump.path.parent,
        toolkit.compiler.bin,
        os.environ["PATH"],
    ]
    return {**os.environ, "PATH": os.pathsep.join(map(str, folders))}


@pytest.mark.parametrize("name", sorted(path.name for path in FAULTS.iterdir()))
def test_fault(name, tmp_path, environment):
    if name == "cmake-project" and not (shutil.which("cmake") or os.environ.get("CI")):
        pytest.skip("CMake is not on PATH")
    folder = shutil.copytree(FAULTS / name, tmp_path / name)
    done = subprocess.run(
        ["bash", "-ec", PRELUDE + (folder / "cmd").read_text()],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "Traceback" not in done.stdout  # a crash exits with 1, as a failure does
