"""Lint's results for the functions of a large input, stored by all that they depend on.

A function whose results are stored is not even decoded. The key has its fingerprint, which covers
what the cubin says of it, its other fields, the rules, the disassemblers and our own sources.
"""

from __future__ import annotations

import dataclasses
import hashlib
import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from typing import Any

from sassprobe.binary.rescan import rescan
from sassprobe.errors import SassprobeError
from sassprobe.gate.judging import Case, judge_all
from sassprobe.loading.requests import Progress
from sassprobe.results import ERROR, Result
from sassprobe.rules.assertions import Rule
from sassprobe.sass.function import Function
from sassprobe.toolkit.cache import digest, own_sources
from sassprobe.toolkit.discover import Toolkit
from sassprobe.verdicts import Outcome

_PARTS = ("isa", "sass", "ir", "semantics", "analysis", "lint", "rules", "binary", "gate")
# The fingerprint stands for the first two, and no check can depend on where a function was found.
_NOT_IN_THE_KEY = ("code", "unit", "part", "show_options", "digest")
_IN_THE_KEY = [f.name for f in dataclasses.fields(Function) if f.name not in _NOT_IN_THE_KEY]
_MOST_IN_A_SHARD = 1000  # of 256 shards, so that a library is not thousands of small files

_Shard = dict[bytes, bytes]


def judge_with_store(
    cases: Sequence[Case], toolkit: Toolkit, progress: Progress
) -> list[list[Result]]:
    """As `judge_all`, for cases of which some have a fingerprint."""
    linted = {n: _part(case, True) for n, case in enumerate(cases) if case.function.fingerprint}
    linted = {number: case for number, case in linted.items() if case.rules}
    others = [_part(case, False) if n in linted else case for n, case in enumerate(cases)]
    results = judge_all(others, toolkit.jobs, progress)
    for number, outcomes in _outcomes(linted, toolkit, progress):
        target, function, rules = cases[number]
        of_lint, of_others = iter(outcomes), iter(results[number])
        results[number] = [
            next(of_lint).result(target, rule, function, origin) if rule.check else next(of_others)
            for rule, origin in rules
        ]
    return results


def _part(case: Case, is_lint: bool) -> Case:
    return case._replace(rules=[asked for asked in case.rules if bool(asked[0].check) == is_lint])


def _outcomes(
    cases: dict[int, Case], toolkit: Toolkit, progress: Progress
) -> Iterator[tuple[int, list[Outcome]]]:
    store = _Store(toolkit)
    missing: dict[Function, list[int]] = {}
    for number, case in cases.items():
        if (stored := store.get(case)) is None:
            missing.setdefault(case.function, []).append(number)
        else:
            yield number, stored
    for wave in rescan(missing, toolkit):
        decoded: dict[int, Case] = {}
        for function, whole in wave.items():
            for number in missing[function]:
                if isinstance(whole, SassprobeError):
                    yield number, [Outcome(ERROR, message=str(whole))] * len(cases[number].rules)
                else:
                    decoded[number] = cases[number]._replace(function=whole)
        judged = judge_all(list(decoded.values()), toolkit.jobs, progress)
        for number, results in zip(decoded, judged, strict=True):
            outcomes = [
                Outcome(r.status, r.found, r.message, r.applies, r.details) for r in results
            ]
            if all(map(_is_final, results)):
                store.put(cases[number], outcomes)
            yield number, outcomes
        store.flush()  # so that an interrupted run keeps what it has done


def _is_final(result: Result) -> bool:
    """An error, or a finding without its line, may be the fault of a tool that failed this time."""
    assert result.function
    is_placed = not result.function.unit.has_lines or all(
        finding.source or not finding.addresses for finding in result.findings
    )
    return is_placed and result.status is not ERROR


class _Store:
    def __init__(self, toolkit: Toolkit) -> None:
        self._cache = toolkit.cache
        disassemblers = [tool.identity for tool in toolkit.disassemblers]
        self._common = digest("lint", own_sources(_PARTS), disassemblers, sys.version)
        self._shards: dict[int, _Shard] = {}
        self._new: dict[int, _Shard] = {}

    def get(self, case: Case) -> list[Outcome] | None:
        key = _key_of(case)
        if key[0] not in self._shards:
            self._shards[key[0]] = self._read(key[0])
        stored = self._shards[key[0]].get(key)
        return None if stored is None else _loads(stored)

    def put(self, case: Case, outcomes: list[Outcome]) -> None:
        key, shared = _key_of(case), dict[Outcome, Outcome]()
        # Most outcomes are the same plain pass, which is then stored once.
        compact = [one if one.details else shared.setdefault(one, one) for one in outcomes]
        self._new.setdefault(key[0], {})[key] = pickle.dumps(compact)

    def flush(self) -> None:
        """Each shard is read again first, since another run may have added to it."""
        for number, new in self._new.items():
            newest = list((self._read(number) | new).items())[-_MOST_IN_A_SHARD:]
            self._cache.put(digest(self._common, number), None, pickle.dumps(dict(newest)))
        self._new.clear()

    def _read(self, number: int) -> _Shard:
        stored = self._cache.get(digest(self._common, number))
        return (stored and _loads(stored[1])) or {}


def _key_of(case: Case) -> bytes:
    fields = [getattr(case.function, name) for name in _IN_THE_KEY]
    rules = _rules_digest(tuple(rule for rule, _ in case.rules))
    return hashlib.sha256(ascii((fields, rules)).encode()).digest()


@cache
def _rules_digest(rules: tuple[Rule, ...]) -> str:
    return digest(*((rule.text, rule.check, rule.is_named, str(rule.conditions)) for rule in rules))


class _RecordsOnly(pickle.Unpickler):
    """A cache may be shared, so an entry can name our own tuples and enums, and nothing else."""

    def find_class(self, module: str, name: str) -> type:
        is_ours = module.startswith("sassprobe.") and module in sys.modules
        found = vars(sys.modules[module]).get(name) if is_ours else None
        if not (isinstance(found, type) and issubclass(found, tuple | Enum)):
            raise pickle.UnpicklingError(f"{module}.{name}")
        return found


def _loads(stored: bytes) -> Any:
    """None for what cannot be read, which is then worked out again."""
    try:
        return _RecordsOnly(io.BytesIO(stored)).load()
    except (pickle.UnpicklingError, EOFError, TypeError, ValueError):
        return None
