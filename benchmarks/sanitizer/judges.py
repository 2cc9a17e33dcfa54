"""Each judge runs cases in a child process, since a fault or a hang ruins a GPU's context."""

import os
import pickle
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from sassprobe.backends.kernels import Kernel, LoadedCubin
from sassprobe.backends.protocol import Fault
from sassprobe.errors import SassprobeError
from sassprobe.toolkit.discover import Toolkit

TOOLS = ("racecheck", "synccheck", "memcheck", "initcheck")
ON_CPU = ("sanitize", "emulator")
JUDGES = ("gpu", *TOOLS, *ON_CPU)
TOOL_OPTIONS = "--print-limit", "0", "--show-backtrace", "no", "--report-api-errors", "no"
GPU_REPEATS = 3
START_SECONDS, CPU_SECONDS, GPU_SECONDS = 30, 120, 6
REPORT_SECONDS = 0.05  # a tool prints from a process of its own, a little after the kernel's end


class Judge:
    def __init__(self, folder, name):
        self._name, self._child = name, None
        self._command = [sys.executable, __file__, folder, name]
        if name in TOOLS:
            self._command = ["compute-sanitizer", "--tool", name, *TOOL_OPTIONS, *self._command]
        self._unread, self._complaint = b"", ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def verdict_of(self, case):
        if not self._child:
            self._start()
        self._complaint = ""
        self._child.stdin.write(f"{case}\n".encode())
        verdict = self._answer(CPU_SECONDS if self._name in ON_CPU else GPU_SECONDS)
        is_quiet = self._name not in TOOLS or self._hear_tool_out()
        is_ruined = self._name not in ON_CPU and verdict.startswith(("fault", "error"))
        if verdict in ("hung", "crashed") or is_ruined or not is_quiet:
            self._stop()
        return self._complaint or verdict

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._child = subprocess.Popen(self._command, **pipes, start_new_session=True)
        self._unread = b""
        if (greeting := self._answer(START_SECONDS)) != "ready":
            raise RuntimeError(f"{self._name} did not start: {greeting} {self._complaint}")

    def _stop(self):
        if self._child:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._child = None

    def _line(self, seconds):
        """None if there is none in time. It notes compute-sanitizer's first complaint."""
        while b"\n" not in self._unread:
            if not select.select([self._child.stdout], [], [], max(seconds, 0))[0]:
                return None
            self._unread += self._child.stdout.read(1 << 16) or b"@crashed\n"
        raw, _, self._unread = self._unread.partition(b"\n")
        line = raw.decode(errors="replace")
        words = line.strip("= ")
        if line.startswith("=====") and words and not words.startswith(("COMPUTE-", "ERROR SUM")):
            self._complaint = self._complaint or f"found: {words[:200]}"
        return line

    def _answer(self, seconds):
        end = time.monotonic() + seconds
        while (line := self._line(end - time.monotonic())) is not None:
            if line.startswith("@"):
                return line[1:]
        return "hung"

    def _hear_tool_out(self):
        """Returns whether it falls silent soon. If not, its words would be put to the next case."""
        end = time.monotonic() + 1
        while self._line(REPORT_SECONDS * (4 if self._complaint else 1)) is not None:
            if time.monotonic() > end:
                return False
        return True


def backend_for(judge):
    """These load LLVM or PyCUDA, and a machine may have only one of them."""
    if judge in ON_CPU:
        from sassprobe.backends.cpu import Cpu
        from sassprobe.backends.sanitizing import SanitizingCpu

        return (SanitizingCpu if judge == "sanitize" else Cpu)(Toolkit(jobs=1))
    from sassprobe.backends import gpu

    class Unguarded(gpu.GpuAllocation):
        """The back end's guard bytes would hide an overrun from memcheck."""

        def __init__(self, backend, size, element_bytes):
            self._gpu, self._memory = backend, gpu.cuda.mem_alloc(max(size, 1))
            self.address = int(self._memory)

        def inspect_guards(self):
            pass

    gpu.GpuAllocation = Unguarded
    return gpu.Gpu(Toolkit())


def second_backend(case, first):
    """The command runs a kernel again if ptxas may have hidden a fault."""
    from sassprobe.backends.sanitizing import UnoptimisedCpu

    is_needed = first.needs_unoptimised(case.code, case.kernel)
    return UnoptimisedCpu(first.toolkit) if is_needed else None


def run_case(case, backend, judge):
    backend.hazards = ()
    try:
        for _ in range(GPU_REPEATS if judge == "gpu" else 1):
            case.solve(Kernel(LoadedCubin(backend, case.code), case.kernel))
        if judge == "sanitize" and (backend := second_backend(case, backend)):
            case.solve(Kernel(LoadedCubin(backend, case.code), case.kernel))
    except Fault as fault:
        if backend.hazards:
            return f"found: {backend.hazards[0].summary}"
        return "hung" if "deadlock" in str(fault) else f"fault: {fault}"
    except SassprobeError as error:
        return f"error: {error}"
    except AssertionError:
        return "wrong"
    return "quiet"


def serve(folder, judge):
    cases, backend = pickle.loads((folder / "cases.pickle").read_bytes()), backend_for(judge)
    print("\n@ready", flush=True)
    for name in sys.stdin:
        if judge in ON_CPU:  # it remembers what made it doubt an earlier case
            backend = backend_for(judge)
        verdict = run_case(cases[name.strip()], backend, judge)
        print(f"\n@{verdict.splitlines()[0][:200]}", flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
