import subprocess
import sys

import pytest

from sassprobe.catalogue.index import Index


def recipes(cli, *arguments):
    return cli("find", *arguments, "--format", "json").json["recipes"]


def names(cli, *arguments):
    return [recipe["name"] for recipe in recipes(cli, *arguments)]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("int8", "pack_s8"),
        ("INT8", "dot4_s8"),
        ("division", "div_by_constant"),
        ("dividing", "div_u64"),
        ("pack half", "pack_f16"),
        ("bank conflicts", "transpose_tile_padded"),
        ("float to fp8", "pack_e4m3"),
        ("popcount", "count_ones"),
    ],
)
def test_words_find_their_recipe_among_the_first(cli, query, name):
    assert name in names(cli, *query.split())
    assert names(cli, query) == names(cli, *query.split())


def test_a_name_gives_that_recipe_alone(cli):
    assert names(cli, "pack_s8") == ["pack_s8"]


def test_the_other_matches_are_named_and_all_prints_them(cli):
    assert "div_f64" not in names(cli, "division")
    assert "div_f64" in cli("find", "division").out
    assert "div_f64" in names(cli, "division", "--all")


def test_words_keep_to_the_arch(cli):
    (recipe,) = recipes(cli, "pack_s8", "--arch", "sm_80")
    assert (recipe["archs"], recipe["found"]["F2I.NTZ"]) == (["sm_75", "sm_80"], 2)


def test_an_opcode_in_lower_case_is_still_a_pattern(cli):
    assert recipes(cli, "vote") == recipes(cli, "VOTE")


def test_a_trap_is_followed_by_its_cure(cli):
    out = cli("find", "pack_s8_scalar").out
    assert out.index("// Cure: `pack_s8`") < out.index(" pack_s8_scalar(") < out.index(" pack_s8(")
    (trap,) = recipes(cli, "pack_s8_scalar")
    assert [cure["found"] for cure in trap["cures"]] == [{"F2IP.S8.F32.NTZ": 1}]


def test_a_cure_for_another_arch_is_only_named(cli):
    (trap,) = recipes(cli, "mma_e4m3_m16n8k32", "--arch", "sm_90a")
    assert "tcgen05_mma_f8" in trap["cure"]
    assert [cure["name"] for cure in trap["cures"]] == ["wgmma_m64n8_e4m3"]


@pytest.mark.parametrize(
    ("name", "instructions"),
    [("dot4_s8", ["dp4a.s32.s32"]), ("fma_f16x2", ["fma.rn.f16x2"]), ("pack_s8", None)],
)
def test_an_intrinsic_comes_with_its_ptx(cli, name, instructions):
    ptx = recipes(cli, name)[0]["ptx"]
    assert (ptx and [line.split()[0] for line in ptx["lines"]]) == instructions
    assert ("// Its PTX for sm_90:" in cli("find", name).out) == bool(instructions)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "rule"), [("HFMA2.BF16_V2", "expect HFMA2.BF16_V2"), ("division", "forbid DMUL")]
)
def test_what_it_prints_can_be_pasted(cli, check, write, query, rule):
    found = cli("find", query, "--arch", "sm_90")
    assert found.code == 0
    assert "calls per clock per SM" in found.out
    assert check(write("pasted.cu", found.out), rule, options="--arch sm_90").code == 0


@pytest.mark.slow
def test_verify_compiles_the_recipes_again(cli, monkeypatch):
    command = "find", "F2IP.U8", "--arch", "sm_86", "--verify", "--format", "json"
    done = cli(*command)
    assert (done.code, done.json["remarks"][-1].startswith("verified: 3 passed")) == (0, True)
    by_name = "find", "pack_u8", "--arch", "sm_86", "--verify"
    assert cli(*by_name).code == 0

    index = Index.load()  # as it would be after a compiler had stopped fusing
    outdated = [r._replace(code=r.code.replace("_rn(lo)", "_rn(-lo)")) for r in index.recipes]
    monkeypatch.setattr(Index, "load", lambda: index._replace(recipes=outdated))
    done = cli(*command)
    assert (done.code, "pack_u8" in done.json["remarks"][0]) == (1, True)
    assert cli(*by_name).code == 1


@pytest.mark.slow
def test_verify_takes_in_the_cures(cli):
    done = cli("find", "pack_s8_scalar", "--arch", "sm_86", "--verify")
    assert (done.code, "verified: 2 passed" in done.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("F2IP --arch sm_80", 1, "it starts at sm_86"),
        ("RED --arch sm_90", 1, "RED is called REDG"),
        ("F2IP.S4", 1, "nearest, with recipes: F2IP."),
        ("F2PI", 2, "did you mean F2I"),
        ("f2pi", 2, "did you mean F2I"),
        ("F2PI.S8", 2, "did you mean F2I"),
        ("FMA", 0, "did you mean FFMA"),
        ("divison", 2, "did you mean division"),
        ("int8 printf", 1, "a recipe must have every word"),
        ("tcgen05_copy --arch sm_80", 1, "there are recipes for sm_100a"),
        ("cvt.rni.s8.f32", 2, "sassprobe explain"),
        ("the", 2, "nothing to look for"),
    ],
)
def test_it_says_what_is_near(cli, arguments, code, said):
    done = cli("find", *arguments.split())
    assert (done.code, said in done.text) == (code, True), done.text


@pytest.mark.parametrize("command", ["find int8", "explain F2I"])
def test_a_look_up_loads_no_compiler(command):
    program = (
        f"import sys; from sassprobe.cli.group import run; run({command.split()});"
        "assert not {'sassprobe.toolkit.discover', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
