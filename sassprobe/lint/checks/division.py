"""A 64-bit division subroutine, or an integer division by a run-time value in a loop.

There is no integer divider. A 32-bit quotient takes about twenty instructions, half of which stay
in a loop even if the divisor never changes, and a 64-bit one is a call of about eighty. Small
operands skip that call. So outside loops it is only a hint, unless a small kernel divides a 64-bit
product. In a loop it is a hint if the loop has inner loops, waits for memory on each trip, or can
branch around it. So is a division by a value from memory or by each of a tensor's sizes, and that
of a 64-bit hash or a 64-bit number from memory. The compiler itself divides to unroll a loop whose
step is a run-time value, and the finding says so.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from sassprobe.analysis.loops import Loop
from sassprobe.analysis.ssa import Site
from sassprobe.errors import InputError
from sassprobe.lint.division_forms import (
    constant_behind,
    counts_trips,
    follows_a_hash,
    high_products,
    high_words,
    is_doubled_or_halved,
    is_wide_product,
    reciprocal_of,
    small_quotient,
)
from sassprobe.lint.findings import LEAST_SHARE, Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    loads,
    starts_reciprocal,
)
from sassprobe.lint.loop_exits import is_a_search
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Access,
    Branch,
    Conversion,
    InstructionKind,
    Space,
)
from sassprobe.sass.operands import Operand

_SUBROUTINE = re.compile(r"__cuda_sm\d+_(div|rem)_([su])(16|64)")
_SMALL_KERNEL = 400  # instructions
# The cycles for which each part holds a scheduler.
_QUOTIENT, _RECIPROCAL, _CALL, _BYPASS = 10, 30, 100, 6
_LEAST_SHARE_ASIDE = 0.1  # in any loop but the main pass, since that loop may make few trips
_LOADED = "the divisor is loaded from memory, so the host may be unable to prepare it"
_DIMENSIONS = "its loop takes a tensor's sizes in turn, and most tensors need few trips"
_WIDE = "The cure is for operands that are not negative and fit in 32 bits. Check that on the host."
_SIGNED_CALL = "This one is signed: cast to int, not unsigned, if an operand can be negative."
_SIGNED = (
    "This division is signed. Cast to unsigned if no operand can be negative, since the cure is "
    "wrong for a negative operand."
)
_CHANGING = (
    "Its reciprocal is worked out on every trip too. The cure removes that as well, unless the "
    "divisor itself changes."
)


def find(code: Inspection) -> Iterator[Finding]:
    with_calls = set()
    for site, name in code.calls:
        match = _SUBROUTINE.search(name)
        if match and (match[3] == "64" or code.loop_of(site)):
            with_calls.add(code.loop_of(site))
            yield _of_call(code, site, *match.groups())

    if not code.contains(starts_reciprocal):
        return
    for site in (
        site for number in high_products(code) for site in code.body.ssa.sites(number)[:1]
    ):
        # A 64-bit division has a 32-bit one beside its call, for small operands.
        loop = code.loop_of(site)
        if loop and loop not in with_calls and not code.is_library(site.node):
            reciprocal = reciprocal_of(code, site)
            if reciprocal and counts_trips(code, site):
                yield _by_the_compiler(code, site)
            elif reciprocal and (divisor := constant_behind(code, reciprocal)):
                summary = (
                    f"An integer is divided by {divisor} the slow way on every trip, since the "
                    "compiler learns that number too late, as it does with warpSize."
                )
                finding = code.finding([site], summary, "divide_by_literal")
                yield _in_loop(code, site, finding, _cost(reciprocal, loop))
            elif reciprocal:
                yield _by_a_run_time_value(code, site, reciprocal, loop)


def _by_a_run_time_value(code: Inspection, site: Site, reciprocal: Site, loop: Loop) -> Finding:
    summary = "An integer is divided by a run-time value on every trip."
    advice = _advice(code, reciprocal, loop)
    finding = code.finding([site], summary, "divide_by_multiplying", advice=advice)
    if excuse := _excuse_of_divisor(code, reciprocal):
        return finding.as_hint(excuse)
    if reciprocal.node in loop.nodes and is_doubled_or_halved(code, reciprocal, loop):
        summary = "An integer is divided by a value that doubles or halves on every trip."
        finding = code.finding([site], summary, "power_of_two")
    return _in_loop(code, site, finding, _cost(reciprocal, loop))


def _excuse_of_divisor(code: Inspection, reciprocal: Site) -> str:
    """The cure prepares a divisor on the host, which may not know what the GPU's memory holds."""
    with suppress(InputError):  # the finding stands without its divisor
        for _, producer in code.slice(reciprocal, code.numbers_read):
            if _reads_memory(code[producer].kind):
                return _LOADED
            if code.loop_of(producer) and any(map(_is_indexed_parameter, code[producer].sources)):
                return _DIMENSIONS
    return ""


def _is_indexed_parameter(operand: Operand) -> bool:
    return operand.bank == 0 and any(term.register is not None for term in operand.terms)


