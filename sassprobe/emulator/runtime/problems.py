"""What a step reports when a thread does what it must not."""

from __future__ import annotations

import zlib

from sassprobe.emulator.native.language import Static
from sassprobe.emulator.state import Status, Warp

PROBLEMS: dict[int, Problem] = {}


class Problem:
    """`text` is formatted with the step's three details.

    If it has `{access}`, they are an address, a size and an `access_code`.
    """

    def __init__(self, kind: str, text: str) -> None:
        self.kind, self.text = kind, text
        self.code = zlib.crc32(text.encode())  # the same in every process, since code is cached
        PROBLEMS[self.code] = self

    def __repr__(self) -> str:
        return f"problem {self.code}"


def fail(
    warp: Warp, lane: int, problem: Static[Problem], a: int = 0, b: int = 0, c: int = 0
) -> int:
    warp.problem, warp.problem_lane = problem.code, lane
    warp.details[0], warp.details[1], warp.details[2] = a, b, c
    return Status.FAULT
