"""Generating the catalogue's index by compiling it, and compiling its recipes again.

`make index` runs this module.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from sassprobe._files import read_text, write_text
from sassprobe.analysis.body import Body
from sassprobe.binary.scan import Demand
from sassprobe.catalogue.find import Findings
from sassprobe.catalogue.index import INDEX_NAME, Compilation, Recipe, catalogue_folder, serves
from sassprobe.catalogue.intrinsics import ptx_of
from sassprobe.errors import InputError
from sassprobe.gate.check import check
from sassprobe.gate.config import Config
from sassprobe.gate.plan import plan_check
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.requests import Loaded
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.measure.mode import NO_STEPS
from sassprobe.probe.directives import Probe, Source
from sassprobe.probe.harness import Subject
from sassprobe.results import Report
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import scratch

COSTS_NAME = "hopper-costs.json"  # the output of `sassprobe bench --format json`
_WHOLE_PROGRAMS = ("cures", "peak", "q8_0")  # folders whose kernels are not meant for pasting


def recipe_folders() -> list[Path]:
    folders = (path for path in sorted(catalogue_folder().iterdir()) if any(path.glob("*.cu")))
    return [folder for folder in folders if folder.name not in _WHOLE_PROGRAMS]


def written_recipe(source: Source, probe: Probe) -> Recipe:
    """The part of a recipe that needs no compiler."""
    lines = source.text.split("\n")
    first, last = probe.directives[0].location.line - 1, probe.directives[-1].location.line
    above = first
    while above and lines[above - 1].startswith("//"):
        above -= 1
    comment = " ".join(line[2:].strip() for line in lines[above:first] if "sass:" not in line)
    about, _, cure = comment.partition(" Cure: ")
    code = source.text[len("\n".join(lines[:last])) + 1 : probe.declaration.end]
    needs = {"cuda_fp16.h": "half", "cuda_bf16.h": "bfloat"}
    includes = [
        match[0]
        for match in re.finditer(r"#include <(.*)>", source.text)
        if needs.get(match[1], "") in code
    ]
    file = source.path.relative_to(catalogue_folder()).as_posix()
    return Recipe(probe.name, file, about, includes, code, [], None, cure)


def _compilation(loaded: Loaded) -> Compilation:
    assert loaded.probe
    instructions = loaded.function.code.select(EVERYTHING)
    patterns = Subject(loaded.function, loaded.probe).expected()
    aimed = [i for i in instructions if any(pattern.admits(i.mnemonic) for pattern in patterns)]
    examples = [i for p in patterns if p.has_operands for i in p.find(Body(loaded.function))]
    examples += [i for i in instructions if i.callees and not i.is_indirect_call]
    return Compilation(
        [],
        dict(
            sorted(Counter(str(i.mnemonic) for i in instructions if not i.mnemonic.is_move).items())
        ),
        sorted({str(i.mnemonic) for i in instructions if i.mnemonic.is_move}),
        sorted({str(i.mnemonic) for i in aimed}),
        sorted({str(i._replace(predicate=None)) for i in examples}),
    )


def _cost(loaded: Loaded, measured: dict[str, Any]) -> dict[str, float] | None:
    """A figure counts only for the instructions that it was measured on."""
    assert loaded.probe
    entry = measured.get(loaded.function.name)
    is_same = entry and entry["arch"] == str(loaded.function.arch)
    if (
        not entry
        or not is_same
        or entry["instructions"] != Subject(loaded.function, loaded.probe).work()
    ):
        return None
    return {
        key: entry[key] for key in ("latency_cycles", "calls_per_clock_per_sm") if entry[key]
    } or None


def generate_index(toolkit: Toolkit) -> str:
    costs = json.loads(read_text(catalogue_folder() / COSTS_NAME))
    measured = {entry["kernel"]: entry for entry in costs["results"]}
    selection = Selection.parse(recipe_folders())
    found, report = survey(selection, Demand(EVERYTHING), as_it_is, toolkit, only_probes=True)
    if report.bad:
        raise InputError(f"{report.bad[0].target}: {report.bad[0].message}")
    recipes: dict[Probe, Recipe] = {}
    for loaded in found:
        probe, arch, cuda = loaded.probe, loaded.function.arch, loaded.function.cuda
        if not (
            probe
            and loaded.build
            and any(not d.assertion.conditions.unmet(arch, cuda) for d in probe.directives)
        ):
            continue
        recipe = recipes.setdefault(probe, written_recipe(loaded.build.source, probe))
        compilation = _compilation(loaded)
        same = [known for known in recipe.compilations if known._replace(archs=[]) == compilation]
        recipe.compilations.extend([] if same else [compilation])
        (same or [compilation])[0].archs.append(str(arch))
        recipes[probe] = recipe._replace(cost=recipe.cost or _cost(loaded, measured))

    ordered = sorted(recipes.values(), key=lambda recipe: (recipe.file, recipe.name))
    ptx = ptx_of(ordered, toolkit)
    ordered = [recipe._replace(ptx=ptx.get(recipe.name)) for recipe in ordered]
    head = json.dumps({"toolkit": str(toolkit.compiler.tool), "gpu": costs["device"]["name"]})
    return (
        f'{head[:-1]}, "recipes": [\n'
        + ",\n".join(json.dumps(r.to_json()) for r in ordered)
        + "\n]}\n"
    )


def verify(findings: Findings, wanted: ArchSet | None, toolkit: Toolkit) -> Report:
    """Each recipe alone, as it is printed, with the user's compiler."""
    known = toolkit.compiler.archs
    with scratch() as folder:
        for hit in findings.printed():
            archs = {
                arch for arch in hit.archs if serves(arch, wanted) and Arch(arch.number) in known
            }
            if not archs:
                raise InputError(f"{toolkit.compiler} knows no arch that {hit.recipe.name} is for")
            lines = [f"// sass: arch {', '.join(map(str, sorted(archs)))}", *hit.recipe.prelude]
            if findings.pattern and hit in findings.shown:
                lines.append(f"// sass: expect {findings.pattern}")
            else:
                lines += [f"// sass: expect {mnemonic}" for mnemonic in hit.found]
            lines.append(hit.recipe.code)
            write_text(folder / f"{hit.recipe.name}.cu", "\n".join(lines) + "\n")
        return check(plan_check(Selection.parse([folder]), Config()), [toolkit], NO_STEPS)


if __name__ == "__main__":
    write_text(catalogue_folder() / INDEX_NAME, generate_index(Toolkit()))
