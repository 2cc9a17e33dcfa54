"""What each effect gives for terms. The prover says that it cannot follow any other."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from sassprobe.errors import Unfinished
from sassprobe.ir.expr import Expr, applied, const, joined, select
from sassprobe.prover.code import Row
from sassprobe.prover.conditions import ALWAYS, NEVER
from sassprobe.prover.executor import Lanes, Performer, Turn
from sassprobe.prover.memory import Request
from sassprobe.prover.smt import chosen
from sassprobe.prover.work import TERM
from sassprobe.sass.kinds import (
    GROUP_SCOREBOARD,
    Access,
    Commit,
    Completion,
    Fence,
    Reduction,
    Space,
    Wait,
)
from sassprobe.semantics.copies import ThreadCopy
from sassprobe.semantics.meaning import (
    Atomic,
    Ballot,
    Effect,
    Load,
    Match,
    Order,
    Reduce,
    Result,
    Shuffle,
    Store,
)
from sassprobe.semantics.tensor import LoadMatrices, Matrix, Multiply, Product, StoreMatrices
from sassprobe.semantics.tensor_layouts import CHUNK_BYTES, GROUP_LINES, Fragment
from sassprobe.semantics.tensor_numbers import IntegerSum

_ZERO = const(0)
_MATRIX = Fragment(GROUP_LINES, GROUP_LINES, bits=16, run=2)
_REDUCTIONS: dict[Reduction, tuple[Callable[[Expr, Expr], Expr], int]] = {  # with the identity
    Reduction.ADD: (Expr.__add__, 0),
    Reduction.MIN: (Expr.min, -1),
    Reduction.MAX: (Expr.max, 0),
    Reduction.AND: (Expr.__and__, -1),
    Reduction.OR: (Expr.__or__, 0),
    Reduction.XOR: (Expr.__xor__, 0),
}


def _transposed(rows: Sequence[Row]) -> list[Row]:
    return list(zip(*rows, strict=True))


# Memory


def _requests(
    turn: Turn, lanes: Lanes, space: Space, address: Expr, size: int, bank: int = 0
) -> Iterator[Request]:
    kind, (addresses,) = turn.step.operation.kind, turn.rows(address)
    access = kind if isinstance(kind, Access) else None
    if access and access.atomic and not turn.step.operation.writes:
        access = replace(access, returns=False)  # those of shared memory write RZ instead
    turn.run.work.spend(2 * TERM * len(lanes))
    for lane, (condition, place) in enumerate(zip(lanes, addresses, strict=True)):
        if condition != NEVER:
            yield Request(space, place, size, lane, condition, access, bank, turn.apart(lane))


def _load(turn: Turn, effect: Load) -> list[Row]:
    lanes, memory = turn.where(effect.when), turn.warp.memory
    loaded: list[Row] = [[_ZERO] * -(-effect.bytes // 4)] * len(lanes)
    for request in _requests(turn, lanes, effect.space, effect.address, effect.bytes, effect.bank):
        loaded[request.lane] = memory.load(request)
    return _transposed(loaded)


def _store(turn: Turn, effect: Store) -> list[Row]:
    words = _transposed(turn.rows(*effect.words))
    requests = _requests(turn, turn.lanes, effect.space, effect.address, effect.bytes)
    turn.warp.memory.store_together([(request, words[request.lane]) for request in requests])
    return []


def _atomic(turn: Turn, effect: Atomic) -> list[Row]:
    """Lane after lane, since they may have one address."""
    lanes, memory = turn.where(effect.when), turn.warp.memory
    old = [[_ZERO] * len(lanes) for _ in effect.updated]
    turn.results.update({Result(turn.effect, word): row for word, row in enumerate(old)})
    for request in _requests(turn, lanes, effect.space, effect.address, effect.bytes):
        for row, word in zip(old, memory.load(request), strict=True):
            row[request.lane] = word
        memory.store(request, [row[request.lane] for row in turn.rows(*effect.updated)])
    return list(old)


def _thread_copy(turn: Turn, effect: ThreadCopy) -> list[Row]:
    run, memory = turn.run, turn.warp.memory
    sources, sizes = turn.rows(effect.source, effect.source_bytes)
    for request in _requests(turn, turn.lanes, Space.SHARED, effect.destination, effect.bytes):
        address, size = sources[request.lane], sizes[request.lane]
        is_whole = run.conditions.of(size.eq(effect.bytes))
        if run.is_possible(request.condition, size.ne(0) & size.ne(effect.bytes)):
            raise Unfinished(f"the prover cannot follow a partial `{turn.step.operation}`")
        words: Row = [_ZERO] * (effect.bytes // 4)
        source = None
        if reads := run.conditions.both(request.condition, is_whole):
            source = request._replace(space=Space.GLOBAL, address=address, condition=reads)
            words = memory.load(source)
        memory.store(request, [select(run.conditions.truth(is_whole), word, 0) for word in words])
        memory.note_copy(request, source)
    return []


def _order(turn: Turn, _effect: Order) -> list[Row]:
    """Fences change no value. They are counted, as the groups of cp.async are."""
    operation, memory = turn.step.operation, turn.warp.memory
    is_commit = operation.kind == Commit(Completion.COPY_GROUP)
    is_wait = isinstance(operation.kind, Wait) and operation.scoreboard == GROUP_SCOREBOARD
    for lane, condition in enumerate(turn.lanes):
        if is_commit:
            memory.commit_copies(lane, condition)
        elif isinstance(operation.kind, Fence) and operation.kind.scope:
            memory.fence(operation.kind.scope, lane, condition)
        elif is_wait:
            wait = Request(Space.SHARED, _ZERO, 0, lane, condition, apart=turn.apart(lane))
            memory.await_copies(wait, operation.groups_left)
    return []


# Exchanges


def _ballot(turn: Turn, effect: Ballot) -> list[Row]:
    turn.require_warp()
    votes = map(Expr.__and__, turn.truths(turn.lanes), *turn.rows(effect.condition))
    return [[joined(list(votes))] * len(turn.lanes)]


def _shuffle(turn: Turn, effect: Shuffle) -> list[Row]:
    """A lane that does not take part gives nothing that can be relied on."""
    turn.require_warp()
    run, (values, sources) = turn.run, turn.rows(effect.value, effect.lane)

    sources = list(map(run.decider.plainest, sources))

    def offered(source: int, reader: int) -> Expr:
        takes_part = run.conditions.restricted(turn.lanes[source], turn.lanes[reader])
        if takes_part == ALWAYS:
            return values[source]
        return select(run.conditions.truth(takes_part), values[source], run.undefined())

    lanes = range(len(values))
    return [
        [
            offered(source.value % len(lanes), reader)
            if source.value is not None
            else chosen(source, [offered(lane, reader) for lane in lanes])
            for reader, source in enumerate(sources)
        ]
    ]


def _match(turn: Turn, effect: Match) -> list[Row]:
    turn.require_warp()
    (values,), present = turn.rows(joined(effect.words)), turn.truths(turn.lanes)
    pairs = list(zip(present, values, strict=True))
    return [[joined([there & other.eq(value) for there, other in pairs]) for value in values]]


def _reduce(turn: Turn, effect: Reduce) -> list[Row]:
    turn.require_warp()
    (values,), (combine, identity) = turn.rows(effect.value), _REDUCTIONS[effect.reduction]
    pairs = zip(turn.truths(turn.lanes), values, strict=True)
    return [[reduce(combine, (select(there, v, identity) for there, v in pairs))] * len(values)]


# Tensor cores


def _require_whole_warp(turn: Turn) -> None:
    turn.require_warp()
    if len(set(turn.lanes)) > 1:
        raise Unfinished(f"only a part of the warp may run `{turn.step.operation}`")


def _lines(layout: Fragment, words: Sequence[Row]) -> list[Row]:
    """The elements of a matrix that lies in these registers."""

    def element(line: int, position: int) -> Expr:
        lane, bit = layout.place(line, position)
        return words[bit // 32][lane].bits(bit % 32, layout.bits)

    return [[element(line, at) for at in range(layout.length)] for line in range(layout.lines)]


def _registers(layout: Fragment, lines: Sequence[Row]) -> list[Row]:
    """The inverse of `_lines`."""
    held: dict[int, dict[int, Expr]] = {}
    for line, elements in enumerate(lines):
        for position, element in enumerate(elements):
            lane, bit = layout.place(line, position)
            held.setdefault(lane, {})[bit] = element
    in_order = ([held[lane][bit] for bit in sorted(held[lane])] for lane in sorted(held))
    return _transposed([joined(elements).split(32) for elements in in_order])


def _matrix_rows(turn: Turn, address: Expr, count: int) -> list[list[Request]]:
    _require_whole_warp(turn)
    requests = list(_requests(turn, turn.lanes, Space.SHARED, address, CHUNK_BYTES))
    return [requests[GROUP_LINES * number :][:GROUP_LINES] for number in range(count)]


def _load_matrices(turn: Turn, effect: LoadMatrices) -> list[Row]:
    results = []
    for requests in _matrix_rows(turn, effect.address, effect.count):
        loaded = map(turn.warp.memory.load, requests)
        lines: list[Row] = [[half for word in words for half in word.split(16)] for words in loaded]
        results += _registers(_MATRIX, _transposed(lines) if effect.is_transposed else lines)
    return results


def _store_matrices(turn: Turn, effect: StoreMatrices) -> list[Row]:
    stores: list[tuple[Request, Row]] = []
    matrices = _matrix_rows(turn, effect.address, len(effect.words))
    for requests, words in zip(matrices, turn.rows(*effect.words), strict=True):
        lines = _lines(_MATRIX, [words])
        lines = _transposed(lines) if effect.is_transposed else lines
        stores += zip(requests, (joined(line).split(32) for line in lines), strict=True)
    turn.warp.memory.store_together(stores)
    return []


def _multiply(turn: Turn, effect: Multiply) -> list[Row]:
    _require_whole_warp(turn)
    product = effect.product

    def layout_of(matrix: Matrix) -> Fragment:
        if not isinstance(matrix.layout, Fragment) or product.sparsity:
            raise Unfinished(f"the prover cannot follow `{turn.step.operation}`")
        return matrix.layout

    rows = _lines(layout_of(product.left), turn.rows(*effect.left))
    columns = _lines(layout_of(product.right), turn.rows(*effect.right))
    sums = layout_of(product.addend)
    addend = [select(effect.adds, word, 0) for word in effect.addend] or [_ZERO] * sums.words
    turn.run.work.spend(TERM * sums.lines * sums.length)
    return _registers(sums, _sums(product, rows, columns, _lines(sums, turn.rows(*addend))))


def _sums(product: Product, rows: list[Row], columns: list[Row], addends: list[Row]) -> list[Row]:
    """But for a sum of integers that wraps, each is an unknown function of what goes into it."""
    how, matrices = product.sum, (product.left, product.right, product.addend)
    function = how, *((matrix.type, matrix.is_negated) for matrix in matrices)
    is_plain = isinstance(how, IntegerSum) and not how.saturates
    is_of_bits = is_plain and rows[0][0].width == 1

    def combine(a: Expr, b: Expr) -> Expr:
        if how == IntegerSum(False, counts_differences=True):
            return (a ^ b).popcount()
        return (a & b).popcount() if is_of_bits else a * b

    def prepared(line: Row, matrix: Matrix) -> Row:
        if is_of_bits:
            return joined(line).split(32)
        return [x.extend(32, matrix.type.is_signed) for x in line] if is_plain else [joined(line)]

    def element(row: Row, column: Row, addend: Expr) -> Expr:
        if is_plain:
            return sum(map(combine, row, column), addend)
        return applied(function, addend.width, *row, *column, addend)

    rows = [prepared(row, product.left) for row in rows]
    columns = [prepared(column, product.right) for column in columns]
    return [
        [element(row, *pair) for pair in zip(columns, line, strict=True)]
        for row, line in zip(rows, addends, strict=True)
    ]


PERFORMERS: dict[type[Effect], Performer] = {
    Load: _load,
    Store: _store,
    Atomic: _atomic,
    ThreadCopy: _thread_copy,
    Order: _order,
    Ballot: _ballot,
    Shuffle: _shuffle,
    Match: _match,
    Reduce: _reduce,
    LoadMatrices: _load_matrices,
    StoreMatrices: _store_matrices,
    Multiply: _multiply,
}
