"""Conflicts and sectors against Nsight Compute's counters, and divergence."""

import json
import math
from collections import Counter
from pathlib import Path

import pytest

import sassprobe
from sassprobe.analysis import access_costs
from sassprobe.analysis.body import Body
from sassprobe.isa import banks
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.sass.launch import Block

LANES = Path(__file__).parents[1] / "data" / "lanes"
COUNTERS = json.loads((LANES / "hopper-counters.json").read_text())["patterns"]
ROWS = json.loads((LANES / "hopper-tables.json").read_text())["rows"]


def only_access(function, opcode):
    body = Body(function)
    found = [i for i in body.code.select(OpcodeSet([opcode])) if i.predicate != "!PT"]
    return body, body.sites(found[0])[0]


@pytest.fixture(scope="module")
def kernels(cubin):
    return {f.name: f._function for f in sassprobe.load(cubin("lanes/patterns.cu")).functions}


def holds(measured, cases, counted):
    """In a loop, each trip is one of the cases."""
    warps = -(-math.prod(counted["block"]) // 32)
    totals, trips = list(map(sum, cases)), counted["executions"] // warps
    return min(totals) * trips <= measured <= max(totals) * trips


@pytest.mark.parametrize("name", COUNTERS)
def test_against_the_counters(kernels, name):
    counted = COUNTERS[name]
    body, site = only_access(kernels[name], counted["opcode"])
    lanes = body.lanes_of(Block(*counted["block"]))
    if "wavefronts" in counted:
        cases = access_costs.wavefronts(lanes, site)
        needed = [[warp.needed for warp in case] for case in cases]
        assert len(set(map(sum, needed))) == 1
        assert holds(counted.get("hardware_wavefronts", counted["wavefronts"]), needed, counted)
        if counted.get("hardware_wavefronts") in (None, counted["wavefronts"]):
            assert holds(counted["ideal"], [[w.ideal for w in case] for case in cases], counted)
    # For cp.async.cg, the counter has the sectors moved, which depend on the shared side too.
    if "sectors" in counted and "128cg" not in name:
        sectors = access_costs.sectors_by_warp(lanes, site)
        assert len(set(map(sum, sectors))) == 1 or "loop" in name
        assert holds(counted["sectors"], sectors, counted)


def test_against_the_counters_for_irregular_addresses(kernels):
    """The source page miscounts wide loads whose lanes pair up. A few cp.async are our misses."""
    wrong = Counter()
    for row in ROWS:
        name = next(name for name in COUNTERS if name.startswith(f"{row['access']}_"))
        body, site = only_access(kernels[name], COUNTERS[name]["opcode"])
        access = access_costs.shared_access(body.operations[site.number])
        index, source = (
            {lane: n * access.size for lane, n in enumerate(row.get(key, ())) if n is not None}
            for key in ("index", "source")
        )
        if banks.wavefronts(access, index, source or None).needed != row["wavefronts"]:
            wrong["cp.async" if source else row["access"]] += 1
    assert wrong.keys() == {"lds64", "lds128", "cp.async"}
    assert (wrong["lds64"] + wrong["lds128"], wrong["cp.async"]) == (21, 5)


@pytest.fixture
def verdict(check, write):
    def of(statements, rule, block="128"):
        source = f"""
            __global__ void k(float* out, const int* in, int n) {{
              __shared__ float tile[4096];
              const int x = threadIdx.x, y = threadIdx.y;
              {statements}
            }}"""
        options = f"--arch sm_90 --block {block}" if block else "--arch sm_90"
        (result,) = check(write("k.cu", source), rule, options=options).results()
        return result

    return of


@pytest.mark.parametrize(
    ("index", "said"),
    [("in[x]", "is loaded by LDG.E at 0x"), ("x * n", "multiplies a lane's number by a run-time")],
)
def test_an_address_that_is_not_known_is_an_error(verdict, index, said):
    code = f"tile[x] = n; __syncthreads(); out[x] = tile[{index}];"
    result = verdict(code, "forbid LDS[conflicts > 1]")
    assert (result["status"], said in result["message"]) == ("error", True)


@pytest.mark.parametrize(("block", "status"), [("32,4", "pass"), ("16,8", "fail")])
def test_the_block_decides(verdict, block, status):
    code = "tile[x] = n; __syncthreads(); out[x] = tile[32 * y + x];"
    assert verdict(code, "forbid LDS[conflicts > 1]", block)["status"] == status


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("if (x < 64) { out[x] = 1; __syncthreads(); } out[x + 512] = 2;", "fail"),
        ("if (in[x]) { out[x] = 1; __syncthreads(); } out[x + 512] = 2;", "fail"),
        ("for (int i = x; i < n; i += 128) { out[i] = 1; __syncthreads(); } out[0] = 2;", "fail"),
        ("if (x < 128) { out[x] = 1; __syncthreads(); } out[x + 512] = 2;", "pass"),
        ("if (blockIdx.x < n) { out[x] = 1; __syncthreads(); } out[x + 512] = 2;", "pass"),
        ("if (x >= n) return; out[x] = 1; __syncthreads(); out[x + 512] = 2;", "pass"),
        ("if (in[x]) out[x] = sinf(out[x]); __syncthreads(); out[x + 512] = 2;", "pass"),
    ],
)
def test_divergence(verdict, code, status):
    assert verdict(code, "forbid BAR[divergent]")["status"] == status


@pytest.mark.parametrize(
    ("code", "rule", "status"),
    [
        (
            "if (x < 128) { out[x] = 1; __syncthreads(); } out[x + 512] = 2;",
            "BAR[divergent]",
            "error",
        ),
        (
            "if (x >= 128) tile[32 * x % 4096] = n; __syncthreads(); *out = tile[n];",
            "STS[conflicts > 1]",
            "fail",
        ),
    ],
)
def test_an_assumed_block_hides_no_code(verdict, code, rule, status):
    assert verdict(code, f"forbid {rule}", block="")["status"] == status


def test_accesses_with_one_base_are_told_apart_by_what_matters(check, write, listing):
    code = """S2R R0, SR_TID.X; SHF.L.U32 R2, R0, 0x2, RZ; LDS R4, [R2]; LDS R5, [R2+0x80];
        SHF.L.U32 R2, R0, 0x7, RZ; LDS R6, [R2]; ISETP.EQ.AND P0, PT, R0, RZ, PT;
        @P0 LDS R7, [R2]; EXIT"""
    path = write("a.sass", listing({"f": code}))
    (result,) = check(path, "forbid LDS[conflicts > 1]", options="--block 32").results()
    assert result["found"] == 1
