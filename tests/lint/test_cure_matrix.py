"""Each cure works wherever lint offers it: on each arch, and under the flags that defeat cures.

CURE_MATRIX=all tries every arch with every flag, which takes a few minutes.
"""

import os

import pytest
from cure_matrix import FOLDER, as_kernels, joined

from sassprobe.catalogue.cures import cures

pytestmark = pytest.mark.slow

ARCHS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100a", "sm_120"]
FLAGS = ["-use_fast_math", "-rdc=true", "-DDEPENDENT_LAUNCH"]
CONFIGURATIONS = [(arch, "") for arch in ARCHS]
if os.environ.get("CURE_MATRIX") == "all":
    CONFIGURATIONS += [(arch, flag) for arch in ARCHS for flag in FLAGS]
else:
    CONFIGURATIONS += [("sm_90a", flag) for flag in FLAGS]
    CONFIGURATIONS += [(arch, " ".join(FLAGS)) for arch in ("sm_86", "sm_100a")]
# Where a fault must be found, if that is not on sm_90a.
HOMES = {
    "pack_f16": "sm_120",
    "pack_bf16": "sm_120",
    "fp8_convert": "sm_80",
    "reduce_floats": "sm_100a",
    "matching_guard": "sm_90",
}
# What a cure may bring in its turn: spills, or shuffles that sm_100a has an instruction for.
MAY_BRING = {"bound_the_block": "local-memory", "swap_once": "warp-reduce"}
SECOND_CURES = ("swizzle_columns", "carry_the_remainder")
ELSEWHERE = ("fewer_stages",)  # its fault is in its launch


@pytest.mark.parametrize(("arch", "flags"), CONFIGURATIONS)
def test_a_cure_that_is_offered_works(cli, write, arch, flags):
    text = as_kernels(joined(kept=["block"]))
    source = write("cures.cu", text)
    done = cli("lint", source, "--arch", arch, "--format", "json", "--", "-w", *flags.split())
    results = {(r["kernel"], r["rule"].removeprefix("lint ")): r for r in done.results()}
    faults = []
    for name, cure in cures().items():
        findings = results.get((f"{name}_before", cure.check), {}).get("findings", ())
        is_offered = any(cure.after.about in finding["cure"] for finding in findings)
        is_offered |= bool(findings) and name in SECOND_CURES
        is_offered &= not (name == "honoured_setmaxnreg" and "-rdc" in flags)  # as its finding says
        is_home = (arch, flags) == (HOMES.get(name, "sm_90a"), "") and name not in ELSEWHERE
        after = results.get((f"{name}_after", cure.check), {"status": "absent"})
        failed = {
            check
            for (kernel, check), result in results.items()
            if kernel == f"{name}_after" and result["status"] == "fail"
        } - {MAY_BRING.get(name)}
        if is_home and not is_offered:
            faults.append(f"{name} is not offered")
        elif is_offered and (after["status"] != "pass" or after.get("findings") or failed):
            faults.append(f"{name} is {after['status']}, and fails {failed}")
    assert not faults, faults


def test_the_cure_for_a_lost_setmaxnreg_works_but_for_rdc(cli, write):
    text = as_kernels((FOLDER / "compiler_remark.cu").read_text().replace("// sass:", "//"))
    cured = write("cured.cu", text.replace("(384)", "(384, 1)"))
    command = "lint", "compiler-remark", "--arch", "sm_90a"
    bystander = "__global__ void bystander(float* x) { x[threadIdx.x] = 1; }"
    done = cli(*command, write("a.cu", f"{text}\n{bystander}"), "--format", "json")
    assert [r["kernel"] for r in done.results(status="fail")] == ["honoured_setmaxnreg_before"]
    assert cli(*command, cured, "--", "-use_fast_math", "-DDEPENDENT_LAUNCH").code == 0
    assert "Under -rdc" in " ".join(cli(*command, cured, "--", "-rdc=true").out.split())


def test_what_a_cure_says_of_its_results_holds_under_fast_math(check, write):
    """Without the flag, `sassprobe check probes` makes these proofs on every arch."""
    source = write("cures.cu", joined(kept=["proves"]))
    done = check(source, options="--arch sm_90a -- -w -use_fast_math")
    failed = [r["kernel"] for r in done.results() if r["status"] in ("fail", "error")]
    assert failed == []
    assert len(done.results(status="pass")) > 20
