"""Answers about the functions of a large input, stored by all that they depend on.

The key has a function's fingerprint, which covers what its cubin says of it, and its other fields,
the question, the disassemblers and our own sources.
"""

from __future__ import annotations

import dataclasses
import hashlib
import io
import pickle
import sys
from enum import Enum
from functools import cached_property
from typing import Any

from sassprobe.sass.function import Function
from sassprobe.toolkit.cache import digest, own_sources
from sassprobe.toolkit.discover import Toolkit

_PARTS = (
    "isa",
    "sass",
    "ir",
    "semantics",
    "analysis",
    "lint",
    "rules",
    "toolkit",
    "binary",
    "gate",
)
# The fingerprint stands for the first two, and no answer can depend on where a function was found.
_NOT_IN_THE_KEY = ("code", "unit", "part", "show_options", "digest")
_IN_THE_KEY = [f.name for f in dataclasses.fields(Function) if f.name not in _NOT_IN_THE_KEY]
_MOST_IN_A_SHARD = 1000  # of 256 shards, so that a library is not thousands of small files

_Shard = dict[bytes, bytes]


class FunctionStore:
    """A question is told by its `repr`. An answer is made of tuples, enums and built-in types."""

    def __init__(self, toolkit: Toolkit, topic: str) -> None:
        self._toolkit, self._cache, self._topic = toolkit, toolkit.cache, topic
        self._shards: dict[int, _Shard] = {}
        self._new: dict[int, _Shard] = {}

    @cached_property
    def _common(self) -> str:
        disassemblers = [tool.identity for tool in self._toolkit.disassemblers]
        return digest(self._topic, own_sources(_PARTS), disassemblers, sys.version)

    def get(self, function: Function, question: object) -> Any:
        """None if there is no answer, as for every function that has no fingerprint."""
        if not function.fingerprint:
            return None
        key = _key_of(function, question)
        if key[0] not in self._shards:
            self._shards[key[0]] = self._read(key[0])
        stored = self._shards[key[0]].get(key)
        return None if stored is None else _loads(stored)

    def put(self, function: Function, question: object, answer: object) -> None:
        if function.fingerprint:
            key = _key_of(function, question)
            self._new.setdefault(key[0], {})[key] = pickle.dumps(answer)

    def flush(self) -> None:
        """Each shard is read again first, since another run may have added to it."""
        for number, new in self._new.items():
            newest = list((self._read(number) | new).items())[-_MOST_IN_A_SHARD:]
            self._cache.put(digest(self._common, number), None, pickle.dumps(dict(newest)))
        self._new.clear()

    def _read(self, number: int) -> _Shard:
        stored = self._cache.get(digest(self._common, number))
        return (stored and _loads(stored[1])) or {}


def _key_of(function: Function, question: object) -> bytes:
    fields = [getattr(function, name) for name in _IN_THE_KEY]
    return hashlib.sha256(ascii((fields, question)).encode()).digest()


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
