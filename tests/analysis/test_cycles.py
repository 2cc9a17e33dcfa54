import json
import sys
from dataclasses import replace

import pytest

import sassprobe
from sassprobe.analysis.cycles import prediction
from sassprobe.isa import timing
from sassprobe.isa.arch import Arch
from sassprobe.measure import calibration, microbenchmarks, timed_loops


@pytest.fixture
def loop(cli, cubin):
    def main_loop(kernel, *options, arch="sm_90"):
        arguments = cubin("timed.cu", arch), "--kernel", kernel, "--block", "128", *options
        return cli("cycles", *arguments, "--format", "json").json["functions"][0]["loops"][0]

    return main_loop


@pytest.fixture
def limit(check, cubin):
    def result(kernel, rule, options="--warps 16", arch="sm_90"):
        outcome = check(cubin("timed.cu", arch), rule, options=f"--kernel {kernel} {options}")
        return outcome.results(kernel=kernel)[0] | {"warnings": outcome.json["warnings"]}

    return result


@pytest.fixture(scope="module")
def accuracy(root):
    sys.path.insert(0, str(root / "benchmarks" / "cycles"))
    import accuracy

    sys.path.pop(0)
    return accuracy


@pytest.mark.slow
def test_the_targets_hold_on_loops_that_the_model_was_not_fitted_to(accuracy):
    rows = list(accuracy.comparisons(accuracy.kept()["loops"]))
    small = [row for row in rows if row["set"] != "tile"]
    tiles = [row for row in rows if row["set"] == "tile"]
    assert len({row["name"] for row in small}) >= 200 and len(tiles) >= 20
    median, mean, within = accuracy.accuracy(small)
    assert median <= 0.025 and mean <= 0.04 and within >= 0.9
    assert accuracy.accuracy(tiles)[0] <= 0.15
    right, total = accuracy.pairs(rows)
    assert total >= 30 and right >= 0.95 * total


def test_the_kept_traces_are_what_the_analyses_find_today(accuracy, root, toolkit):
    from sassprobe.toolkit.compile import compile_source

    kept = accuracy.kept()
    cubin = compile_source(toolkit, root / "benchmarks/cycles/work_exchange.cu", Arch(90)).cubin
    if toolkit.versions()["nvcc"] != kept["tools"]["nvcc"]:
        pytest.skip("another nvcc made the kept loops")
    traces = {loop["name"]: loop["trace"] for loop in kept["loops"]}
    found = timed_loops.main_loops(cubin, toolkit)
    assert len(found) > 10
    for name, trace in found.items():
        assert accuracy.record("work", name, trace, {})["trace"] == traces[name], name


def test_f2i_is_named_as_the_bound_and_the_gain_of_f2ip_is_foreseen(loop):
    slow, fast = loop("with_f2i", "--warps", "16"), loop("with_f2ip", "--warps", "16")
    assert slow["bound"] == {"kind": "pipe", "unit": "xu", "text": "the xu pipe (F2I)"}
    assert slow["loads"]["xu"] == 8 * 8 * 4 and "__float2int_rn" in slow["lines"][0]["text"]
    assert fast["cycles"] < slow["cycles"] / 2.5
    assert slow["gains"][0]["cycles"] == pytest.approx(fast["cycles"], rel=0.3)
    assert fast["gains"] == []


@pytest.mark.parametrize(
    ("kernel", "warps", "kind"),
    [
        ("chain", 4, "chain"),
        ("issue", 16, "issue"),
        ("conflicts", 16, "conflicts"),
        ("stream", 4, "wait"),
    ],
)
def test_the_bound(loop, kernel, warps, kind):
    found = loop(kernel, "--warps", warps)
    assert found["bound"]["kind"] == kind
    assert sum(line["cycles"] for line in found["lines"]) == pytest.approx(found["cycles"], rel=0.1)


def test_more_warps_help_a_chain_and_not_a_full_pipe(loop):
    chain, full = loop("chain", "--warps", "4"), loop("conflicts", "--warps", "16")
    assert chain["more_warps"][0] == {
        "warps": 8,
        "cycles": pytest.approx(chain["cycles"], rel=0.05),
    }
    assert full["more_warps"][0] == {
        "warps": 32,
        "cycles": pytest.approx(2 * 4 * 32 * 16, rel=0.02),
    }
    assert full["gains"][0]["cycles"] < full["cycles"] / 10


