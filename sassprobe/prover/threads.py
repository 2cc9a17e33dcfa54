"""What a launch tells its threads: as numbers if it is known, and otherwise as inputs."""

from __future__ import annotations

from dataclasses import dataclass

from sassprobe.emulator.constants import field_at
from sassprobe.emulator.launch import Launch, coordinates
from sassprobe.emulator.state import LANES, LOCAL_WINDOW, SHARED_WINDOW
from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, Op, concat, const, variable, walk
from sassprobe.prover.code import Row
from sassprobe.prover.conditions import ALWAYS, NEVER
from sassprobe.prover.executor import Lanes
from sassprobe.sass.geometry import Geometry, Shape
from sassprobe.semantics.meaning import Special

THREAD_INDEX = Special.THREAD_X, Special.THREAD_Y, Special.THREAD_Z
BLOCK_INDEX = Special.BLOCK_X, Special.BLOCK_Y, Special.BLOCK_Z
_WINDOWS = {Special.SHARED_WINDOW: SHARED_WINDOW, Special.LOCAL_WINDOW: LOCAL_WINDOW}
_VOTE = Special.BARRIER_COUNT, Special.BARRIER_VERDICT
# The driver's constants that follow from the kernel alone.
_FIXED = ("stack", "descriptor", "alias_scope", "reserved_shared")
_ADDRESSES = ("bank_0_address", "bank_3_address", "parameters_address", "environment")


@dataclass(frozen=True)
class Given:
    """An input that the launch gives, by its name and the number of its word."""

    name: str
    word: int = 0

    def __str__(self) -> str:
        return f"{self.name}[{self.word}]"


def _narrow(name: str, *widths: int) -> list[Expr]:
    return [variable(Given(name, axis), width) for axis, width in enumerate(widths)]


THREAD, BLOCK = _narrow("threadIdx", 10, 10, 6), _narrow("blockIdx", 31, 16, 16)
BLOCK_SHAPE, GRID_SHAPE = _narrow("block", 11, 11, 7), _narrow("grid", 31, 16, 16)
(WARP,), (LANE,) = _narrow("warp", 5), _narrow("lane", 5)


def known_window(special: Special) -> Expr:
    return const(_WINDOWS[special])


class KnownWarp:
    def __init__(self, launch: Launch, block: Shape, index: int) -> None:
        shape, threads = launch.geometry.block, range(LANES * index, LANES * (index + 1))
        self.present: Lanes = tuple(ALWAYS if t < shape.threads else NEVER for t in threads)
        indices = zip(*(coordinates(thread, shape) for thread in threads), strict=True)
        rows = dict(zip(THREAD_INDEX, indices, strict=True)) | {Special.LANE: tuple(range(LANES))}
        uniform = dict(zip(BLOCK_INDEX, block, strict=True)) | _WINDOWS
        uniform |= {Special.CLUSTER_RANK: 0, Special.CLUSTER_CHOICE: 0}
        uniform[Special.SHARED_BYTES] = launch.native.shared_bytes
        rows |= {special: (number,) * LANES for special, number in uniform.items()}
        self.specials: dict[Special, Row] = {s: list(map(const, row)) for s, row in rows.items()}

    def special(self, special: Special) -> Row:
        if special not in self.specials:
            raise Unfinished(f"it reads {special}, which differs from run to run")
        return self.specials[special]

    def is_uniform(self, value: Expr) -> bool:
        return True


class AnyThread:
    """One thread of any launch, or one whole warp if blockDim.x is a multiple of 32."""

    def __init__(self, lanes: int, block: Shape | None = None) -> None:
        """`block` is the only shape that the kernel allows, if there is one."""
        self.present: Lanes = (ALWAYS,) * lanes
        self._block = block
        own = THREAD[0].bits(0, LANE.width) if block and not block[0] % LANES else LANE
        numbers = [own] if lanes == 1 else [const(lane, LANE.width) for lane in range(lanes)]
        self.specials: dict[Special, Row] = {Special.LANE: [lane.zext(32) for lane in numbers]}
        indices = list(THREAD if lanes == 1 else [concat(WARP, const(0, 5)), *THREAD[1:]])
        for axis, side in enumerate(block or ()):
            indices[axis] &= (1 << (side - 1).bit_length()) - 1
        for special, index in zip((*THREAD_INDEX, *BLOCK_INDEX), (*indices, *BLOCK), strict=True):
            self.specials[special] = [index.zext(32)] * lanes
        if lanes > 1:
            warp = indices[0].bits(5, 5)
            self.specials[Special.THREAD_X] = [concat(warp, lane).zext(32) for lane in numbers]

    def special(self, special: Special) -> Row:
        if special in _VOTE and special not in self.specials:
            raise Unfinished("it reads the vote of a barrier before any")
        return self.specials.get(special) or [any_window(special)] * len(self.present)

    def is_uniform(self, value: Expr) -> bool:
        """Whether it depends only on what the whole block shares."""
        leaves = (term for term in walk([value]) if term.op is Op.INPUT)
        return all(isinstance(t.detail, Given) and t not in (*THREAD, LANE) for t in leaves)

    def driver_constant(self, launch: Launch, offset: int) -> Expr | None:
        """None if every launch has the same one there."""
        name, word = field_at(offset, launch.module.arch) or ("stack", 0)
        if name in ("shared_window", "local_window"):
            return any_window(Special[name.upper()]) if word else None
        if name == "block":
            return const(self._block[word]) if self._block else BLOCK_SHAPE[word].zext(32)
        if name == "grid":
            return GRID_SHAPE[word].zext(32)
        return None if name in _FIXED or name in _ADDRESSES else variable(Given(name, word))


def any_window(special: Special) -> Expr:
    return variable(Given(special.value))


def in_known_launch(geometry: Geometry) -> dict[Expr, Expr]:
    """What this launch makes of the inputs, apart from the indices."""
    shapes = zip((*BLOCK_SHAPE, *GRID_SHAPE), (*geometry.block, *geometry.grid), strict=True)
    known = {leaf: leaf.like(side) for leaf, side in shapes}
    known |= {any_window(special): known_window(special) for special in _WINDOWS}
    return known | {any_window(Special.CLUSTER_RANK): const(0)}
