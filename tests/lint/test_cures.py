"""Every check has a cure and a page, and Triton's findings get Triton's cures."""

import re
import runpy
from pathlib import Path

import pytest

from sassprobe.catalogue.cures import cures
from sassprobe.catalogue.reference import reference
from sassprobe.lint.registry import all_checks

ROOT = Path(__file__).parents[2]
IN_TRITON = {
    "f2i": "slow-convert",
    "fp64": "stray-fp64",
    "division": "division",
    "div64": "division",
    "spill": "local-memory",
    "unaligned": "narrow-access",
    "narrow": "narrow-access",
    "tail": "narrow-access",
    "total": "contended-atomic",
    "own_maximum": "warp-reduce",
    "strided": "uncoalesced",
    "cas": "atomic-loop",
    "fp8": "emulated",
    "early_load": "load-before-wait",
}


def test_every_check_has_a_file_a_reason_and_a_cure():
    files = {
        path.stem.replace("_", "-") for path in (ROOT / "sassprobe/lint/checks").glob("[a-z]*.py")
    }
    assert files == set(all_checks()) == {cure.check for cure in cures().values()}
    assert all(len(check.reason.split("\n\n")) == 2 for check in all_checks().values())


def test_an_example_is_one_function_with_its_own_comment():
    for name, cure in cures().items():
        assert not cure.before.about.startswith(("The cure", "Cures")), name
        assert "// sass:" not in cure.before.code + cure.after.code, name


def test_the_manuals_reference_is_current():
    """Run `make reference` if this fails."""
    assert (ROOT / "docs/checks.md").read_text() == reference()


@pytest.fixture(scope="module")
def triton_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_HOME", str(tmp_path_factory.mktemp("triton")))
        yield


@pytest.fixture(scope="module")
def in_triton(data, triton_home):
    return runpy.run_path(str(data / "triton_faults.py"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "check"), IN_TRITON.items())
def test_tritons_forms(cli, write, in_triton, name, check):
    bad, good = (
        write(f"{side}.cubin", in_triton["compiled"](f"{name}_{side}").asm["cubin"])
        for side in ("bad", "good")
    )
    (found,) = cli("lint", bad, "--format", "json").results(rule=f"lint {check}")
    finding = found["findings"][0]
    assert finding["file"].endswith("triton_faults.py")
    assert any(cure.triton.about in finding["cure"] for cure in cures().values() if cure.triton)
    assert finding["code"] and "__" not in finding["code"]
    assert cli("lint", good).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in cures() if re.match("pack_[su]8", name)])
def test_tritons_packing_can_be_pasted(check, write, in_triton, name):
    import triton

    cure = "\n".join(f"    {line}" for line in cures()[name].triton.code.splitlines())
    head = "import triton, triton.language as tl\n@triton.jit\ndef k(p, q):\n"
    load = "    at = tl.arange(0, 1024)\n    x = tl.load(p + at)\n"
    kernel = runpy.run_path(str(write("k.py", f"{head}{load}{cure}\n    tl.store(q + at, y)\n")))[
        "k"
    ]
    source, _ = in_triton["case"](kernel, "*fp32 *i8" if "s8" in name else "*fp32 *u8")
    cubin = triton.compile(source, target=in_triton["GPUTarget"]("cuda", 90, 32)).asm["cubin"]
    assert check(write("k.cubin", cubin), "expect F2IP == 4", "forbid F2I", "lint").code == 0
