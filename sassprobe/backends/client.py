"""A back end, from outside the worker process that drives it.

After a trap a process cannot even create a new context, a hung kernel cannot be interrupted, and a
user's Python may crash or never return. So the worker is replaced, and only the one job fails.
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
from pickle import PicklingError
from typing import IO, Any, TypeVar

from sassprobe._limits import GPU_SECONDS
from sassprobe.backends.device import Device, Processor
from sassprobe.backends.jobs import Answer, Job
from sassprobe.errors import ToolError
from sassprobe.results import ERROR, FAIL
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import Child

GET_PYCUDA = "run `make pycuda` in sassprobe's checkout, or pip install pycuda with a CUDA toolkit"
_START_SECONDS = 120
_MOST_OUTPUT = 1 << 16
_COMPLAINT = re.compile(r"^.*PyCUDA WARNING: .*\n?(?:cu\w+ failed.*\n?)?", re.M)
_ASSERTION = re.compile(r"^.*: block: \[.*(?:\n|\Z)", re.M)
# Started by -c so that it imports this very package, wherever that was found.
_START = "import sys; sys.path[0] = sys.argv[1]; from sassprobe.backends.worker import main; main()"
_Worker = TypeVar("_Worker", bound="Worker")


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


class Worker:
    """Its process starts with the first job."""

    def __init__(self, processor: Processor, toolkit: Toolkit) -> None:
        self._processor, self._toolkit = processor, toolkit
        self._process: tuple[Child, Connection, IO[bytes]] | None = None

    def __enter__(self: _Worker) -> _Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Any:
        """Returns its greeting, which for a GPU is the device."""
        ours, theirs = Pipe()
        output = tempfile.TemporaryFile()  # noqa: SIM115
        root, cuda = str(Path(__file__).parents[2]), str(self._toolkit.root or "")
        # A library that reached a GPU from the CPU's worker would give the emulator its addresses.
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if self._processor == "cpu" else {}
        with theirs:
            pipe = theirs.fileno()
            command = [sys.executable, "-u", "-c", _START, root, str(pipe), self._processor, cuda]
            child = Child(
                command, pass_fds=[pipe], stdout=output, stderr=output, env=os.environ | hidden
            )
        self._process = child, ours, output
        try:
            greeting = self._receive(_START_SECONDS)
        except (TimeoutError, EOFError, OSError):
            greeting = f"the worker did not start: {self._output()[-300:]}"
        if isinstance(greeting, str):
            self.close()
            raise ToolError(greeting)
        return greeting

    def _receive(self, seconds: float) -> Any:
        """The next message that is more than a heartbeat."""
        assert self._process
        while self._process[1].poll(min(seconds, 1_000_000)):
            if (message := self._process[1].recv()) is not None:
                return message
        raise TimeoutError

    def _output(self) -> str:
        assert self._process
        descriptor = self._process[2].fileno()
        printed = os.pread(descriptor, _MOST_OUTPUT, 0)
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)  # the worker shares this offset
        return without_echoes(printed.decode("utf-8", "replace")).strip()

    def run(self, job: Job, cores: int = 1) -> Answer:
        """What the job prints follows the answer's message."""
        answer = self._run(job, cores)
        while answer.sequel:
            sequel = self._run(answer.sequel, cores)
            answer = sequel if sequel.status is FAIL else replace(answer, sequel=None)
        return answer

    def _run(self, job: Job, cores: int) -> Answer:
        try:
            if self._process is None:
                self._start()
        except ToolError as error:
            return Answer(ERROR, str(error))
        assert self._process
        try:
            self._process[1].send((job, cores))
            answer: Answer = self._receive(GPU_SECONDS.value)
        except TimeoutError:
            hang = f"it hung: it ran {GPU_SECONDS.refusal()}"
            answer = Answer(FAIL, hang, spoiled=True, is_repeatable=False)
        except (EOFError, OSError):
            crash = "it crashed the worker process"
            answer = Answer(FAIL, crash, spoiled=True, is_repeatable=False)
        except (PicklingError, TypeError, AttributeError) as error:
            return Answer(ERROR, f"an argument cannot be sent to the worker: {error}")
        except BaseException:  # after Ctrl-C, its answer must not be taken for the next job's
            self.close()
            raise
        answer = replace(answer, message=f"{answer.message}\n{self._output()}".strip())
        if answer.spoiled:
            self.close()
        return answer

    def close(self) -> None:
        if self._process:
            (child, connection, output), self._process = self._process, None
            child.stop()
            connection.close()
            output.close()


class GpuWorker(Worker):
    def __init__(self, toolkit: Toolkit) -> None:
        super().__init__("gpu", toolkit)

    @cached_property
    def device(self) -> Device | str:
        """The GPU, or why there is none to use."""
        if not has_driver():
            return "no GPU: there is no NVIDIA driver"
        if not find_spec("pycuda"):
            return f"no GPU: PyCUDA is not installed; {GET_PYCUDA}"
        try:
            device: Device = self._start()
        except ToolError as error:
            return f"no GPU: {error}"
        return device
