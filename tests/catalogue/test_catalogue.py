"""The catalogue, its index, and `find`. One file, so that one worker compiles them, once."""

import json
import re
from dataclasses import replace

import pytest

from sassprobe.binary import scan as scanning
from sassprobe.catalogue.index import Index
from sassprobe.catalogue.indexing import generate_index, recipe_folders, written_recipe
from sassprobe.probe.directives import read_source
from sassprobe.rules.pattern import Pattern
from sassprobe.rules.steps import GpuStep


@pytest.fixture(scope="module")
def sources():
    return [read_source(path) for folder in recipe_folders() for path in folder.glob("*.cu")]


def test_it_holds_on_every_arch_by_both_paths(check, root, monkeypatch):
    with monkeypatch.context() as patch:  # as for a large library, which is sampled first
        patch.setattr(scanning, "TINY_WAVE_WORDS", 0)
        fast = check(root / "probes", options="--gpu off")
    assert [r for r in fast.results() if r["status"] not in ("pass", "skipped")] == []
    assert (fast.code, fast.json["warnings"]) == (0, [])
    assert {"sm_75", "sm_90a", "sm_100a", "sm_120"} <= {r["arch"] for r in fast.results()}
    assert fast.results() == check(root / "probes", options="--gpu off --exact").results()


def test_the_index_is_current(root, toolkit, sources):
    """Run `make index` if this fails."""
    index = Index.load()
    stored = {r.name: replace(r, compilations=[], cost=None) for r in index.recipes}
    assert stored == {p.name: written_recipe(s, p) for s in sources for p in s.probes}
    if index.toolkit != str(toolkit.compiler.nvcc):
        pytest.skip(f"the recipes are current; their SASS is that of nvcc {index.toolkit}")
    assert generate_index(toolkit) == (root / "probes/index.json").read_text()


def test_every_probe_says_when_to_use_it():
    recipes = Index.load().recipes
    assert len(recipes) >= 120
    assert [recipe.name for recipe in recipes if len(recipe.about.split()) < 4] == []


def test_every_function_of_values_has_a_reference(sources):
    probes = [(source, probe) for source in sources for probe in source.probes]
    references = {step.name for source in sources for _, step in source.steps()}
    without = [
        probe.name
        for source, probe in probes
        if probe.declaration.kind == "device"
        and not re.search(r"[*&]|^\s*$", probe.declaration.parameters)
        and " void "
        not in source.text[probe.declaration.specifiers_at : probe.declaration.head_end]
        and not any(isinstance(directive.claim, GpuStep) for directive in probe.directives)
        and probe.name not in references
    ]
    assert sorted(without) == []


def test_most_of_pytorchs_opcodes_have_a_recipe(data):
    opcodes = (data / "torch-sm90-opcodes.txt").read_text().partition("\n")[2].split()
    index = Index.load()
    assert len(opcodes) == 131
    assert sum(bool(index.find(Pattern(opcode))) for opcode in opcodes) >= 100


def test_what_find_prints_can_be_pasted(cli, check, write):
    found = cli("find", "HFMA2.BF16_V2", "--arch", "sm_90")
    assert found.code == 0
    assert "calls per clock per SM" in found.out
    done = check(write("pasted.cu", found.out), "expect HFMA2.BF16_V2", options="--arch sm_90")
    assert done.code == 0


def test_verify_compiles_the_recipes_again(cli, monkeypatch):
    command = "find", "F2IP.U8", "--arch", "sm_86", "--verify", "--format", "json"
    done = cli(*command)
    assert (done.code, done.json["remarks"][-1].startswith("verified: 3 passed")) == (0, True)

    index = Index.load()  # as it would be after a compiler had stopped fusing
    outdated = [replace(r, code=r.code.replace("_rn(lo)", "_rn(-lo)")) for r in index.recipes]
    monkeypatch.setattr(Index, "load", lambda: replace(index, recipes=outdated))
    done = cli(*command)
    assert (done.code, "pack_u8" in done.json["remarks"][0]) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("F2IP --arch sm_80", 1, "it starts at sm_86"),
        ("RED --arch sm_90", 1, "RED is called REDG"),
        ("F2IP.S4", 1, "nearest, with recipes: F2IP."),
        ("F2PI", 2, "did you mean F2I"),
    ],
)
def test_without_a_recipe_it_says_what_is_near(cli, arguments, code, said):
    done = cli("find", *arguments.split())
    assert (done.code, said in done.text) == (code, True)


def test_the_costs_are_hoppers(root):
    costs = json.loads((root / "probes/hopper-costs.json").read_text())
    assert (costs["device"]["sm"], costs["device"]["name"]) == (90, Index.load().gpu)
