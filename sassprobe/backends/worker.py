"""The worker process: it owns the CUDA context, and answers one job after another."""

from __future__ import annotations

import json
import sys
import traceback
from collections.abc import Callable
from functools import lru_cache
from importlib.util import module_from_spec, spec_from_file_location
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sassprobe.backends.jobs import Answer, Clock, Equals, Job, KernelComparison, Run
from sassprobe.errors import InputError, SassprobeError
from sassprobe.results import ERROR, FAIL, PASS
from sassprobe.rules.steps import PythonFunction

if TYPE_CHECKING:
    from sassprobe.backends.kernels import GpuModule

_MOST_SUSPECTS = 2


def main() -> None:
    connection = Connection(int(sys.argv[2]))
    try:
        from sassprobe.backends.gpu import open_device

        connection.send(open_device())
    except Exception as error:
        connection.send(f"PyCUDA cannot open one: {error}")
        return
    while True:
        job, support = connection.recv()
        connection.send(_answer(job, support, lambda: connection.send(None)))


def _answer(job: Job, support: bytes, report_progress: Callable[[], None]) -> Answer:
    import pycuda.driver as cuda

    from sassprobe.backends.gpu import open_cubin
    from sassprobe.backends.gpu_memory import Overrun, require_intact_guards

    try:
        module = open_cubin(job.cubin, support)
    except cuda.Error as error:
        return Answer(ERROR, f"the driver refused the cubin: {error}", spoiled=True)
    try:
        try:
            answer = _perform(job, module, report_progress)
        except AssertionError as error:
            answer = Answer(FAIL, _blame(error))
        if not answer.spoiled:
            module.wait()
            require_intact_guards()
    except Overrun as overrun:  # a new worker forgets what else it damaged
        return Answer(FAIL, str(overrun), spoiled=True)
    except cuda.MemoryError as error:
        return Answer(ERROR, f"the GPU is out of memory: {error}", spoiled=True)
    except cuda.Error as error:
        return Answer(FAIL, _fault(error, list(module.pending)), spoiled=True)
    except SassprobeError as error:
        return Answer(ERROR, str(error), spoiled=True)
    except (Exception, SystemExit) as error:
        return Answer(ERROR, f"{type(error).__name__} at {_blame(error)}", spoiled=True)
    return answer


def _fault(error: Exception, pending: list[str]) -> str:
    from sassprobe.backends.kernels import fault_of

    launches = " or ".join(pending[-_MOST_SUSPECTS:]) or "it"
    earlier = " or an earlier launch" if len(pending) > _MOST_SUSPECTS else ""
    return f"{launches}{earlier} {fault_of(error)}"


def _blame(error: BaseException) -> str:
    """The innermost line of the user's own Python."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parent)
    user_frames = [
        f for f in frames if not f.filename.startswith(package) and "/numpy/" not in f.filename
    ]
    frame = (user_frames or frames)[-1]
    said = str(error).strip()
    return f"{Path(frame.filename).name}:{frame.lineno}: {said or frame.line}"


def _perform(job: Job, module: GpuModule, report_progress: Callable[[], None]) -> Answer:
    from sassprobe.backends.kernels import GpuKernel
    from sassprobe.measure.equivalence import compare
    from sassprobe.measure.kernel_comparison import compare_kernels
    from sassprobe.measure.loop_clocks import clock_loops
    from sassprobe.measure.timing import time_loops

    if isinstance(job, KernelComparison):
        return compare_kernels(module, job, _load(job.problem), report_progress)
    if isinstance(job, Equals):
        on_host = _load(job.reference) if isinstance(job.reference, PythonFunction) else None
        return compare(module, job, on_host, report_progress)
    if isinstance(job, Clock):
        return clock_loops(module, job, report_progress)
    if not isinstance(job, Run):
        return time_loops(module, job)
    returned = _load(job.function)(GpuKernel(module, job.kernel))
    if job.kernel not in module.launched:
        raise InputError(f"{job.function} never launched the kernel, so it checked nothing")
    if returned is not None and not isinstance(returned, dict):
        raise InputError(
            f"{job.function} returned {returned!r}; it must assert, and return a dict or nothing"
        )
    return Answer(PASS, data=json.loads(json.dumps(returned or {}, default=_plain)))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _load(function: PythonFunction) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(_import(function.file), function.name, None)
    if not callable(found):
        raise InputError(f"{function.file} has no function {function.name}")
    return found


@lru_cache(maxsize=1)
def _import(file: Path) -> ModuleType:
    """Its folder is importable only while it loads, so that folders do not see each other."""
    spec = spec_from_file_location(f"sassprobe_user_{file.stem}", file)
    assert spec and spec.loader
    before = set(sys.modules)
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(file.parent))
        for name in set(sys.modules) - before - {spec.name}:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == file.parent:
                del sys.modules[name]
    return module
