"""A share of benchmarks/time, against an H100's timings and Nsight Compute's counts."""

import importlib
import statistics
import sys

import pytest

from sassprobe.timing import calibration
from sassprobe.timing.devices import calibration_file, find_target
from sassprobe.timing.experiments import experiments
from sassprobe.timing.model import estimate

pytestmark = pytest.mark.slow
# Their kernels are all in streams.cu.
PAIRS = ("quantise", "search", "atomic_sum", "dot", "transpose", "tiles", "scan")


@pytest.fixture(scope="module")
def score(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "benchmarks" / "time")
        yield importlib.import_module("score")
    del sys.modules["score"], sys.modules["subjects"]


@pytest.fixture(scope="module")
def h100(score):
    return next(pair for pair in score.recordings() if pair[0].name == "H100 SXM")


@pytest.fixture(scope="module")
def predicted(score, h100):
    chosen = (subject for subject in score.subjects() if subject.name[:-2] in PAIRS)
    return {one.name: estimate(score.sample_of(score.build(one)), h100[0]) for one in chosen}


def test_the_times_and_the_faster_variants(score, h100, predicted):
    scores = [score.scored(name, found, h100[1][name]) for name, found in predicted.items()]
    errors, named = (
        score.errors_of(scores, "predicted"),
        list(score.pairs_named(scores, "predicted")),
    )
    assert len(errors) == 14 and statistics.median(errors) < 0.08 and max(errors) < 0.2
    assert len(named) == 6 and all(named)
    assert statistics.median(score.errors_of(scores, "roofline")) > 0.4


def test_f2ip_speeds_up_one_quantiser_and_not_the_one_that_waits_on_memory(h100, predicted):
    for times in (h100[1], {name: found.microseconds for name, found in predicted.items()}):
        assert times["search.a"] / times["search.b"] == pytest.approx(2.3, abs=0.15)
        assert times["quantise.a"] / times["quantise.b"] == pytest.approx(1, abs=0.01)
    assert (predicted["search.a"].bound, predicted["quantise.a"].bound) == ("xu", "dram")


def test_the_counts_are_nsight_computes(score, toolkit, predicted):
    if not str(toolkit.compiler.nvcc.version).startswith("13.0"):
        pytest.skip("the counts are those of CUDA 13.0's code")
    recorded = score.recorded_counts()
    for name, found in predicted.items():
        assert score.misplaced(found, recorded[name]) < 0.01, name
        for count, (ours, theirs) in score.counts_beside(found, recorded[name]).items():
            tolerance = 0.1 if count.endswith("bytes") else 0.01
            assert ours == pytest.approx(theirs, rel=tolerance), (name, count)


def test_calibrating_finds_the_shipped_numbers_and_its_file_is_used(
    score, h100, write, monkeypatch
):
    target, times = h100
    chosen = [one for one in experiments(target) if one.fits in ("block_cycles", "dram_share")]
    wrong = target.mechanisms._replace(block_cycles=100, dram_share=0.7)
    fitted = calibration.fit(
        score.timed_experiments(chosen, times), target._replace(mechanisms=wrong)
    )
    assert fitted.mechanisms == pytest.approx(target.mechanisms, rel=0.015)

    other = find_target("RTX 4090")
    lines = calibration.lines_of(other._replace(mechanisms=wrong))
    file = write(f"timing/{calibration_file(other.model)}", "\n".join(lines))
    monkeypatch.setenv("SASSPROBE_TIMING", str(file.parent))
    assert not other.is_calibrated
    assert find_target("RTX 4090") == other._replace(mechanisms=wrong, is_calibrated=True)
    assert find_target("H100") == target