def test_what_is_assumed_is_said(loop):
    stream, branches = loop("stream"), loop("branches")
    assert (stream["warps"], stream["warps_from"]) == (64, "occupancy")
    assert stream["global_bytes"] == 64 * 128 and "assumed to be in L2" in stream["assumptions"][0]
    assert [branch["avoids_rare_code"] for branch in branches["branches"]] == [False, True]
    assert 40 < branches["instructions"] < 70  # with the FMAs, and without the slow division


def test_an_opcode_that_the_model_lacks_is_an_error(cli, cubin, limit):
    outcome = cli("cycles", cubin("timed.cu"), "--kernel", "sleeps")
    assert outcome.code == 2 and "does not know NANOSLEEP" in outcome.out
    assert limit("sleeps", "limit cycles <= 100000")["status"] == "error"
    assert cli("cycles", cubin("timed.cu"), "--kernel", "straight").code == 0


def test_a_listing_needs_its_hex(check, listing, write):
    text = listing({"f": "FADD R0, R0, R1; @P0 BRA 0x0; EXIT"})
    (result,) = check(write("f.sass", text), "limit cycles <= 100").results(kernel="f")
    assert result["status"] == "error" and "control bits" in result["message"]


@pytest.mark.parametrize("scope", ["", "in main loop", "in loop", "in loop with F2I", "after LDG"])
def test_limit_cycles(limit, loop, scope):
    cycles = round(loop("with_f2i", "--warps", "16")["cycles"])
    passed = limit("with_f2i", f"limit cycles <= {cycles} {scope}")
    assert (passed["status"], passed["found"]) == ("pass", cycles)
    assert limit("with_f2i", f"limit cycles < {cycles} {scope}")["status"] == "fail"


def test_limit_cycles_per_pattern_and_without_a_whole_loop(limit):
    assert 32 <= limit("with_f2i", "limit cycles <= 40 per F2I")["found"] <= 40
    assert limit("straight", "limit cycles <= 1000")["status"] == "fail"
    assert limit("with_f2i", "limit cycles <= 1000 after STG")["status"] == "fail"
    assert limit("with_f2i", "limit cycles <= 1000 before F2I")["status"] == "error"


def test_unknown_conflicts_never_pass_by_luck(limit, loop):
    found = loop("gather", "--warps", "16")
    assert len(found["unknown_conflicts"]) == 4 and found["worst_cycles"] >= 4 * 32 * 16
    statuses = [limit("gather", f"limit cycles <= {n}")["status"] for n in (10, 1000, 3000)]
    assert statuses == ["fail", "error", "pass"]


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_120"])
@pytest.mark.slow
def test_other_archs_say_that_they_are_uncalibrated(cli, cubin, limit, arch):
    assert "an iteration (uncalibrated)" in cli("cycles", cubin("timed.cu", arch)).out
    result = limit("issue", "limit cycles <= 2000", arch=arch)
    assert not result["cycles"]["calibrated"] and "uncalibrated" in " ".join(result["warnings"])
    assert result["found"] >= 64 * 4 * (2 if arch == "sm_75" else 1)


def test_a_loop_that_was_seen_is_not_simulated_again(loop, monkeypatch):
    first = loop("chain")
    monkeypatch.setattr(prediction, "simulate", None)
    assert loop("chain") == first


def test_lint_ranks_by_cycles(check, cubin):
    options = "--kernel two_conflicts --block 128 --warps 16"
    (result,) = check(cubin("timed.cu"), "lint bank-conflict", options=options).json["results"]
    prices = [finding["cycles"] for finding in result["findings"]]
    assert prices == pytest.approx([1.05 * 31 * 16, 1.05 * 4 * 16], abs=1)


def test_the_page_has_the_bound_and_keeps_source_lines_as_text(cli, cubin):
    page = cli("cycles", cubin("timed.cu"), "--kernel", "with_f2i", "--format", "html").out
    payload = page.split('type="application/json">')[1].split("</script>")[0]
    (chart,) = json.loads(payload)["charts"]
    _, facts, loads, *_ = chart["parts"]
    assert (facts["lines"][0], loads["rows"][0][0]) == ("bound by the xu pipe (F2I)", "xu")
    assert "<" not in payload


