"""Where `equals`, `faster` and `run` may run, and whether they may be skipped."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Mode(Enum):
    AUTO = "auto"
    REQUIRE = "require"
    OFF = "off"


class Modes(NamedTuple):
    gpu: Mode = Mode.AUTO
    emulate: Mode = Mode.AUTO

    @classmethod
    def parse(cls, gpu: str, emulate: str | None) -> Modes:
        """`--gpu off` alone asks for no step at all."""
        return cls(Mode(gpu), Mode(emulate or ("off" if gpu == "off" else "auto")))


ANYWHERE = Modes()
NO_STEPS = Modes(Mode.OFF, Mode.OFF)
ONLY_GPU = Modes(Mode.REQUIRE, Mode.OFF)
