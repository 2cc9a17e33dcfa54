"""A function's plain profile. It builds no graph, so that a whole library takes seconds."""

from __future__ import annotations

import re
from functools import cache

from sassprobe.binary.scan import Demand
from sassprobe.binary.shortcuts import backward_branches, distinct_calls, warp_syncs
from sassprobe.compare import pipelining
from sassprobe.compare.counting import TABLES, counted_opcodes, counts_of
from sassprobe.compare.phases import phases_of
from sassprobe.compare.profile import CODE_DIGITS, POINTER, SOME_FUNCTION, Profile
from sassprobe.compare.separations import separations_of
from sassprobe.isa.opcodes import CALLS, NAME_NO_RESULT, OpcodeSet, union
from sassprobe.loading.requests import Loaded
from sassprobe.rules.metrics import moves_stack, resource
from sassprobe.sass.classify import access_bytes
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import UNNAMED
from sassprobe.sass.names import qualified_name

_FRAME_ALIGNMENT = 16
_LOCAL_STORES = OpcodeSet(["STL"])
_SOURCE_IN_SYMBOL = re.compile(r"_[0-9a-f]{8}_\d+_(\w+?)_(?:cu|cpp|cc)_")
_FATBIN = re.compile(r"(?:^|: )fatbin (\d+)$")


@cache
def profile_demand() -> Demand:
    opcodes = union([counted_opcodes(), CALLS, NAME_NO_RESULT, pipelining.OPCODES])
    return Demand(opcodes, spills=True, digests=True)


def home_of(function: Function) -> list[str]:
    """Its archive member or library and its source file; its cubin's names; its fatbin's number."""
    source = _SOURCE_IN_SYMBOL.search(function.symbol)
    fatbin = _FATBIN.search(function.part)
    member = " ".join(filter(None, (_FATBIN.sub("", function.part), source and source[1])))
    return [member, function.unit.names_digest, fatbin[1] if fatbin else ""]


def code_of(function: Function) -> str:
    return function.digest.hex()[:CODE_DIGITS]


def profile_of(loaded: Loaded) -> Profile:
    function, code = loaded.function, loaded.function.code
    tables = _tables(function)
    resources, spills = function.resources, resource(function, "spills")
    loops, synced = backward_branches(code), warp_syncs(code)
    pipeline = pipelining.of(code, loops)
    block = function.launch.block
    return Profile(
        registers=resources.registers,
        stack=resources.stack,
        spills=spills,
        shared=resources.shared,
        threads=block.threads if block else resources.max_threads or 0,
        fp64=sum(tables["fp64"].values()),
        generic=sum(tables["generic"].values()),
        accesses=tables["accesses"],
        tensor=tables["tensor"],
        packed=tables["packed"],
        calls=_callees(function),
        bulk=tables["bulk"],
        ordering=tables["ordering"],
        tensor_work=tables["tensor_work"],
        waits=pipeline.waits,
        flight=pipeline.flight,
        alloca=int(moves_stack(function)),
        ptx=int(loaded.has_ptx),
        syncs=tables["syncs"] | separations_of(code, tables),
        warp_syncs=None if synced is None else len(synced),
        phases=phases_of(code, loops, tables["ordering"], synced or ()),
        exchanges=tables["exchanges"],
        stream=pipeline.stream,
        home=home_of(function),
        code=code_of(function),
        spill_slots=_spill_slots(function) if spills else 0,
    )


def _tables(function: Function) -> dict[str, dict[str, int]]:
    tables: dict[str, dict[str, int]] = {table: {} for table in TABLES}
    for mnemonic, times in function.code.histogram(counted_opcodes()).items():
        for table, key, weight in counts_of(mnemonic):
            tables[table][key] = tables[table].get(key, 0) + times * weight
    return {table: counts and dict(sorted(counts.items())) for table, counts in tables.items()}


def _callees(function: Function) -> list[str]:
    callees = {
        qualified_name(callee) if callee != UNNAMED else SOME_FUNCTION
        for call in distinct_calls(function.code)
        for callee in call.callees or ([POINTER] if call.is_indirect_call else [])
    }
    return sorted(callees)


def _spill_slots(function: Function) -> int:
    if not function.resources.marks_spills:
        return function.resources.spills or 0
    stores = (store for store in function.code.select(_LOCAL_STORES) if store.is_spill)
    slots = {(store.operands[0], access_bytes(store.mnemonic)) for store in stores}
    return sum(size for _, size in slots) + _FRAME_ALIGNMENT
