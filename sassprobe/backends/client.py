"""The GPU, from outside the worker process that drives it.

After a trap a process cannot even create a new context, and a hung kernel cannot be interrupted.
So the worker is replaced after either, and only the one job fails.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

from sassprobe._limits import GPU_SECONDS
from sassprobe.backends.device import SUPPORT_SOURCE, Device
from sassprobe.backends.jobs import Answer, Job
from sassprobe.isa.arch import Arch
from sassprobe.results import ERROR, FAIL
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import Child

GET_PYCUDA = "run `make pycuda` in sassprobe's checkout, or pip install pycuda with a CUDA toolkit"
_START_SECONDS = 120
_MOST_OUTPUT = 1 << 16
_COMPLAINT = re.compile(r"^.*PyCUDA WARNING: .*\n?(?:cu\w+ failed.*\n?)?", re.M)
_ASSERTION = re.compile(r"^.*: block: \[.*(?:\n|\Z)", re.M)
# Started by -c so that it imports this very package, wherever that was found.
_START = "import sys; sys.path[0] = sys.argv[1]; from sassprobe.backends.worker import main; main()"


def without_echoes(output: str) -> str:
    """After a trap PyCUDA complains of each object that it frees, and each thread of its assert."""
    output = _COMPLAINT.sub("", output)
    first = _ASSERTION.search(output)
    return output[: first.end()] + _ASSERTION.sub("", output[first.end() :]) if first else output


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


class Gpu:
    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit
        self._worker: tuple[Child, Connection, IO[bytes]] | None = None

    def __enter__(self) -> Gpu:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def device(self) -> Device | str:
        """The GPU, or why there is none to use."""
        if not has_driver():
            return "no GPU: there is no NVIDIA driver"
        if not find_spec("pycuda"):
            return f"no GPU: PyCUDA is not installed; {GET_PYCUDA}"
        return self._start()

    def _start(self) -> Device | str:
        ours, theirs = Pipe()
        output = tempfile.TemporaryFile()  # noqa: SIM115
        root = Path(__file__).parents[2]
        with theirs:
            command = [sys.executable, "-u", "-c", _START, str(root), str(theirs.fileno())]
            child = Child(command, pass_fds=[theirs.fileno()], stdout=output, stderr=output)
        self._worker = child, ours, output
        try:
            greeting = self._receive(_START_SECONDS)
        except (TimeoutError, EOFError, OSError):
            greeting = f"the worker did not start: {self._output()[-300:]}"
        if isinstance(greeting, Device):
            return greeting
        self.close()
        return f"no GPU: {greeting}"

    def _receive(self, seconds: float) -> Any:
        """The next message that is more than a sign of life."""
        assert self._worker
        while self._worker[1].poll(seconds):
            if (message := self._worker[1].recv()) is not None:
                return message
        raise TimeoutError

    def _output(self) -> str:
        assert self._worker
        descriptor = self._worker[2].fileno()
        printed = os.pread(descriptor, _MOST_OUTPUT, 0)
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)  # the worker shares this offset
        return without_echoes(printed.decode("utf-8", "replace")).strip()

    @cached_property
    def _support(self) -> bytes:
        assert isinstance(self.device, Device)
        known = [arch for arch in self._toolkit.compiler.archs if arch.runs_on(self.device.sm)]
        arch = max(known, default=Arch(self.device.sm))
        return compile_source(self._toolkit, SUPPORT_SOURCE, arch).cubin

    def run(self, job: Job) -> Answer:
        answer = self._run(job)
        while answer.sequel:
            sequel = self._run(answer.sequel)
            answer = sequel if sequel.status is FAIL else replace(answer, sequel=None)
        return answer

    def _run(self, job: Job) -> Answer:
        support = self._support
        if self._worker is None and isinstance(failure := self._start(), str):
            return Answer(ERROR, failure)
        assert self._worker
        try:
            self._worker[1].send((job, support))
            answer: Answer = self._receive(GPU_SECONDS.value)
        except TimeoutError:
            answer = Answer(FAIL, f"it hung: it ran {GPU_SECONDS.refusal()}", spoiled=True)
        except (EOFError, OSError):
            answer = Answer(FAIL, "it crashed the worker process", spoiled=True)
        answer = replace(answer, message=f"{answer.message}\n{self._output()}".strip())
        if answer.spoiled:
            self.close()
        return answer

    def close(self) -> None:
        if self._worker:
            (child, connection, output), self._worker = self._worker, None
            child.stop()
            connection.close()
            output.close()
