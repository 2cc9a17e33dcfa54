"""A generic access that is known to be shared or global.

A pointer loses its address space when it passes through an integer. The access then needs a 64-bit
address, and the hardware must look the space up. A pointer that may be either is not a finding.
The gain is small, so it is only a hint unless such accesses are much of the work.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.pointers import space_of
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.kind_tests import (
    is_strong,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass import kinds
from sassprobe.sass.kinds import (
    Barrier,
    InstructionKind,
    Scope,
    Space,
)

# The cure makes an access only a little cheaper, and a loop works out its addresses beforehand.
_LEAST_SHARE_ONCE, _LEAST_SHARE_IN_A_LOOP = 0.1, 0.3


def _has_fallbacks(kind: InstructionKind) -> bool:
    """Whether it brings generic accesses for the other spaces, as CUDA's atomics on halves do."""
    if isinstance(kind, kinds.Access):
        return kind.space is Space.GENERIC and bool(kind.atomic)
    return isinstance(kind, kinds.SpaceTest)


def _is_cluster_barrier(kind: InstructionKind) -> bool:
    return isinstance(kind, Barrier) and kind.scope is Scope.CLUSTER


def find(code: Inspection) -> Iterator[Finding]:
    if not code.function.is_kernel or code.contains(_has_fallbacks):
        return
    for access in code.accesses(Space.GENERIC):
        operation, space = code[access.site], space_of(code.pointers.roots(access))
        # Another block's shared memory is always reached by a generic access.
        is_remote = space is Space.SHARED and code.contains(_is_cluster_barrier)
        if space and not is_remote and not is_strong(operation.kind):
            name = operation.mnemonic
            summary = f"{name} is generic, though its address is always {space.value}."
            # A global access needs the 64-bit address too, so it gains only the look-up.
            measure = code.workload.cycles if space is Space.SHARED else code.workload.runs
            finding = code.finding([access.site], summary, "keep_address_space")
            least_share = _LEAST_SHARE_IN_A_LOOP if finding.heat else _LEAST_SHARE_ONCE
            yield finding.wasting(measure([access.site]), least_share)


CHECK = Check("generic-access", Severity.SLOW, __doc__, find, is_cheap_once=True)
