import pytest


def outcomes(cli, ptx, archs):
    found = cli("explain", ptx, "--arch", archs, "--format", "json").json["outcomes"]
    return {" ".join(outcome["archs"]): outcome for outcome in found}


def opcodes(outcome):
    return [text.split()[0] for text in outcome["instructions"]]


def test_equal_archs_are_grouped_without_set_up_code(cli):
    found = outcomes(cli, "cvt.rni.s8.f32", "80,90")
    assert {archs: opcodes(outcome) for archs, outcome in found.items()} == {
        "sm_80 sm_90": ["F2I.S8.NTZ"]
    }


def test_several_lines(cli):
    ptx = "cvt.rni.s32.f32 a, x; cvt.rni.s32.f32 b, y; cvt.pack.sat.s8.s32.b32 d, a, b, 0;"
    found = outcomes(cli, ptx, "80,90")
    assert opcodes(found["sm_90"]) == ["F2IP.S8.F32.NTZ"]
    assert opcodes(found["sm_80"]).count("F2I.NTZ") == 2


def test_unsupported_and_emulated(cli):
    found = outcomes(cli, "cvt.rn.satfinite.e4m3x2.f32", "80,90")
    assert "sm_89" in found["sm_80"]["unsupported"]
    assert not found["sm_90"]["emulated"]
    assert outcomes(cli, "div.u64", "90")["sm_90"]["emulated"]
    assert cli("explain", "cvt.rn.satfinite.e4m3x2.f32", "--arch", "80").code == 1


@pytest.mark.parametrize(
    ("ptx", "opcode"),
    [
        ("ld.global.nc.v4.f32", "LDG.E.128"),
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", "HMMA"),
    ],
)
def test_an_emitted_probe_passes_as_written(cli, tmp_path, ptx, opcode):
    assert cli("explain", ptx, "--arch", "90", "--emit-probe", "--output", "p.cu").code == 0
    assert f"// sass: expect {opcode}" in (tmp_path / "p.cu").read_text()
    assert cli("check", "p.cu").code == 0


@pytest.mark.parametrize("ptx", ["", "frobnicate.f32", "add.f32 a,;"])
def test_nonsense_is_refused(cli, ptx):
    assert cli("explain", ptx).code == 2


@pytest.mark.parametrize(
    ("ptx", "opcode"),
    [("shfl.sync.bfly.b32", "SHFL"), ("bar.sync", "BAR"), ("cp.async.cg.shared.global", "LDGSTS")],
)
def test_fillers_and_the_copy_for_a_diverged_warp_are_left_out(cli, ptx, opcode):
    shown = [each.split(".")[0] for each in opcodes(outcomes(cli, ptx, "90")["sm_90"])]
    assert [each for each in shown if each != "WARPSYNC"] == [opcode]
    assert cli("explain", ptx, "--arch", "90", "--emit-probe", "--output", "p.cu").code == 0
    assert cli("check", "p.cu").code == 0


def test_an_operand_that_is_only_read_becomes_an_argument(cli):
    assert "(unsigned a0)" in cli("explain", "nanosleep.u32", "--arch", "90", "--emit-probe").out


def test_it_names_the_form_that_is_needed(cli):
    assert "needs sm_90a" in cli("explain", "wgmma.fence.sync.aligned", "--arch", "90").out
