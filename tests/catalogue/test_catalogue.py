"""The catalogue and its index. One file, so that one worker compiles them, once."""

import json
import re
import runpy
import shutil

import pytest

from sassprobe.binary import scan as scanning
from sassprobe.binary import words
from sassprobe.catalogue.index import Index, Recipe
from sassprobe.catalogue.indexing import generate_index, recipe_folders, written_recipe
from sassprobe.isa.arch import ArchSet
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.probe.directives import read_source
from sassprobe.rules.pattern import Pattern
from sassprobe.rules.steps import GpuStep
from sassprobe.targets.selection import Selection


@pytest.fixture(scope="module")
def sources():
    return [read_source(path) for folder in recipe_folders() for path in folder.glob("*.cu")]


@pytest.mark.slow
def test_it_holds_on_every_arch_by_both_paths(check, root, monkeypatch):
    with monkeypatch.context() as patch:  # decoded as a large library is
        patch.setattr(scanning, "TINY_WAVE_WORDS", 0)
        fast = check(root / "probes", options="--gpu off")
    assert [r for r in fast.results() if r["status"] not in ("pass", "skipped")] == []
    assert (fast.code, fast.json["warnings"]) == (0, [])
    archs = {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120"}
    assert archs <= {r["arch"] for r in fast.results(status="pass")}

    assert fast.results() == check(root / "probes", options="--gpu off --exact").results()


@pytest.fixture(scope="module")
def cubins(toolkit, tmp_path_factory):
    """The recipes as binaries, since a source with directives is never sampled."""
    selection = Selection.parse(recipe_folders())
    found, _ = survey(selection, scanning.Demand(), as_it_is, toolkit, only_probes=True)
    origins = (o for each in found for own in each.build.origins.values() for o in own.values())
    folder = tmp_path_factory.mktemp("cubins")
    for number, cubin in enumerate(dict.fromkeys(origin.compiled.cubin for origin in origins)):
        (folder / f"{number}.cubin").write_bytes(cubin)
    return folder


@pytest.mark.slow
def test_their_effects_are_those_of_nvdisasm(cubins, root, toolkit):
    oracle = runpy.run_path(str(root / "benchmarks/effects.py"))
    compared = oracle["compare"](sorted(cubins.iterdir()), ArchSet.parse("sm_75+"), toolkit)
    assert compared.examples == {}
    assert {75, 80, 86, 89, 90, 100, 120} <= compared.archs
    assert compared.instructions > 10_000


@pytest.mark.slow
def test_sampling_misses_none_of_their_instructions(check, cubins, monkeypatch, tmp_path):
    """A large library is sampled first, and only the words that may matter are decoded."""
    classes = "@convert", "@tensor", "@shared", "@atomic", "@barrier", "@warp"
    rules = [f"expect {name} <= 10000" for name in classes]
    sieves = []
    third = tmp_path / "third"  # all of them would take two minutes
    third.mkdir()
    for cubin in cubins.iterdir():
        if int(cubin.stem) % 3 == 0:
            shutil.copy(cubin, third)

    class Sifted(words.Sifted):
        def __init__(self, code, sizes, sieve):
            sieves.append(sieve)
            super().__init__(code, sizes, sieve)

    with monkeypatch.context() as patch:
        patch.setattr(scanning, "TINY_WAVE_WORDS", 0)
        patch.setattr(scanning, "FEW_WORDS", 0)
        patch.setattr(words, "Sifted", Sifted)
        sampled = check(third, *rules)
    assert len(sieves) == len(list(third.iterdir()))
    assert all(sieve is not None and not sieve.kept.all() for sieve in sieves)
    assert sampled.code == 0
    assert {r["rule"] for r in sampled.results() if r["found"]} == set(rules)

    # The reference decodes every word, which the test above holds equal to --exact
    monkeypatch.setattr(scanning, "FEW_WORDS", 10**9)
    assert sampled.results() == check(third, *rules).results()


def test_the_index_has_the_recipes_as_they_are_written(sources):
    """Run `make index` if this fails."""
    stored = {
        r.name: r._replace(compilations=[], cost=None, ptx=None) for r in Index.load().recipes
    }
    assert stored == {p.name: written_recipe(s, p) for s in sources for p in s.probes}


def aimed_opcodes(recipes):
    return {
        (recipe.name, arch): {mnemonic.partition(".")[0] for mnemonic in compilation.aimed}
        for recipe in recipes
        for compilation in recipe.compilations
        for arch in compilation.archs
    }


@pytest.mark.slow
def test_the_index_has_what_they_compile_to(root, toolkit):
    """Run `make index` if this fails. Another nvcc must still give what each recipe aims at."""
    index, fresh = Index.load(), generate_index(toolkit)
    recipes = map(Recipe.from_json, json.loads(fresh)["recipes"])
    assert aimed_opcodes(recipes) == aimed_opcodes(index.recipes)
    if index.toolkit == str(toolkit.compiler.nvcc):
        assert fresh.split("\n") == (root / "probes/index.json").read_text().split("\n")


def test_every_trap_has_a_cure_and_every_cure_exists():
    recipes = Index.load().recipes
    names = {recipe.name for recipe in recipes}
    assert [recipe.name for recipe in recipes if recipe.is_trap and not recipe.cure] == []
    assert [name for r in recipes for name in r.cure_names if name not in names - {r.name}] == []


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
        and not any(isinstance(directive.assertion, GpuStep) for directive in probe.directives)
        and probe.name not in references
    ]
    assert sorted(without) == []


@pytest.mark.parametrize(
    ("sm", "count", "without", "only_elsewhere"),
    [
        (80, 106, [], []),
        (90, 131, [], []),
        (100, 144, ["RPCMOV"], ["USETMAXREG"]),
        (120, 146, ["RPCMOV"], ["USETMAXREG"]),
    ],
)
def test_pytorchs_opcodes_have_recipes(data, sm, count, without, only_elsewhere):
    opcodes = (data / f"torch-sm{sm}-opcodes.txt").read_text().partition("\n")[2].split()
    index, arch = Index.load(), ArchSet.parse(f"sm_{sm}a" if sm >= 90 else f"sm_{sm}")
    assert len(set(opcodes)) == count
    assert [opcode for opcode in opcodes if not index.find(Pattern(opcode))] == without
    not_here = [opcode for opcode in opcodes if not index.find(Pattern(opcode), arch)]
    assert not_here == sorted(without + only_elsewhere)


def test_the_costs_are_hoppers(root):
    costs = json.loads((root / "probes/hopper-costs.json").read_text())
    assert (costs["device"]["sm"], costs["device"]["name"]) == (90, Index.load().gpu)
