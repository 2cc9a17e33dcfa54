"""The `sassprobe` process."""

import gc
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    for stop in (signal.SIGTERM, signal.SIGHUP):  # unwinding removes temporary files
        signal.signal(stop, lambda number, _frame: sys.exit(128 + number))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
    gc.set_threshold(200_000, 50)  # a large library makes millions of objects, and few cycles
    from sassprobe.cli.group import run  # only now, or importing would be slowed by collections

    status = run(sys.argv[1:])
    gc.freeze()  # spares the collection at exit
    sys.exit(status)