def _reads_memory(kind: InstructionKind) -> bool:
    return loads(kind, Space.GLOBAL, Space.GENERIC, Space.SHARED)


def _cost(reciprocal: Site, loop: Loop) -> int:
    return _QUOTIENT + (_RECIPROCAL if reciprocal.node in loop.nodes else 0)


def _of_call(code: Inspection, call: Site, operation: str, sign: str, bits: str) -> Finding:
    bypass = small_quotient(code, call)
    if bypass and code.body.loops.innermost and counts_trips(code, bypass):
        return _by_the_compiler(code, call)
    what = f"A {bits}-bit {'division' if operation == 'div' else 'remainder'}"
    if bypass and code.loop_of(call):
        summary = f"{what} runs on every trip, and calls a subroutine if an operand is large."
        finding = code.finding([call], summary, "divide_by_multiplying", 4, _WIDE)
        reciprocal = reciprocal_of(code, bypass)
        if reciprocal and (excuse := _excuse_of_divisor(code, reciprocal)):
            return finding.as_hint(excuse)
        if any(_reads_memory(step.kind) for step in high_words(code, call)):
            return finding.as_hint("its operand comes from memory, and may not fit in 32 bits")
        return _in_loop(code, call, finding, _QUOTIENT + _RECIPROCAL)
    summary = f"{what} calls a subroutine{' if an operand is large' if bypass else ''}."
    advice = _SIGNED_CALL if sign == "s" and not code.is_triton else ""
    fitting = {"unsigned": "int", "size_t": "long long"} if sign == "s" else {}
    fitting |= {"/": "%", "//": "%"} if operation == "rem" else {}
    finding = code.finding([call], summary, "divide_32", 4, advice, fitting)
    cycles = _BYPASS if bypass else _CALL if bits == "64" else _RECIPROCAL
    finding = finding.wasting(cycles * code.workload.runs([call]))
    if not bypass and follows_a_hash(code, call):
        return finding.as_hint("its operand looks like a hash, which does not fit in 32 bits")
    if not bypass:
        return finding
    # Operands that the cure suits skip the call already. It then saves a few instructions once.
    has_other_work = code.body.loops.main or len(code.body.operations) > _SMALL_KERNEL
    splits_an_index = sum(bool(_SUBROUTINE.search(name)) for _, name in code.calls) > 1
    is_product = not splits_an_index and any(map(is_wide_product, high_words(code, call)))
    is_slight = has_other_work or not is_product
    return finding.as_hint("small operands skip the call" if is_slight else "")


def _in_loop(code: Inspection, site: Site, finding: Finding, cycles: int) -> Finding:
    """It is a hint in an outer loop, such as a GEMM's over its tiles: inner ones do the work."""
    loop, workload = code.loop_of(site), code.workload
    least_share = LEAST_SHARE if loop and workload.is_the_main_pass(loop) else _LEAST_SHARE_ASIDE
    finding = finding.wasting(cycles * workload.runs([site]), least_share)
    if loop is None or loop not in code.body.loops.innermost:
        return finding.as_hint("its loop's work is in inner loops")
    if _is_optional(code, site, loop):
        return finding.as_hint("a branch leaves it out of some trips, or of all")
    waits = is_a_search(code, loop) or _waits_for_an_atomic(code, loop)
    return finding.as_hint("each trip waits far longer for memory" if waits else "")


def _is_optional(code: Inspection, site: Site, loop: Loop) -> bool:
    """Whether trips can go round it and still do the loop's accesses."""
    dominators = code.body.dominators
    is_call = isinstance(code[site].kind, Branch) and small_quotient(code, site)
    node = dominators.parent[site.node] if is_call else site.node
    accesses = (access.node for access in code.sites_of_kind(Access) if access.node in loop.nodes)
    return not any(dominators.dominates(node, later) for later in (*loop.latches, *accesses))


def _waits_for_an_atomic(code: Inspection, loop: Loop) -> bool:
    atomics = (site for site in code.select(_is_global_atomic) if site.node in loop.nodes)
    return any(code[site].writes for site in atomics)


def _is_global_atomic(kind: InstructionKind) -> bool:
    return isinstance(kind, Access) and bool(kind.atomic) and kind.space is not Space.SHARED


def _by_the_compiler(code: Inspection, site: Site) -> Finding:
    summary = (
        "The compiler made this division, not the source: it counts a loop's trips, in order to "
        "unroll it, and the loop's step is a run-time value."
    )
    finding = code.finding([site], summary, "keep_rolled")
    if code.loop_of(site) is None:
        return finding.as_hint("it runs once")
    return _in_loop(code, site, finding, _QUOTIENT)


def _advice(code: Inspection, reciprocal: Site, loop: Loop) -> str:
    behind = (code[site].kind for site in code.producers(reciprocal))
    is_signed = any(isinstance(kind, Conversion) and kind.source.is_signed for kind in behind)
    advice = [_SIGNED] if is_signed and not code.is_triton else []
    return " ".join([*advice, _CHANGING] if reciprocal.node in loop.nodes else advice)


CHECK = Check("division", Severity.SLOW, __doc__, find)
