"""The worker process: it owns one back end, and answers one job after another."""

from __future__ import annotations

import gc
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from sassprobe._limits import STEP_INSTRUCTIONS
from sassprobe.backends.jobs import Answer, Heartbeat, Job
from sassprobe.backends.kernels import LoadedCubin
from sassprobe.backends.protocol import Backend, Fault, NeedsGpu
from sassprobe.backends.user_code import blame, is_from_sassprobe, why_it_needs_a_gpu
from sassprobe.errors import SassprobeError, Unfinished
from sassprobe.results import ERROR, FAIL, SKIPPED
from sassprobe.toolkit.discover import Toolkit

_LAUNCH_COST = 1_000_000  # in warp instructions, so that an endless loop of small launches ends too
_BEAT_SECONDS = 0.25


class _Meter:
    """The emulator's work is bounded by a count, and so it never looks like a hang."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self.work = 0  # since the job last reported progress
        self._heartbeat, self._is_running = heartbeat, False
        threading.Thread(target=self._beat, daemon=True).start()

    def note_progress(self) -> None:
        self.work = 0
        self._heartbeat()

    def _beat(self) -> None:
        while True:
            before = self.work
            time.sleep(_BEAT_SECONDS)
            if self._is_running or self.work != before:
                self._heartbeat()

    def metered(self, run: Callable[[], int]) -> int:
        if self.work > STEP_INSTRUCTIONS.value:
            raise Unfinished(f"its launches are {STEP_INSTRUCTIONS.refusal()}")
        self._is_running = True
        try:
            executed = run()
        finally:
            self._is_running = False
        self.work += executed + _LAUNCH_COST
        return executed


def main() -> None:
    """Its arguments are the package's root, the pipe, the processor, and a toolkit's root."""
    connection, lock = Connection(int(sys.argv[2])), threading.Lock()

    def send(message: object = None) -> None:
        with lock:
            connection.send(message)

    toolkit, meter = Toolkit(sys.argv[4]), _Meter(send)
    backend: Backend
    if sys.argv[3] == "gpu":
        try:
            from sassprobe.backends.gpu import Gpu

            backend = gpu = Gpu(toolkit)
        except Exception as error:
            send(f"PyCUDA cannot open one: {error}")
            return
        send(gpu.device)
    else:
        from sassprobe.backends.cpu import Cpu

        gc.set_threshold(200_000, 50)  # a proof makes millions of terms, and few cycles
        backend = Cpu(toolkit, meter.metered)
        send(True)
    while True:
        job, toolkit.jobs = connection.recv()
        meter.work = 0
        send(_answer(job, backend, meter.note_progress))


def _answer(job: Job, backend: Backend, heartbeat: Heartbeat) -> Answer:
    on_gpu = backend.processor == "gpu"
    try:
        module = LoadedCubin(backend, job.cubin)
        try:
            answer = job.perform(module, heartbeat)
        except AssertionError as error:
            if isinstance(error, Fault) or is_from_sassprobe(error) or why_it_needs_a_gpu(error):
                raise
            answer = Answer(FAIL, blame(error))
        if not answer.spoiled:
            backend.wait()
        module.pinned.clear()
    except Fault as fault:  # a new worker forgets what else it damaged on a GPU
        return Answer(FAIL, str(fault), spoiled=on_gpu)
    except (Unfinished, NeedsGpu) as error:
        return Answer(SKIPPED, str(error), needs_gpu=isinstance(error, NeedsGpu))
    except SassprobeError as error:
        return Answer(ERROR, str(error), spoiled=on_gpu)
    except BaseException as error:
        if not on_gpu and (reason := why_it_needs_a_gpu(error)):
            return Answer(SKIPPED, reason, needs_gpu=True, is_repeatable=False)
        return Answer(ERROR, f"{type(error).__name__} at {blame(error)}", spoiled=True)
    return answer
