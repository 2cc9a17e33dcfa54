import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sassprobe.errors import ToolError
from sassprobe.toolkit.process import run


def processes_with(marker):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in environment.read_bytes():
                found.append(environment.with_name("comm").read_text().strip())
        except OSError:
            continue
    return found


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_child_and_no_half_baseline(stop, write, tmp_path):
    os.mkfifo(tmp_path / "never.h")  # the preprocessor waits on it for ever
    write("a.cu", '#include "never.h"\n')
    write("baseline.json", "as it was")
    marker = f"STOPPED_RUN={tmp_path}"
    process = subprocess.Popen(
        [sys.executable, "-m", "sassprobe", "baseline", "a.cu", "-o", "baseline.json"],
        cwd=tmp_path,
        env={**os.environ, "STOPPED_RUN": str(tmp_path), "TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with (tmp_path / "never.h").open("w"):  # returns once the preprocessor has opened it
        assert "cc1plus" in processes_with(marker)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert soon(lambda: not processes_with(marker))
    assert process.returncode not in (0, 1)
    assert (tmp_path / "baseline.json").read_text() == "as it was"


def test_a_tool_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setenv("SASSPROBE_TOOL_TIMEOUT", "1")
    with pytest.raises(ToolError, match="SASSPROBE_TOOL_TIMEOUT"):
        run(["sleep", "600"])


def test_arguments_stay_text():
    assert run(["printf", "%s", "$(x) `y` ; *"]).stdout == "$(x) `y` ; *"
