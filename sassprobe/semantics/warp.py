"""Special registers, and what the lanes of a warp exchange."""

from __future__ import annotations

from sassprobe.ir.expr import TRUE, Expr, const, joined, select
from sassprobe.ir.floats import SINGLE
from sassprobe.sass.kinds import Collective, Reduction
from sassprobe.semantics import reals
from sassprobe.semantics.lifting import Lifting, defines
from sassprobe.semantics.meaning import Ballot, Match, ReadClock, Reduce, Shuffle, Special

_LANE = Special.LANE.word
_OWN_BIT = const(1) << _LANE
_BELOW = _OWN_BIT - 1
_SPECIAL_WORDS = {
    **{special.value: special.word for special in Special if special.value.startswith("SR_")},
    "SRZ": const(0),
    "SR_LMEMHIOFF": const(0),  # the lowest address of the stack
    "SR_EQMASK": _OWN_BIT,
    "SR_LTMASK": _BELOW,
    "SR_LEMASK": _BELOW | _OWN_BIT,
    "SR_GTMASK": ~(_BELOW | _OWN_BIT),
    "SR_GEMASK": ~_BELOW,
}
_CLOCK_WORDS = {"SR_CLOCKLO": 0, "SR_CLOCKHI": 1, "SR_GLOBALTIMERLO": 0, "SR_GLOBALTIMERHI": 1}
_SIGN = 1 << 31


@defines("S2R S2UR CS2R CS2UR")
def _special(at: Lifting) -> None:
    name = at.sources[0].text
    is_pair = at.operation.opcode.startswith("C") and not at.has("32")
    if name in _CLOCK_WORDS:
        words = at.effect(ReadClock(), 2)[_CLOCK_WORDS[name] :]
        at.result(joined(words).zext(64) if is_pair else words[0])
    elif name in _SPECIAL_WORDS and (name == "SRZ" or not is_pair):
        at.result(_SPECIAL_WORDS[name].zext(64 if is_pair else 32))
    else:
        at.refuse(name)


def ballot(at: Lifting, condition: Expr = TRUE) -> Expr:
    return at.effect(Ballot(condition), 1)[0]


def shuffled(at: Lifting, value: Expr, lane: Expr) -> Expr:
    return at.effect(Shuffle(value, lane), 1)[0]


@defines("SHFL")
def _shuffle(at: Lifting) -> None:
    value, index, bounds = map(at.value, at.sources)
    index &= 31
    segment = bounds >> 8 & 31
    first = _LANE & segment
    last = first | (bounds & 31 & ~segment)
    mode = at.which("IDX UP DOWN BFLY")
    if mode == "UP":
        lane = _LANE - index
        is_within = lane.ge(last, signed=True)
    else:
        lanes = {"IDX": first | (index & ~segment), "DOWN": _LANE + index}
        lane = lanes.get(mode or "", _LANE ^ index)
        is_within = lane.le(last)
    at.result(shuffled(at, value, select(is_within, lane, _LANE)))
    at.write_predicates(is_within)


@defines("VOTE VOTEU")
def _vote(at: Lifting) -> None:
    *registers, verdict, condition = at.operation.operands
    ayes, mode = ballot(at, at.predicate(condition)), at.which("ALL ANY EQ")
    for operand in registers:
        at.write(operand, ayes)
    if verdict.register is None:
        return
    if mode == "ANY":
        at.write(verdict, ayes.ne(0))
    else:
        is_unanimous = ayes.eq(ballot(at))
        at.write(verdict, is_unanimous if mode == "ALL" else is_unanimous | ayes.eq(0))


@defines("MATCH")
def _match(at: Lifting) -> None:
    (alike,) = at.effect(Match(at.words(at.sources[0], 2 if at.has("U64") else 1)), 1)
    if at.which("ANY ALL") == "ANY":
        at.result(alike)
        at.write_predicates()
    else:
        are_all_alike = alike.eq(ballot(at))
        at.result(select(are_all_alike, alike, 0))
        at.write_predicates(are_all_alike)


def _extreme_of_floats(at: Lifting, reduction: Reduction) -> Expr:
    x = at.value(at.sources[0])
    x = SINGLE.absolute(x) if at.which("MINABS MAXABS") else x
    # Each end of the order is a NaN. It stands at the end that wins with .NAN, and else loses.
    nan_key = -1 if at.has("NAN") == (reduction is Reduction.MAX) else 0
    key = select(SINGLE.is_nan(x), nan_key, reals.in_order(x) ^ _SIGN)
    extreme = reals.in_order(at.effect(Reduce(key, reduction), 1)[0] ^ _SIGN)
    return select(SINGLE.is_nan(extreme), SINGLE.nan, extreme)


@defines("REDUX CREDUX")
def _reduce(at: Lifting) -> None:
    at.accept("SUM MIN MAX OR XOR")
    reduction = at.kind(Collective).reduction or Reduction.AND
    if at.has("F32"):
        at.result(_extreme_of_floats(at, reduction))
        return
    # Flipping the sign puts signed numbers in unsigned order.
    flip = _SIGN if at.has("S32") and reduction in (Reduction.MIN, Reduction.MAX) else 0
    (reduced,) = at.effect(Reduce(at.value(at.sources[0]) ^ flip, reduction), 1)
    at.result(reduced ^ flip)


@defines("ELECT")
def _elect(at: Lifting) -> None:
    at.accept("IGNOREKILL")
    chosen, leader, *candidates = at.operation.operands
    is_candidate = at.predicate(candidates[0]) if candidates else TRUE
    first = ballot(at, is_candidate).trailing_zeros()
    at.write(chosen, _LANE.eq(first))
    at.write(leader, first)


@defines("R2UR")
def _to_uniform(at: Lifting) -> None:
    """Its predicate tells the lanes whose value differs from the one that was taken."""
    at.accept("BROADCAST FILL")
    value, accumulates = at.value(at.sources[0]), at.has("OR")
    at.result(value)
    for operand in at.predicate_results:
        differs = value.ne(shuffled(at, value, ballot(at).trailing_zeros()))
        at.write(operand, differs | at.predicate(operand) if accumulates else differs)
