"""The meaning of an instruction: expressions for what it writes, and the effects that it has.

Every expression is for one thread, and reads the state from before the instruction.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import Enum
from functools import cache
from typing import NamedTuple

from sassprobe.ir.expr import TRUE, Expr, variable
from sassprobe.sass.kinds import Reduction, Space
from sassprobe.sass.operands import is_predicate, register_name

# The numbering of `sass.operands` goes on with state that only control flow uses.
FIRST_CONVERGENCE = 528  # B0 to B15: the lanes that a thread waits for
COLLECTIVE_RETURN = FIRST_CONVERGENCE + 16  # two words: where ENDCOLLECTIVE goes
REGISTERS = COLLECTIVE_RETURN + 2

# What an expression's inputs stand for


@dataclass(frozen=True, slots=True)
class Register:
    number: int

    def __str__(self) -> str:
        if self.number >= FIRST_CONVERGENCE:
            return f"B{self.number - FIRST_CONVERGENCE}"
        return register_name(self.number)


@cache
def register(number: int) -> Expr:
    return variable(Register(number), 1 if is_predicate(number) else 32)


@dataclass(frozen=True, slots=True)
class Constant:
    """A word of a constant bank, at an aligned offset."""

    bank: int
    offset: int

    def __str__(self) -> str:
        return f"c[{self.bank}][{self.offset:#x}]"


class Special(Enum):
    """Words that the launch and the hardware provide. Values are the names in a listing."""

    THREAD_X = "SR_TID.X"
    THREAD_Y = "SR_TID.Y"
    THREAD_Z = "SR_TID.Z"
    LANE = "SR_LANEID"
    # The rest are the same in a whole warp.
    BLOCK_X = "SR_CTAID.X"
    BLOCK_Y = "SR_CTAID.Y"
    BLOCK_Z = "SR_CTAID.Z"
    CLUSTER_RANK = "SR_CgaCtaId"
    CLUSTER_CHOICE = "SR_CgaSize"  # from sm_100: which of two shapes the cluster was given
    SHARED_WINDOW = "SR_SWINHI"  # the high word of a generic address in shared memory
    LOCAL_WINDOW = "SR_LWINHI"
    SHARED_BYTES = "SR_SMEMSZ"
    SM = "SR_VIRTUALSMID"
    PLACE = "SR_VIRTID"  # which has the warp's slot in bits 8 to 14
    SLOTS = "SR_VIRTCFG"  # which has the number of those slots in the same bits
    ACTIVE_LANES = "active lanes"  # those that are at this instruction, whatever its guard
    LIVE_LANES = "live lanes"  # those that exist, and have not exited
    BARRIER_COUNT = "barrier count"  # of the threads that voted yes at the last block barrier
    BARRIER_VERDICT = "barrier verdict"  # 1 if that vote passed

    def __str__(self) -> str:
        return self.value

    @property
    def word(self) -> Expr:
        return variable(self)


class CodeAddress(Enum):
    """Addresses of 64 bits, which depend on where the instruction lies."""

    HERE = "here"
    FUNCTION = "the function's start"
    TARGET = "the label that it names"

    def __str__(self) -> str:
        return self.value

    @property
    def address(self) -> Expr:
        return variable(self, 64)


@dataclass(frozen=True, slots=True)
class Relocated:
    """The word that the loader puts into the instruction, such as half of a variable's address."""

    text: str


@dataclass(frozen=True, slots=True)
class Result:
    """A word that an effect of the same instruction gave."""

    effect: int
    word: int

    def __str__(self) -> str:
        return f"result {self.effect}.{self.word}"


# Effects


@dataclass(frozen=True, eq=False)
class Effect:
    """What no expression can say, since it involves memory, other threads or control."""

    def arguments(self) -> Iterator[Expr]:
        for field in fields(self):
            held = getattr(self, field.name)
            parts = held if isinstance(held, tuple) else (held,)
            yield from (part for part in parts if isinstance(part, Expr))


@dataclass(frozen=True, eq=False)
class Load(Effect):
    """It gives a word for each four bytes. Fewer bytes are extended with zeros."""

    space: Space
    address: Expr  # of 64 bits in global and generic space, and 32 in the others
    bytes: int
    bank: int = 0  # in constant space
    when: Expr = TRUE  # other threads make no access, and get no result


@dataclass(frozen=True, eq=False)
class Store(Effect):
    space: Space
    address: Expr
    bytes: int
    words: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Atomic(Effect):
    """It gives the old words. `updated` are the new ones, in terms of those results."""

    space: Space
    address: Expr
    bytes: int
    updated: tuple[Expr, ...]
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Order(Effect):
    """It only orders or awaits accesses. The operation's kind says which."""


@dataclass(frozen=True, eq=False)
class Ballot(Effect):
    """It gives the mask of the lanes that run it and for which the condition holds."""

    condition: Expr


@dataclass(frozen=True, eq=False)
class Shuffle(Effect):
    """It gives another lane's value."""

    value: Expr
    lane: Expr


@dataclass(frozen=True, eq=False)
class Match(Effect):
    """It gives the mask of the lanes that run it and have the same words."""

    words: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Reduce(Effect):
    """It gives the values of the lanes that run it, combined as unsigned numbers."""

    value: Expr
    reduction: Reduction


@dataclass(frozen=True, eq=False)
class ReadClock(Effect):
    """It gives two words of a count that only rises."""


@dataclass(frozen=True, eq=False)
class Control(Effect):
    """An effect on where or when threads go on. It comes after the instruction's writes."""


@dataclass(frozen=True, eq=False)
class Jump(Control):
    address: Expr = CodeAddress.TARGET.address
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Exit(Control):
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Trap(Control):
    pass


@dataclass(frozen=True, eq=False)
class Yield(Control):
    """Lanes of the warp that went another way may run now. Otherwise they wait until these do."""

    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Converge(Control):
    """Wait for the lanes in a convergence register, but for those that exit or leave."""

    register: int
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class LeaveConvergence(Control):
    register: int
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class WarpSync(Control):
    """Wait for the lanes of a mask, at whichever such instruction they reach."""

    mask: Expr
    is_exclusive: bool = False  # they then go on without any other lane
    is_collective: bool = False  # and all from one of those instructions
    when: Expr = TRUE


@dataclass(frozen=True, eq=False)
class BlockSync(Control):
    """The warp arrives once all its live threads have, and counts as 32."""

    name: Expr
    threads: Expr  # 0 for all that have not exited
    waits: bool
    vote: Expr = TRUE
    reduction: Reduction | None = None


@dataclass(frozen=True, eq=False)
class ClusterSync(Control):
    waits: bool  # for the phase of its last arrival; otherwise it arrives


class Meaning(NamedTuple):
    """Threads for which the guard holds have the effects in order, and then make the writes.

    A uniform register is one for the whole warp. It takes the value of the first lane that writes.
    """

    guard: Expr
    effects: tuple[Effect, ...]
    writes: dict[int, Expr]  # by register
