import pytest

from sassprobe.catalogue import assembling
from sassprobe.toolkit.nvcc import CompileError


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


@pytest.mark.slow
def test_unsupported_and_emulated(cli):
    found = outcomes(cli, "cvt.rn.satfinite.e4m3x2.f32", "80,90")
    assert "sm_89" in found["sm_80"]["unsupported"]
    assert not found["sm_90"]["emulated"]
    assert outcomes(cli, "div.u64", "90")["sm_90"]["emulated"]
    assert cli("explain", "cvt.rn.satfinite.e4m3x2.f32", "--arch", "80").code == 1


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ptx", "opcode"),
    [("shfl.sync.bfly.b32", "SHFL"), ("bar.sync", "BAR"), ("cp.async.cg.shared.global", "LDGSTS")],
)
def test_fillers_and_the_copy_for_a_diverged_warp_are_left_out(cli, ptx, opcode):
    shown = [each.split(".")[0] for each in opcodes(outcomes(cli, ptx, "90")["sm_90"])]
    assert [each for each in shown if each != "WARPSYNC"] == [opcode]
    assert cli("explain", ptx, "--arch", "90", "--emit-probe", "--output", "p.cu").code == 0
    assert cli("check", "p.cu", "--arch", "90").code == 0


@pytest.mark.slow
def test_an_operand_that_is_only_read_becomes_an_argument(cli):
    assert "(unsigned a0)" in cli("explain", "nanosleep.u32", "--arch", "90", "--emit-probe").out


def test_it_names_the_form_that_is_needed(cli):
    assert "needs sm_90a" in cli("explain", "wgmma.fence.sync.aligned", "--arch", "90").out


SCALED = "row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ptx", "lacking", "having", "sass"),
    [
        ("atom.global.cas.b128", "80", "90", "ATOMG.E.CAS.128"),
        ("atom.shared.exch.b128", "80", "90", "ATOMS.EXCH.128"),
        (f"mma.sync.aligned.m16n8k64.{SCALED}", "90a", "120a", "OMMA.SF.16864"),
        (f"mma.sp::ordered_metadata.sync.aligned.m16n8k128.{SCALED}", "120", "120a", "OMMA.SF.SP"),
        ("wgmma.mma_async.sp.sync.aligned.m64n8k32.f32.f16.f16", "100a", "90a", "HGMMA.SP"),
        ("tcgen05.ld.sync.aligned.16x256b.x2.b32", "120a", "100a", "LDTM"),
        ("tcgen05.mma.sp.cta_group::1.kind::f16", "90a", "100a", "UTCHMMA"),
        ("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8", "90", "100a", "LDSM.8"),
        ("st.bulk.weak.shared::cta", "90", "100", "UMEMSETS"),
    ],
)
def test_it_is_unsupported_only_where_the_arch_lacks_it(cli, ptx, lacking, having, sass):
    found = outcomes(cli, ptx, f"{lacking},{having}")
    assert any(sass in text for text in found[f"sm_{having}"]["instructions"])
    assert found[f"sm_{lacking}"]["unsupported"]
    assert [outcome["error"] for outcome in found.values()] == [None, None]


@pytest.mark.slow
def test_a_probe_of_128_bit_operands_passes_as_written(cli):
    arguments = "atom.global.cas.b128", "--arch", "90", "--emit-probe", "--output", "p.cu"
    assert (cli("explain", *arguments).code, cli("check", "p.cu").code) == (0, 0)


@pytest.fixture
def ptxas_fails(monkeypatch):
    def arrange(said, on):
        compile_source = assembling.compile_source

        def failing(toolkit, path, arch, flags, text):
            if on(arch):
                raise CompileError(f"ptxas cannot assemble it for {arch}:\n{said}", said)
            return compile_source(toolkit, path, arch, flags, text)

        monkeypatch.setattr(assembling, "compile_source", failing)

    return arrange


@pytest.mark.parametrize(
    "said",
    [
        "Segmentation fault",
        "",
        "ptxas fatal   : (C7907) Internal compiler error.",
        "ptxas in.ptx, line 2; error   : Unsupported .target 'sm_90'",
    ],
)
def test_any_other_failure_of_ptxas_is_an_error(cli, ptxas_fails, said):
    ptxas_fails(said, on=lambda arch: arch.number == 90)
    done = cli("explain", "add.f32", "--arch", "80,90")
    assert (done.code, "sm_90: error" in done.out, "FADD" in done.out) == (2, True, True)
    assert outcomes(cli, "add.f32", "90")["sm_90"]["unsupported"] is None
    assert cli("explain", "add.f32", "--arch", "80,90", "--emit-probe").code == 2


def test_a_crash_on_every_arch_is_named(cli, ptxas_fails):
    ptxas_fails("Segmentation fault", on=lambda arch: True)
    done = cli("explain", "add.f32")
    assert (done.code, "ptxas crashed (Segmentation fault)" in done.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ptx", "said"),
    [
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", "write its operands out"),
        ("tcgen05.ld.sync.aligned.32x32b.x2.b32 {a, b, c}, [p]", "ptxas does not take"),
    ],
)
def test_wrong_operands_are_an_error_even_on_an_arch_that_lacks_it(cli, ptx, said):
    done = cli("explain", ptx, "--arch", "90")
    assert (done.code, said in done.err, "unsupported" in done.text) == (2, True, False)


@pytest.mark.slow
def test_it_says_why_ptxas_dropped_an_instruction(cli):
    done = cli("explain", "setmaxnreg.inc.sync.aligned.u32", "--arch", "90a")
    assert "'setmaxnreg' ignored" in done.out
