"""Lanes of a warp that index constant memory differently.

The constant cache serves one address at a time, so the load is repeated for each one. A kernel's
parameters are in constant memory too. A kernel that only copies one to global memory is a hint,
and so is a single copy of one to shared memory.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassprobe.analysis.lanes.domain import Unknown
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.lanes.values import Value, variation
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.kind_tests import (
    is_global_load,
    is_global_store,
    loads,
    stores,
)
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.kinds import (
    Space,
)
from sassprobe.sass.operands import Kind, is_uniform

_PARAMETERS, _CONSTANTS = 0, 3  # banks; the others hold the compiler's own tables
_FEWEST_ADDRESSES = 4
_TURN = 4  # cycles of a scheduler
_UPLOAD = "the kernel only copies its parameter to global memory, which is the cure"
_STAGED = "the parameter is only copied to shared memory, once"


def find(code: Inspection) -> Iterator[Finding | Skip]:
    operations = code.body.operations
    for number in code.numbers_of(lambda kind: loads(kind, Space.CONSTANT)):
        operand = next((o for o in operations[number].operands if o.kind is Kind.CONSTANT), None)
        if operand is None or operand.bank not in (_PARAMETERS, _CONSTANTS):
            continue
        if all(term.register is None or is_uniform(term.register) for term in operand.terms):
            continue
        for site in code.body.ssa.sites(number)[:1]:
            lanes = code.body.lanes
            address = lanes.address(site, operand)
            if isinstance(address, Unknown) and not (address.is_data and address.differs):
                yield Skip(f"the index of {at(site)} {address}")
                continue
            if isinstance(address, Value) and variation(address.cases) is not Uniformity.LANE:
                continue
            may, _, quota, _ = code.running(site)
            if quota.most < _FEWEST_ADDRESSES:
                continue
            if not quota.admits_all:
                yield Skip(f"the turns of {at(site)} depend on which lanes run it together")
                continue
            running = np.flatnonzero(lanes.threads.flags(may)[:WARP])
            if isinstance(address, Unknown):
                turns, how = len(running), "by each lane's own data, which takes up to"
            else:
                cases = np.broadcast_to(address.cases, (len(address.cases), lanes.threads.count))
                turns = min(len(set(case[running].tolist())) for case in cases)
                how = "by the lane, which takes"
            if turns >= _FEWEST_ADDRESSES:
                what = "A parameter" if operand.bank == _PARAMETERS else "Constant memory"
                summary = f"{what} is indexed {how} {turns} turns."
                finding = code.finding([site], summary, "table_in_global", turns)
                finding = finding.wasting(_TURN * (turns - 1) * code.workload.runs([site]))
                is_parameter = operand.bank == _PARAMETERS
                yield finding.as_hint(_excuse_for_a_copy(code, site) if is_parameter else "")


def _excuse_for_a_copy(code: Inspection, load: Site) -> str:
    if _is_only_copied(code, load):
        return _UPLOAD
    is_staged = code.only_users(load, lambda user: stores(code[user].kind, Space.SHARED))
    return _STAGED if is_staged and not code.loop_of(load) else ""


def _is_only_copied(code: Inspection, load: Site) -> bool:
    """Whether the function reads nothing else, and stores this to global memory as it is."""
    is_stored = code.only_users(load, lambda user: is_global_store(code[user].kind))
    return bool(is_stored) and not code.contains(is_global_load)


CHECK = Check("constant-divergent", Severity.SLOW, __doc__, find, is_cheap_once=True)
