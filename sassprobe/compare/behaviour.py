"""All that a function's behaviour depends on: its code, its callees, its data and its launch."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from sassprobe.analysis.body import Body
from sassprobe.compare.fingerprint import fingerprint
from sassprobe.compare.forms import Forms, is_unknown_nan
from sassprobe.compare.reads import ALL_CONSTANTS, Part
from sassprobe.sass.attributes import Attributes
from sassprobe.sass.calls import reached_from
from sassprobe.sass.function import Function, Unit
from sassprobe.sass.names import signature

_Key = TypeVar("_Key")
_NO_DATA = "it reads constants or variables, whose contents a listing does not hold"
_NO_BITS = "it has a NaN as an immediate, whose bits this listing does not hold"


class Behaviour(NamedTuple):
    code: bytes
    callees: Mapping[str, bytes]  # the code of those that were compiled apart from it
    data: Mapping[Part, bytes]  # its callees' too
    neighbours: Mapping[Part, bytes]  # of the constant arrays that it indexes
    launch: Mapping[str, str]
    unknown: frozenset[str]  # what the input does not tell


def behaviour_of(body: Body, with_tables: bool) -> Behaviour:
    """Without its cubin's tables, it is as a listing would show it."""
    alone, reached = _without_callees(body, with_tables), reached_from(body.function)[0][1:]
    callees = {signature(callee.symbol): _of_callee(callee, with_tables) for callee in reached}
    parts = [alone, *callees.values()]
    attributes = body.function.attributes
    return Behaviour(
        alone.code,
        {name: callee.code for name, callee in callees.items()},
        {key: digest for part in parts for key, digest in part.data.items()},
        {key: digest for part in parts for key, digest in part.neighbours.items()},
        _launch(attributes) if attributes else {},
        frozenset(reason for part in parts for reason in part.unknown),
    )


def _without_callees(body: Body, with_tables: bool) -> Behaviour:
    forms = Forms(body, with_tables)
    reads = forms.reads
    unknown = {_NO_DATA} if reads.is_blind else set()
    if any(is_unknown_nan(o) for operation in set(body.operations) for o in operation.operands):
        unknown.add(_NO_BITS)
    code = fingerprint(body, forms)
    return Behaviour(code, {}, reads.contents, reads.neighbours, {}, frozenset(unknown))


@lru_cache(maxsize=256)
def _of_callee(function: Function, with_tables: bool) -> Behaviour:
    return _without_callees(Body(function), with_tables)


def _launch(attributes: Attributes) -> dict[str, str]:
    """What a caller must know to launch it."""
    parameters = ", ".join(f"{size} at {offset}" for offset, size in attributes.parameters)
    cluster = ",".join(map(str, attributes.cluster or ()))
    return {
        "bytes of parameters": f"({parameters})",
        "cluster": cluster or ("required" if attributes.needs_cluster else "none"),
        "most blocks in a cluster": str(attributes.max_cluster_blocks or "any"),
        "grid counted in": "clusters" if attributes.blocks_are_clusters else "blocks",
        "required block": str(attributes.required_block or "any"),
        "launch bound": str(attributes.max_block.threads if attributes.max_block else "none"),
    }


def _changed(old: Mapping[_Key, object], new: Mapping[_Key, object]) -> list[_Key]:
    return [key for key in old if key in new and old[key] != new[key]]


def _names(parts: Iterable[Part]) -> list[str]:
    return sorted({name for name, _ in parts})


def differences(old: Behaviour, new: Behaviour) -> Iterator[str]:
    """Those that are not in the function's own instructions."""
    for name in _changed(old.launch, new.launch):
        yield f"{name} {old.launch[name]} -> {new.launch[name]}"
    for name in _names(_changed(old.data, new.data)):
        what = "layout" if name == ALL_CONSTANTS else "initial value"
        yield f"the {what} of {name} changed"
    before, after = (set(_names(side.data)) - {ALL_CONSTANTS} for side in (old, new))
    for words, names in (("no longer uses", before - after), ("now uses", after - before)):
        if names and old.code != new.code:
            yield f"it {words} {', '.join(sorted(names))}"
    for name in _changed(old.callees, new.callees):
        yield f"it calls {name}, which changed"


def doubts(old: Behaviour, new: Behaviour) -> Iterator[str]:
    """Why two functions that show no difference might still have one."""
    yield from sorted(old.unknown | new.unknown)
    if names := _names(_changed(old.neighbours, new.neighbours)):
        yield (
            f"it indexes constant memory, where {', '.join(names)} changed; "
            "that matters only if an index reaches from another array into it"
        )


def context_digest(function: Function) -> bytes:
    """Of all but its own code that it could depend on. It decodes nothing, and errs on change."""
    if not function.unit.read_tables:
        return b""
    tables, reached = function.unit.read_tables(), reached_from(function)[0]
    digest = hashlib.sha256(_data_digest(function.unit))
    for member in reached:
        relocations = tables.module_data.code_relocations.get(member.cubin_symbol, ())
        digest.update(member.digest + ascii([r.addend for r in relocations]).encode())
        digest.update(ascii(tables.attributes(member.cubin_symbol)).encode())
    return digest.digest()


@lru_cache(maxsize=2)
def _data_digest(unit: Unit) -> bytes:
    """Of the sections that a cubin's functions share."""
    assert unit.read_tables
    digest = hashlib.sha256()
    for section in sorted(unit.read_tables().module_data.sections.values()):
        if section.relocations or not section.is_private:
            digest.update(section.contents)
            digest.update(ascii(section._replace(contents=b"")).encode())
    return digest.digest()
