"""The sm_90 functions of some wheels, and a seeded choice among them."""

import hashlib
import json
import random
import re
from pathlib import Path
from typing import NamedTuple

from sassprobe.binary.containers import images_in
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.region import Region
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.names import template_name

ARCH = 90
MOST_INSTANCES = 2  # of one family
STUDIED = Path(__file__).with_name("studied.txt")


class Entry(NamedTuple):
    symbol: str
    cubin: str  # its file's name, which is a digest of its content
    instructions: int  # with those of all that it may call


def library_name(wheel):
    return "-".join(wheel.name.split("-")[:2])


def entries_of(cubin, name):
    for function in cubin.functions():
        size = sum(part.size for part in (function, *cubin.callees_of([function])))
        yield Entry(function.symbol, name, size // INSTRUCTION_BYTES)


def unpack(wheel, folder, toolkit):
    """Writes the wheel's cubins into the folder, once, and returns their distinct functions."""
    index = folder / "index.json"
    if not index.exists():
        folder.mkdir(parents=True, exist_ok=True)
        entries = {}
        for image in images_in(Region.of_file(wheel), toolkit):
            if image.kind == "cubin" and image.arch.number == ARCH:
                content = image.read()
                name = f"{hashlib.sha256(content).hexdigest()[:12]}.cubin"
                (folder / name).write_bytes(content)
                for entry in entries_of(Cubin(content), name):
                    entries.setdefault(entry.symbol, entry)
        index.write_text(json.dumps(sorted(entries.values())))
    return [Entry(*fields) for fields in json.loads(index.read_text())]


def family(symbol):
    """A template, or the generated kernels whose names differ only in their numbers."""
    return re.sub(r"\d+", "", template_name(symbol))


def digest_of(name):
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def choose(entries, count, seed, most_instructions):
    """One function of each family in turn, so that no template drowns the others.

    It takes none of the families that were studied to tune lint.
    """
    families, studied = {}, set(STUDIED.read_text().splitlines())
    for entry in entries:
        name = family(entry.symbol)
        if digest_of(name) not in studied and entry.instructions <= most_instructions:
            families.setdefault(name, []).append(entry)
    generator = random.Random(seed)
    turns = []
    for name in sorted(families):
        members = generator.sample(families[name], min(len(families[name]), MOST_INSTANCES))
        turns += ((turn, generator.random(), entry) for turn, entry in enumerate(members))
    return [entry for _, _, entry in sorted(turns)[:count]]