def test_a_calibrated_file_is_used_and_a_damaged_one_refused(loop, cli, cubin, write, monkeypatch):
    ampere, before = timing.shipped(86), loop("with_f2i", "--warps", "16", arch="sm_86")
    own = replace(ampere, numbers={**ampere.numbers, "convert_interval": 16}, measured_on='a "GPU"')
    monkeypatch.setenv(
        "SASSPROBE_TIMING", str(write("a/sm_86.toml", "\n".join(calibration.lines_of(own))).parent)
    )
    after = loop("with_f2i", "--warps", "16", arch="sm_86")
    assert after["calibrated"] and after["loads"]["xu"] == 2 * before["loads"]["xu"]
    monkeypatch.setenv("SASSPROBE_TIMING", str(write("b/sm_86.toml", "format = 1").parent))
    assert "sassprobe calibrate" in cli("cycles", cubin("timed.cu", "sm_86")).err


def test_every_number_has_a_source_and_hoppers_name_their_loops():
    written, hopper = microbenchmarks.microbenchmarks(90), timing.shipped(90)
    for name, source in hopper.sources.items():
        loops = [loop for loop in written if name in written[loop].fits]
        assert source.startswith(("assumed", "chosen")) or (
            loops and source.split(": ")[1].split(", ")[0] in (*loops, "random mixes")
        )
    assert sum(source == "assumed" for source in hopper.sources.values()) < 10
    assert {timing.shipped(sm).sources["fp64_interval"][:6] for sm in (75, 80, 87, 100, 121)} == {
        "NVIDIA"
    }


@pytest.mark.parametrize("sm", [75, 90, 120])
def test_the_microbenchmarks_compile_and_a_fit_finds_a_planted_number(toolkit, sm):
    from sassprobe.analysis.cycles.simulation import simulate
    from sassprobe.analysis.cycles.steps import steps_of

    written = {
        n: loop
        for n, loop in microbenchmarks.microbenchmarks(sm).items()
        if not n.startswith(("mix", "code"))
    }
    traces = timed_loops.main_loops(
        timed_loops.compile_loops(written, calibration.arch_for(sm), toolkit), toolkit
    )
    assert traces.keys() == written.keys()
    base = timing.shipped(sm)
    planted = replace(base, numbers={**base.numbers, "shuffle_latency": 35})
    steps = steps_of(traces["shuffle_chain"].executed, planted)
    cycles = {
        warps: simulate(steps, planted, warps, warps).cycles for warps in microbenchmarks.WARPS
    }
    loops = calibration.timed(
        {"shuffle_chain": written["shuffle_chain"]}, traces, {"shuffle_chain": cycles}
    )
    fitted = calibration.fit(loops, base)
    assert (fitted.numbers["shuffle_latency"], fitted.sources["shuffle_latency"]) == (
        35,
        "measured: shuffle_chain",
    )


def test_calibrating_needs_a_gpu(cli, no_gpu):
    outcome = cli("calibrate", "timing")
    assert outcome.code == 2 and "no GPU" in outcome.err


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_shipped_numbers(toolkit, hopper):
    from sassprobe.backends.client import GpuWorker

    every = microbenchmarks.microbenchmarks(90)
    written = {name: every[name] for name in ("convert", "shared_chain", "mma_fp16", "wgmma")}
    cubin = timed_loops.compile_loops(written, Arch(90, "a"), toolkit)
    with GpuWorker(toolkit) as gpu:
        cycles = timed_loops.clock(gpu, cubin, tuple(written))
    loops = calibration.timed(written, timed_loops.main_loops(cubin, toolkit), cycles)
    assert max(calibration.errors_of(loops, timing.shipped(90))) < 0.03


def test_a_warp_that_starves_the_others_does_not_hide_the_register_banks():
    source = """
    __global__ void k(double* v, int n) {
      double x[24];
      for (int i = 0; i < 24; ++i) x[i] = v[threadIdx.x + 512 * i];
      #pragma unroll 1
      while (n--) {
        #pragma unroll
        for (int i = 0; i < 256; ++i) x[i % 8] = fma(x[i % 8], x[8 + i % 8], x[16 + i % 8]);
      }
      for (int i = 0; i < 8; ++i) v[threadIdx.x + 512 * i] = x[i];
    }
    """
    # Each DFMA reads three registers of each bank, and a scheduler has four warps.
    ruled = "// sass: block 512\n// sass: warps 16\n// sass: limit cycles >= 11 per DFMA\n"
    module = sassprobe.compile(ruled + source, arch="sm_90")
    assert module.check().functions
