"""What the sanitizer keeps while a launch runs."""

from __future__ import annotations

from enum import IntEnum

from sassprobe.emulator.native.language import Pointer, Struct, array, i8, size_of, u8, u16, u32
from sassprobe.emulator.state import BARRIERS, LANES, ROW_BYTES, SCALARS, Warp

# After a warp come a copy with its unwritten bits set, and one with the pc at which each was read.
SHADOW = -(-size_of(Warp) // ROW_BYTES) * ROW_BYTES
ORIGINS = 2 * SHADOW
SCALAR_ORIGINS = 3 * SHADOW  # a row for each scalar
WARP_BYTES = SCALAR_ORIGINS + SCALARS * ROW_BYTES

SECTOR_BYTES = 32
LINK_BYTES = 32  # a link is an offset in the arena, in these units
GROUPS_KEPT = 64  # a wait leaves at most 63 pending
MBARRIER_ROWS = 32
REGISTERS = 256
MOST_FINDINGS = 1 << 12
MOST_OPENERS = 4
NEVER_SET = 1  # the origin of a register's first contents; no code has that pc


class Agent(IntEnum):
    """Who makes an access. Asynchronous work has a clock of its own, which only a wait advances."""

    THREAD = 0
    COPY = 1  # cp.async
    BULK = 2  # a bulk copy to global memory
    WGMMA = 3
    MBARRIER = 4  # a bulk copy to shared memory, whose clock is its mbarrier's phase


AGENTS_OF_A_WARP = Agent.MBARRIER

# The flags of an access. Its agent is in the bits above them.
WRITES, READS, STRONG_IN_BLOCK, STRONG = 1, 2, 4, 8
FROM_L2 = 16  # weak, but no stale line of L1 can answer it: .cg
RETURNS = 32  # strong, and its thread gets the value
RELEASES_ITSELF = 64  # st.async, which its mbarrier shows to the other block with no fence
AGENT_SHIFT = 7


class Treatment(IntEnum):
    ORDINARY = 0
    POLL = 1  # a load in a spin loop; in shared memory, nothing else shows that it is volatile
    MBARRIER = 2
    COMPARE_AND_SWAP = 3
    EXCHANGE = 4


class Layout(IntEnum):
    """Where an access's data is in the warp."""

    NONE = 0
    WORDS = 1  # a row for each word of each lane
    MATRICES = 2
    TRANSPOSED = 3
    SOURCES = 4  # cp.async: rows with the source's address and size


class Kind(IntEnum):
    RACE = 1
    NO_PROXY_FENCE = 2
    UNWRITTEN_STORED = 3
    UNWRITTEN_ADDRESS = 4
    UNWRITTEN_BRANCH = 5
    NOT_IN_MASK = 6
    SKIPPED_BARRIER = 7  # perhaps: the host looks at the code to decide
    BELOW_SHARED = 8  # in the part that the system reserves
    BLOCK_NOT_STARTED = 9
    BLOCK_EXITED = 10
    EXIT_IN_FLIGHT = 11
    EARLY_SUM = 12
    OUTSIDE_ARRAY = 13
    DIVIDED_WARP = 14  # its lanes wait at different barriers
    NO_RELEASE = 15
    UNSET_MBARRIER = 16
    EXIT_BEFORE_DELIVERY = 17
    # A pair of instructions may race at several distances, and the widest decides the cure.
    RACE_IN_WARP = 18
    RACE_OF_CLUSTERS = 19
    ONLY_READ_AWAITED = 20


class Clock(Struct):
    """For each thread, a time before which its accesses happened before. A row has one warp's."""

    rows: int  # the later ones are zero
    known: Pointer[u32]
    fenced: Pointer[u32]  # those that the async proxy has been shown too
    released: Pointer[u32]  # those that a fence has shown to the cluster's other blocks
    tickets: int  # how many of the next two's entries may be set
    # For each other cluster, the link to a snapshot of `known`. A fence acquires those observed.
    observed: Pointer[u32]
    acquired: Pointer[u32]


class Record(Struct):
    """A warp's access to some bytes of one sector."""

    next: u32
    ticket: u32
    time: u32
    pc: u32
    bytes: u32
    lanes: u32
    twins: u32
    order: u32  # among the launch's strong accesses
    row: u16  # of the clocks
    warp: u16  # in its cluster
    flags: u16
    # If `origin` is not EACH_LANE, byte b was accessed by `twins << origin + (b >> shift)` alone.
    origin: i8
    shift: u8
    length: u8  # of the list from here on, or its limit


EACH_LANE = -128


def lanes_at(record: Record, byte: int) -> int:
    if record.origin == EACH_LANE:
        return record.lanes
    return record.twins << record.origin + (byte >> record.shift)


def are_laid_out_alike(first: Record, second: Record) -> bool:
    return (
        first.origin == second.origin
        and first.shift == second.shift
        and first.twins == second.twins
    )


class Sector(Struct):
    writes: u32
    strong_writes: u32
    reads: u32
    variables: u32
    written: u32  # a bit for each byte that has a value
    # Once an unwritten value has been stored here, the pc that read it, and the link to a byte for
    # each byte, with its unwritten bits. A bit field may have a value though its neighbours do not.
    origin: u32
    unwritten_bits: u32
    stamp: u32  # one more than the ticket of the cluster whose shared or local memory this is


class Variable(Struct):
    """A location through which threads synchronise."""

    next: u32
    byte: u32  # in its sector, plus the sector's size for each earlier tile that shares it
    ticket: int  # of the cluster that `released.known` is about
    released: Clock
    opener: int  # one more than the first ticket to release to the GPU here; -1 once another has
    is_mbarrier: int
    completed: Clock  # an mbarrier's, up to its last whole phase
    phase: int
    place: int  # its entry in the clocks, once a bulk copy has named it
    # The last bulk copy that it counts, and the next of its cluster's mbarriers that counts any.
    copier: int  # a Watch
    copied_by: int
    copied_in: int  # a phase
    rank: int
    next_counting: int


class Bounds(Struct):
    """Of the arrays that an instruction is meant for. All is zero if they are not known."""

    memory: int
    start: int
    end: int
    gap_start: int  # of the bytes between two arrays, where those are kept apart
    gap_end: int
    has_run: int
    was_inside: int
    has_straddled: int  # whether an access lay partly inside


class Leak(Struct):
    """Unwritten bits that a store has put into one sector of global memory."""

    origin: int
    pc: int
    memory: int
    start: int
    bits: Pointer[u8] = array(SECTOR_BYTES)


class Party(Struct):
    pc: int
    ticket: int
    warp: int
    lane: int
    flags: int


class Finding(Struct):
    kind: int
    memory: int
    offset: int
    mask: int
    times: int


FINDING_BYTES = size_of(Finding) + 2 * size_of(Party)  # the earlier party follows, then the later


class Sanitizer(Struct):
    arena: int
    used: int
    capacity: int
    leaks: int  # they lie from `capacity` on, which shrinks for each
    free_records: int
    regions: Pointer[int]  # each buffer's sectors, or 0
    clock_rows: int
    clock_tickets: int
    has_proxy: int  # the kernel uses the async proxy
    has_clusters: int  # of more than one block
    has_shared_flags: int  # it may synchronise through plain accesses to shared memory
    shared_floor: int  # the kernel has no business below this address
    tile_barriers: int  # the address of those of cooperative groups, or -1
    strong_accesses: int
    findings: int
    finding_count: int
    bounds: Pointer[Bounds]  # by pc
    seeds_swap: Pointer[u8]  # by pc: a compare-and-swap checks what this load read
    first_storer: Pointer[u32]  # by pc: one more than the first ticket to store to global memory
    openers: Pointer[int] = array(MOST_OPENERS)  # of the first variables that several release to
    opener_count: int
    first_unwritten: Pointer[int]  # by pc: the memory and offset at which it first read no value


class ClusterWatch(Struct):
    sanitizer: Sanitizer
    ticket: int
    rows: int  # of the clocks, that have been given out
    mbarriers: int
    has_released: int  # to other clusters, since it last paused for them
    pauses_left: int
    counting: int  # the first mbarrier that a bulk copy has named, or 0
    mbarrier_rows: Pointer[int] = array(MBARRIER_ROWS)
    shared: Pointer[int] = array(16)  # each block's sectors
    barriers: Pointer[int] = array(16 * 2 * BARRIERS)  # two clocks for each, once it is used
    arriving: Clock  # at the cluster's barrier
    arrived: Clock  # in its phases that are over


class Watch(Struct):
    """A warp's. What it knows of other warps is kept once for all its lanes."""

    cluster: ClusterWatch
    sanitizer: Sanitizer
    warp: Warp
    number: int  # in its cluster
    time: int
    clock: Clock
    rows: Pointer[int] = array(AGENTS_OF_A_WARP)  # 0 until an asynchronous agent is first used
    done: Pointer[u32] = array(AGENTS_OF_A_WARP * LANES)  # what each lane has waited for
    commits: Pointer[u32] = array(AGENTS_OF_A_WARP * LANES)  # each lane has groups of its own
    commit_times: Pointer[u32] = array(AGENTS_OF_A_WARP * GROUPS_KEPT * LANES)
    # The pc and the time of each lane's last bulk copy, and of each register's last wgmma.
    copied_by: Pointer[u32] = array(LANES)
    copied_at: Pointer[u32] = array(LANES)
    summed_by: Pointer[u32] = array(REGISTERS)
    summed_at: Pointer[u32] = array(REGISTERS)
    refreshed: Pointer[u32] = array(LANES)  # what of `done` for bulk stores L1 has been shown
    has_peers: int
    peers: Pointer[u32] = array(LANES * LANES)  # what each lane knows of each other one
    exchanged: Pointer[u32] = array(
        LANES
    )  # a lane's reads before this time fed a shuffle or a vote
    # What its fences have made ready to be released, and the lanes that ran them.
    in_block: Clock
    in_gpu: Clock
    snapshot: int  # of `in_gpu`, once there is one
    fenced_in_block: int
    fenced_in_gpu: int
    tested_masks: Pointer[u32] = array(LANES)  # in a test for divergence, until they are used
    voters: int  # the lanes that last asked which of them are active
    just_fenced: int  # and have not stored to shared memory since
    last_acts: Pointer[u32] = array(LANES)  # the pc of each lane's last store or barrier
    local: int  # its sectors
    visits: int  # a record for each block of its cluster
    # The instruction that it is at.
    pc: int
    flags: int
    size: int
    unused: int  # the bytes of a sector that a wide load discards; of a wgmma, all or none
    treatment: int
    layout: int
    data: Pointer[u32]  # the rows that are stored, or for a copy, those that describe it
    result: Pointer[u32]  # or null
    swap: Pointer[u32]  # of a compare-and-swap, the bits in which its two operands differ
    mbarrier: int  # the address of a bulk copy's
    copying_lane: int  # its bit
    origin: int  # the pc that read an unwritten value which it stores
