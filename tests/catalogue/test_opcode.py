"""`explain` of a SASS opcode."""

import pytest

from sassprobe.catalogue.index import Index
from sassprobe.catalogue.opcode import sass_pattern
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.isa.tables import read_table


def test_every_opcode_has_one_line_or_is_listed_as_undocumented():
    table = read_table("meanings")
    assert sorted([*table["meanings"], *table["undocumented"].split()]) == sorted(known_opcodes())
    assert [line for line in table["meanings"].values() if len(line) > 100 or line[-1] != "."] == []


def test_whatever_a_recipe_gives_has_a_meaning():
    compilations = [each for recipe in Index.load().recipes for each in recipe.compilations]
    given = {name.partition(".")[0] for each in compilations for name in each.mnemonics}
    assert given - read_table("meanings")["meanings"].keys() == set()


def test_it_gives_the_meaning_the_classes_and_the_recipes(cli):
    done = cli("explain", "F2I")
    assert done.code == 0
    assert done.out.startswith("F2I: Converts one floating-point value to an integer")
    assert "classes: @fp64 (F2I.F64), @convert\n" in done.out
    assert "to_s8" in done.out and "`pack_s8`" in done.out


@pytest.mark.parametrize(
    ("opcode", "classes"),
    [
        ("HGMMA", {"@tensor": []}),
        ("MOV", {"@move": []}),
        ("IMAD", {"@int": [], "@move": ["when it only moves a value"]}),
        ("NOP", {}),
    ],
)
def test_classes(cli, opcode, classes):
    assert cli("explain", opcode, "--format", "json").json["classes"] == classes


def test_modifiers_and_archs_narrow_the_recipes(cli):
    recipes = cli("explain", "F2IP.U8", "--format", "json").json["recipes"]
    assert recipes and all("u8" in recipe["name"] for recipe in recipes)
    assert "it starts at sm_86" in cli("explain", "F2IP", "--arch", "sm_80").out


def test_it_does_not_guess(cli):
    assert "not documented" in cli("explain", "AL2P").out
    assert cli("explain", "AL2P", "--format", "json").json["meaning"] is None


def test_a_misspelt_opcode_gets_a_suggestion(cli):
    done = cli("explain", "F2PI")
    assert (done.code, "did you mean F2I" in done.err) == (2, True)


@pytest.mark.parametrize("text", ["F2I", "f2i", "ldg.e.128", "BAR.SYNC", "EXIT"])
def test_what_is_read_as_sass(text):
    assert sass_pattern(text)


@pytest.mark.parametrize(
    "text", ["bar.sync", "exit", "ld.global.f32", "POPC.B32", "ADD.F32", "mov.b32 a, b", ""]
)
def test_what_is_left_as_ptx(text):
    assert sass_pattern(text) is None
