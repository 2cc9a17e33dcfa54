"""Child processes that never outlive us, and the threads that wait for them."""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sassprobe._limits import TOOL_SECONDS
from sassprobe.errors import ToolError

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

# The shell holds a pipe from us. When that closes, even because we were killed outright, it kills
# its process group, which takes in the compilers that nvcc starts. Arguments pass through "$@".
_TETHER = """
exec 3<&0 </dev/null
{ read _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
watcher=$!
"$@" 3<&-
status=$?
kill $watcher; wait $watcher 2>/dev/null
exit $status
"""
_live: set[Child] = set()
_lock = threading.Lock()
_interrupted = threading.Event()


class Child:
    """A command in a process group of its own."""

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        theirs, ours = os.pipe()
        self._tether: int | None = ours
        try:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sassprobe", *map(str, command)],
                stdin=theirs,
                start_new_session=True,
                **options,
            )
        except (OSError, ValueError) as error:
            os.close(ours)
            raise ToolError(f"cannot run {command[0]}: {error}") from None
        finally:
            os.close(theirs)
        with _lock:
            _live.add(self)
        if _interrupted.is_set():
            self.stop()

    def stop(self) -> None:
        with _lock:
            tether, self._tether = self._tether, None
            _live.discard(self)
        if tether is not None:
            os.close(tether)
        self.process.wait()


class Output(NamedTuple):
    status: int
    stdout: str
    stderr: str


@contextmanager
def started(
    command: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[Callable[[], Output]]:
    """Gives a function that waits for the command's output. Leaving the block stops the command."""
    seconds = TOOL_SECONDS.value
    environment = {**os.environ, **env} if env else None
    child = Child(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=cwd, env=environment)

    def wait() -> Output:
        try:
            streams = child.process.communicate(timeout=min(seconds, 1_000_000))
        except subprocess.TimeoutExpired:
            raise ToolError(f"{Path(command[0]).name} ran {TOOL_SECONDS.refusal()}") from None
        stdout, stderr = (stream.decode("utf-8", "surrogateescape") for stream in streams)
        return Output(child.process.returncode, stdout, stderr)

    with child.process:
        try:
            yield wait
        finally:
            child.stop()


def run(
    command: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Output:
    with started(command, cwd, env) as wait:
        return wait()


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sassprobe-") as folder:
        yield Path(folder)


def default_jobs() -> int:
    return len(os.sched_getaffinity(0))


def in_parallel(
    work: Callable[[_Item], _Answer], items: Iterable[_Item], jobs: int
) -> Generator[_Answer]:
    """`map`, in order, on threads. An interrupt stops the tools that they are waiting for."""
    items = list(items)
    if jobs <= 1 or len(items) <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(jobs)
    futures: deque[Future[_Answer]] = deque()
    try:
        futures.extend(pool.submit(work, item) for item in items)
        while futures:
            yield futures.popleft().result()
    except (KeyboardInterrupt, SystemExit):
        _interrupted.set()
        for child in list(_live):
            child.stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if threading.current_thread() is threading.main_thread():
            _interrupted.clear()


_forked_work: Callable[[int], Any] | None = None


def _do_forked_work(numbers: range) -> list[Any]:
    assert _forked_work
    gc.disable()  # one collection for each stretch, which passes over what earlier ones keep
    answers = list(map(_forked_work, numbers))
    gc.collect()
    gc.freeze()
    return answers


def _die_with_parent() -> None:
    import ctypes

    set_death_signal = 1  # PR_SET_PDEATHSIG
    ctypes.CDLL(None).prctl(set_death_signal, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    for stop in (signal.SIGTERM, signal.SIGHUP):  # the pool would swallow the parent's SystemExit
        signal.signal(stop, signal.SIG_DFL)


def in_processes(
    work: Callable[[int], _Answer], stretches: Sequence[range], jobs: int
) -> Iterator[list[_Answer]]:
    """`work` on each number, a stretch at a time, in forks that share what has been read so far."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    global _forked_work
    _forked_work = work
    gc.freeze()  # a collection in a fork would copy every page that it looks at
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _die_with_parent)
    try:
        yield from pool.map(_do_forked_work, stretches)
    except BrokenProcessPool:
        raise ToolError("a worker process died; if memory ran out, lower --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)
        gc.unfreeze()
        _forked_work = None
