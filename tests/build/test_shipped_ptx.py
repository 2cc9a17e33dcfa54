"""`--assemble-ptx`, and toolkits that have only ptxas."""

import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

import sassprobe
from sassprobe.build.driver import choice_for
from sassprobe.build.ptxas_options import parse_options
from sassprobe.isa.arch import Arch

SOURCE = """\
    __global__ void k(float* x) {
    #if __CUDA_ARCH__ == 800
      *x *= 0.1;
    #endif
      float v[48];
      for (int i = 0; i < 48; ++i) v[i] = ((volatile float*)x)[i];
      for (int i = 0; i < 48; ++i) ((volatile float*)x)[i] = v[47 - i];
    }
    """


@pytest.fixture
def fat(toolkit, write):
    def build(flags):
        path = write("k.cu", SOURCE)
        command = [toolkit.compiler.nvcc.path, "-fatbin", "k.cu", *flags.split()]
        subprocess.run(command, check=True, cwd=path.parent)
        return "k.fatbin"

    return build


@pytest.fixture
def tritons_ptxas():
    return next(Path(f.locate()) for f in files("triton") if f.name == "ptxas-blackwell")


def test_each_arch_gets_the_newest_ptx_that_fits(fat, check):
    ptx = (f"-gencode arch=compute_{n},code=compute_{n}" for n in ("80", "89", "90a"))
    file = fat(" ".join(ptx))
    done = check(file, "forbid @fp64", options="--assemble-ptx --arch 86,90,120")
    found = {r["arch"]: (r["status"], r["assembled"].split()[-1]) for r in done.results()}
    assert found == {
        "sm_86": ("fail", "sm_80"),
        "sm_90a": ("pass", "sm_90a"),
        "sm_120": ("pass", "sm_89"),
    }
    assert "this toolkit's ptxas" in done.json["warnings"][0]
    assert check(file, "forbid @fp64", options="--assemble-ptx --arch 75").code == 2


def test_the_fatbins_options_reach_ptxas(fat, cli):
    def registers(flags):
        with pytest.warns(UserWarning, match="a driver has its own"):
            module = sassprobe.load(fat(f"-arch=compute_90 {flags}"), assemble_ptx=True)
        return module.functions[0].registers

    assert registers("-maxrregcount=32") <= 32 < registers("")


def test_sass_that_the_gpu_would_prefer_is_what_is_checked(fat, check, write):
    write("sassprobe.toml", "assemble_ptx = true")
    file = fat("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_75,code=compute_75")
    done = check(file, "forbid @fp64", options="--arch 89,90")
    assert {r["arch"]: r["status"] for r in done.results()} == {"sm_89": "fail", "sm_90": "pass"}
    assert "would run its sm_80 SASS" in done.json["warnings"][1]


def test_ptxas_alone_takes_ptx_and_no_cuda(fat, check, tritons_ptxas):
    file, cuda = fat("-arch=compute_80"), f"--cuda {tritons_ptxas} --arch 120"
    done = check(file, "forbid @fp64", options=f"--assemble-ptx {cuda}")
    assert (done.code, sorted(done.json["tools"])) == (1, ["nvdisasm", "ptxas"])
    done = check("k.cu", "forbid @fp64", options=cuda)
    assert (done.code, "has ptxas but no nvcc" in done.text) == (2, True)


def test_an_option_that_cannot_be_used_is_an_error(fat, check, write):
    write("more.txt", "-O1")
    file = fat("-arch=compute_90 -Xptxas -flcm=cg,-optf=more.txt")
    done = check(file, "expect LDG", options="--assemble-ptx")
    (error,) = done.results(status="error")
    assert "without `-optf=more.txt`," in error["message"]


def test_options_are_used_or_named_unless_they_change_no_code():
    used = "-O2 -flcm=cg --force-store-cache wt --maxntid=32,4 --fmad false -opt-fp-atomics -g"
    idle = "-v --warn-on-spills -Werror --generate-line-info"
    left_out = ("-o x.cubin", "--options-file=a", "-e ../x", "-c extra.ptx", "--new-option")
    options = parse_options(f" {used} {idle} {' '.join(left_out)} \0")
    assert options == (tuple(used.split()), left_out)


@pytest.mark.parametrize(
    ("gpu", "sass", "ptx", "chosen"),
    [
        ("89", "80 86 90", "75", "SASS sm_86 as sm_89"),
        ("87", "80", "80", "PTX sm_80 as sm_87"),
        ("103", "100f", "100", "SASS sm_100f as sm_103f"),
        ("103", "100a", "90 100f 100a", "PTX sm_100f as sm_103f"),
        ("100", "90", "100 100f 100a", "PTX sm_100a as sm_100a"),
        ("90a", "90", "90a", None),
        ("90a", "80", "80", None),
        ("75", "80", "80", None),
    ],
)
def test_the_drivers_choice(gpu, sass, ptx, chosen):
    choice = choice_for(Arch.parse(gpu), *(list(map(Arch.parse, t.split())) for t in (sass, ptx)))
    said = choice and f"{'PTX' if choice.is_ptx else 'SASS'} {choice.arch} as {choice.runs_as}"
    assert said == chosen


def test_only_a_waiver_that_names_a_dropped_arch_excuses_it(fatbin, cli, write):
    gate = f'[[gate]]\ntargets = ["{fatbin}"]\narchs = ["90", "100"]\nrules = ["expect EXIT"]\n'
    waiver = '[[waiver]]\nrule = "unchecked"\nwhy = "some of it ships as PTX"\n'
    for condition, code in (("", 2), ('on = "sm_100"', 0)):
        write("sassprobe.toml", gate + waiver + condition)
        assert cli("check").code == code
