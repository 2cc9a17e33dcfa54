"""The files that `sassprobe calibrate` wrote, which take the place of the shipped timings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from sassprobe import _toml
from sassprobe._files import read_text
from sassprobe.errors import InputError
from sassprobe.isa.timing import Timing, laid_over, shipped
from sassprobe.loading.requests import Examiner, Loaded

TIMING_VARIABLE = "SASSPROBE_TIMING"  # names their folder


def calibrated(examine: Examiner) -> Examiner:
    folder = os.environ.get(TIMING_VARIABLE)
    if not folder:
        return examine
    if not os.path.isdir(folder):
        raise InputError(f"{TIMING_VARIABLE} names {folder}, which is not a folder; unset it")

    @cache
    def timing_for(sm: int) -> Timing | None:
        file = Path(folder, f"sm_{sm}.toml")
        if not file.exists():
            return None
        try:
            return laid_over(shipped(sm), sm, _toml.loads(read_text(file)))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file} cannot be read: {error}; `sassprobe calibrate` writes it anew"
            ) from None

    def with_timing(loaded: Loaded) -> Loaded:
        calibration = timing_for(loaded.function.arch.number)
        return loaded._replace(function=replace(loaded.function, calibration=calibration))

    def examine_calibrated(batch: Sequence[Loaded]) -> None:
        examine(list(map(with_timing, batch)))

    return examine_calibrated
