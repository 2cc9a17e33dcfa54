"""Main-loop rules on CUTLASS's and Triton's kernels, which a planted fault then breaks."""

import runpy

import pytest

pytestmark = pytest.mark.slow

WARP_SPECIALISED = [
    "expect HGMMA == 4 in main loop",
    "forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop",
    "expect WARPGROUP.DEPBAR == 1 in main loop",
    "forbid @local in loop after USETMAXREG.TRY_ALLOC",
    "limit instructions <= 20 per HGMMA in main loop",
    "forbid @load|@store in main loop",
    "expect UTMALDG == 2 in loop with UTMALDG",
    "forbid STSM[conflicts > 1]",
]
ATTENTION = [
    "expect HGMMA == 8 in main loop",
    "expect MUFU.EX2 <= 4.5 per HGMMA in main loop",
    "expect HGMMA[fed by F2FP] in main loop",
    "forbid @local|LDG in main loop",
    "expect LDGSTS.128 in main loop",
    "forbid LDS*[conflicts > 1]|STS*[conflicts > 1] in main loop",
]


@pytest.fixture(scope="module")
def attention(root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_HOME", str(tmp_path_factory.mktemp("triton")))
        yield runpy.run_path(str(root / "examples/triton/attention.py"))["cubin_for"]


def failing(done):
    assert done.code != 2, done.text
    return [result["rule"] for result in done.results(status="fail")]


def wrong_code(cli, path, *options):
    done = cli("lint", path, "--format", "json", *options)
    findings = (finding for result in done.results() for finding in result.get("findings", ()))
    return [finding["summary"] for finding in findings if finding["group"] == "wrong"]


def known_share(cli, path):
    """Of the shared accesses."""
    shown = cli("show", path, "--annotate").out
    return 1 - shown.count("conflicts unknown") / shown.count("conflicts ")


def test_a_warp_specialised_gemm(cutlass, check, cli, write):
    healthy = cutlass("gemm.cu", "sm_90a")
    assert failing(check(healthy, *WARP_SPECIALISED)) == []
    assert known_share(cli, healthy) >= 0.9
    assert wrong_code(cli, healthy) == []
    wait = "wgmma.wait_group.sync.aligned"
    drained = write("drained.ptx", healthy.read_text().replace(f"{wait} 1", f"{wait} 0").encode())
    assert failing(check(drained, *WARP_SPECIALISED)) == [WARP_SPECIALISED[1]]


def test_a_multistage_gemm(cutlass, check, cli):
    path = cutlass("ampere_gemm.cu", "sm_80")
    rules = (
        "expect HMMA == 64 in main loop",
        "forbid LDSM[conflicts > 1]",
        "every LDSM is LDSM[feeds HMMA]",
    )
    assert failing(check(path, *rules, options="--block 128")) == []
    assert known_share(cli, path) >= 0.9
    assert wrong_code(cli, path, "--block", "128") == []


def test_attention(attention, check, cli, write):
    healthy = write("healthy.cubin", attention(90))
    assert failing(check(healthy, *ATTENTION)) == []
    assert known_share(cli, healthy) >= 0.9
    assert wrong_code(cli, healthy) == []
    unaligned = failing(check(write("unaligned.cubin", attention(90, aligned=False)), *ATTENTION))
    assert set(ATTENTION[3:5]) <= set(unaligned)
