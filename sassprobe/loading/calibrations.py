"""The files that `sassprobe calibrate` wrote, which take the place of the shipped timings."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sassprobe import _toml
from sassprobe._files import read_text
from sassprobe.errors import InputError
from sassprobe.isa.timing import Timing, laid_over, shipped
from sassprobe.loading.requests import Examiner, Loaded

TIMING_VARIABLE = "SASSPROBE_TIMING"  # names their folder
_Read = TypeVar("_Read")


def _folder() -> str:
    folder = os.environ.get(TIMING_VARIABLE, "")
    if folder and not os.path.isdir(folder):
        raise InputError(f"{TIMING_VARIABLE} names {folder}, which is not a folder; unset it")
    return folder


def read_calibration(name: str, read: Callable[[dict[str, Any]], _Read]) -> _Read | None:
    """None if the user has no file of that name."""
    file = Path(_folder(), name)
    if not _folder() or not file.exists():
        return None
    try:
        return read(_toml.loads(read_text(file)))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} cannot be read: {error}; `sassprobe calibrate` writes it anew"
        ) from None


def calibrated(examine: Examiner) -> Examiner:
    if not _folder():
        return examine

    @cache
    def timing_for(sm: int) -> Timing | None:
        return read_calibration(f"sm_{sm}.toml", lambda table: laid_over(shipped(sm), sm, table))

    def with_timing(loaded: Loaded) -> Loaded:
        calibration = timing_for(loaded.function.arch.number)
        return loaded._replace(function=replace(loaded.function, calibration=calibration))

    def examine_calibrated(batch: Sequence[Loaded]) -> None:
        examine(list(map(with_timing, batch)))

    return examine_calibrated
