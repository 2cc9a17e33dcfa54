"""`--assemble-ptx`, and toolkits that have only ptxas."""

import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

import sassprobe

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


def test_sass_that_the_gpu_would_prefer_is_named(fat, cli, write):
    write("sassprobe.toml", "assemble_ptx = true")
    done = cli("check", fat("-arch=sm_80"), "--arch", "89", "--rule", "expect EXIT")
    assert (done.code, "would run its sm_80 SASS" in done.out) == (0, True)


def test_ptxas_alone_takes_ptx_and_no_cuda(fat, check, tritons_ptxas):
    file, cuda = fat("-arch=compute_80"), f"--cuda {tritons_ptxas} --arch 120"
    done = check(file, "forbid @fp64", options=f"--assemble-ptx {cuda}")
    assert (done.code, sorted(done.json["tools"])) == (1, ["nvdisasm", "ptxas"])
    done = check("k.cu", "forbid @fp64", options=cuda)
    assert (done.code, "has ptxas but no nvcc" in done.text) == (2, True)
