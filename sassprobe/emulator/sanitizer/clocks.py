"""Vector clocks: dense over a cluster's threads, with a snapshot for each other cluster."""

from __future__ import annotations

from sassprobe.emulator.native.language import (
    Pointer,
    Vector,
    lane_numbers,
    lanes_of,
    outlined,
    size_of,
    store_lanes,
    u32,
    vector,
)
from sassprobe.emulator.sanitizer.arena import allocate, follow, link_to
from sassprobe.emulator.sanitizer.state import Clock, Sanitizer
from sassprobe.emulator.state import ALL_LANES, LANES, ROW_BYTES

_CLOCK_BYTES = size_of(Clock)


@outlined
def new_clock(sanitizer: Sanitizer) -> Clock:
    clock, size = Clock(allocate(sanitizer, _CLOCK_BYTES)), sanitizer.clock_rows * ROW_BYTES
    clock.known = Pointer[u32](allocate(sanitizer, size))
    clock.fenced, clock.released = clock.known, clock.known
    if sanitizer.has_proxy:
        clock.fenced = Pointer[u32](allocate(sanitizer, size))
    if sanitizer.has_clusters:
        clock.released = Pointer[u32](allocate(sanitizer, size))
    return clock


def clear(clock: Clock) -> None:
    clock.rows, clock.tickets = 0, 0


def lift_to(row: Pointer[u32], times: Vector, lanes: int) -> None:
    store_lanes(row, times, lanes & (times > vector(row)))


def everywhere(time: int) -> Vector:
    return (lane_numbers() & 0) + time


def extend(clock: Clock, rows: int) -> None:
    for row in range(clock.rows, rows):
        store_lanes(clock.known + LANES * row, 0, ALL_LANES)
        store_lanes(clock.fenced + LANES * row, 0, ALL_LANES)
        store_lanes(clock.released + LANES * row, 0, ALL_LANES)
    clock.rows = max(clock.rows, rows)


def learn(clock: Clock, row: int, times: Vector, lanes: int) -> None:
    extend(clock, row + 1)
    lift_to(clock.known + LANES * row, times, lanes)


def lanes_after(times: Pointer[u32], rows: int, row: int, time: int) -> int:
    """The lanes of a row whose accesses at this time are known."""
    return int(vector(times + LANES * row) > time) if row < rows else 0


def lift_rows(to: Pointer[u32], source: Pointer[u32], rows: int) -> None:
    for row in range(rows):
        lift_to(to + LANES * row, vector(source + LANES * row), ALL_LANES)


@outlined
def join_local(to: Clock, source: Clock) -> None:
    extend(to, source.rows)
    lift_rows(to.known, source.known, source.rows)
    if to.fenced.address != to.known.address:
        lift_rows(to.fenced, source.fenced, source.rows)
    if to.released.address != to.known.address:
        lift_rows(to.released, source.released, source.rows)


def join(sanitizer: Sanitizer, to: Clock, source: Clock) -> None:
    join_local(to, source)
    if source.tickets:
        join_remote(sanitizer, to, source.observed, source.acquired, source.tickets)


def _extend_remote(sanitizer: Sanitizer, clock: Clock, tickets: int) -> None:
    if not clock.observed:
        clock.observed = Pointer[u32](allocate(sanitizer, 4 * sanitizer.clock_tickets))
        clock.acquired = Pointer[u32](allocate(sanitizer, 4 * sanitizer.clock_tickets))
    for first in range(clock.tickets, tickets, LANES):
        store_lanes(clock.observed + first, 0, ALL_LANES)
        store_lanes(clock.acquired + first, 0, ALL_LANES)
    clock.tickets = max(clock.tickets, tickets + LANES - 1 & -LANES)


@outlined
def join_remote(
    sanitizer: Sanitizer, to: Clock, observed: Pointer[u32], acquired: Pointer[u32], tickets: int
) -> None:
    """`acquired` may be null."""
    _extend_remote(sanitizer, to, tickets)
    _join_links(sanitizer, to.observed, observed, tickets)
    if acquired:
        _join_links(sanitizer, to.acquired, acquired, tickets)


def _join_links(sanitizer: Sanitizer, to: Pointer[u32], source: Pointer[u32], tickets: int) -> None:
    for first in range(0, tickets, LANES):
        links = vector(source + first)
        for entry in lanes_of((links != 0) & (links != vector(to + first))):
            to[first + entry] = _joined(sanitizer, to[first + entry], source[first + entry])


def add_snapshot(sanitizer: Sanitizer, clock: Clock, ticket: int, link: int) -> None:
    _extend_remote(sanitizer, clock, ticket + 1)
    clock.observed[ticket] = _joined(sanitizer, clock.observed[ticket], link)
    clock.acquired[ticket] = _joined(sanitizer, clock.acquired[ticket], link)


@outlined
def snapshot_of(sanitizer: Sanitizer, clock: Clock) -> int:
    """The link to a copy of what it knows of its own cluster. A snapshot never changes."""
    copy = Clock(allocate(sanitizer, _CLOCK_BYTES))
    copy.known = Pointer[u32](allocate(sanitizer, clock.rows * ROW_BYTES))
    copy.fenced, copy.released = copy.known, copy.known
    join_local(copy, clock)
    return link_to(sanitizer, copy.address)


def _includes(clock: Clock, other: Clock) -> bool:
    for row in range(other.rows):
        times = vector(other.known + LANES * row)
        known = vector(clock.known + LANES * row) if row < clock.rows else everywhere(0)
        if times > known:
            return False
    return True


@outlined
def _joined(sanitizer: Sanitizer, first: int, second: int) -> int:
    """Of two snapshots of one cluster. Usually one of them has all of the other."""
    a, b = Clock(follow(sanitizer, first)), Clock(follow(sanitizer, second))
    if not first or _includes(b, a):
        return second
    if _includes(a, b):
        return first
    link = snapshot_of(sanitizer, a if a.rows > b.rows else b)
    join_local(Clock(follow(sanitizer, link)), b if a.rows > b.rows else a)
    return link
