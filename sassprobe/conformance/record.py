"""What a Hopper GPU gave: a digest for each form. The inputs follow from SEED.

`record.tsv.gz` has a line for each form: its text, its word if it is one, the digest of its
results, and that of its sweep if it has one.
"""

from __future__ import annotations

import gzip
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sassprobe.conformance.forms import Form, Snippet, TensorForm, Word
from sassprobe.conformance.inputs import KINDS, Floats, Words

PATH = Path(__file__).with_name("record.tsv.gz")
SEED = 1


class Entry(NamedTuple):
    text: str
    bits: int | None = None
    digest: str = ""
    sweep: str = ""


def digest(results: Words) -> str:
    return hashlib.sha256(np.ascontiguousarray(results, "<u4").data).hexdigest()[:10]


def digest_for(form: Form, results: Words) -> str:
    """It passes over the bits of a NaN where PTX leaves them open."""
    if isinstance(form, TensorForm):
        return digest(results[:, : form.results])
    kind = KINDS[form.nans] if isinstance(form, Snippet) and form.nans else None
    if not isinstance(kind, Floats):
        return digest(results)
    values = results.copy().view(f"u{kind.width // 8}")
    unsigned = (1 << kind.width - 1) - 1
    values[values & unsigned > kind.infinity] = unsigned
    return digest(values.view(np.uint32))


@cache
def entries() -> dict[str, Entry]:
    """By the form's text."""
    rows = (line.split("\t") for line in gzip.decompress(PATH.read_bytes()).decode().splitlines())
    return {text: Entry(text, int(bits, 16) if bits else None, *rest) for text, bits, *rest in rows}


def words() -> list[Word]:
    return [Word(entry.text, entry.bits) for entry in entries().values() if entry.bits is not None]


def write(new_entries: Iterable[Entry], path: Path = PATH) -> None:
    lines = sorted(
        f"{text}\t{'' if bits is None else f'{bits:x}'}\t{sample}\t{sweep}\n"
        for text, bits, sample, sweep in new_entries
    )
    path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
