"""Where `equals`, `faster` and `run` may run, and whether they may be skipped."""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet


class Mode(Enum):
    AUTO = "auto"
    REQUIRE = "require"
    OFF = "off"


class Modes(NamedTuple):
    gpu: Mode = Mode.AUTO
    emulate: Mode = Mode.AUTO
    only: tuple[ArchSet | Path, ...] = ()  # if there are any, `auto` emulates nothing else

    @classmethod
    def parse(cls, gpu: str, emulate: str | None, only: Sequence[str] = ()) -> Modes:
        """`--gpu off` alone asks for no step at all."""
        mode = Mode(emulate or ("off" if gpu == "off" and not only else "auto"))
        return cls(Mode(gpu), mode, tuple(map(_archs_or_path, only)))

    def leaves_out(self, arch: Arch, file: Path) -> bool:
        def matches(chosen: ArchSet | Path) -> bool:
            return (
                file.resolve().is_relative_to(chosen)
                if isinstance(chosen, Path)
                else arch in chosen
            )

        return self.emulate is Mode.AUTO and bool(self.only) and not any(map(matches, self.only))


def _archs_or_path(text: str) -> ArchSet | Path:
    if os.path.exists(text):
        return Path(text).resolve()
    try:
        return ArchSet.parse(text)
    except InputError:
        raise InputError(f"--emulate-only {text}: that is no arch, file or folder") from None


ANYWHERE = Modes()
NO_STEPS = Modes(Mode.OFF, Mode.OFF)
ONLY_GPU = Modes(Mode.REQUIRE, Mode.OFF)
