"""Lint passes no fault of its kinds that the sanitizer finds, and reports none that it does not.

`FUZZ_ROUNDS=600 FUZZ_SEED=5000 pytest tests/emulator/test_lint_oracle.py -k generated -m slow -s`
tries that many kernels, and prints how many of their faults lint finds.
"""

import os
from collections import Counter, defaultdict

import numpy as np
import pytest
from random_synchronisation import HEADER, Kernel

from sassprobe.sass.launch import Block

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 36))
FIRST_SEED = int(os.environ.get("FUZZ_SEED", 100))
SEEDS = range(FIRST_SEED, FIRST_SEED + ROUNDS)
OF_RACES = ["shared-race", "async-not-awaited", "proxy-fence"]
# For each of the sanitizer's kinds, the checks of which one must not pass.
CHECKS = {
    "race": OF_RACES,
    "bad-sync": ["divergent-barrier", *OF_RACES],
    "out-of-bounds": ["shared-bounds"],
    "misaligned": ["shared-bounds"],
}
RULES = sorted({f"lint {name}" for names in CHECKS.values() for name in names})
WORDS = 8192


@pytest.fixture
def linted(check):
    """Each kernel's status under each check."""

    def run(path, block=None):
        found = defaultdict(dict)
        for result in check(path, *RULES, options=f"--block {block}" if block else "").results():
            found[result["kernel"]][result["rule"].split()[1]] = result["status"]
        return found

    return run


def faults_in(launch):
    """The kinds that lint looks for too."""
    return {
        finding.kind
        for finding in launch.outcome.findings
        if finding.kind in CHECKS
        # Lint knows where the kernel's shared memory ends, but not where each array does.
        and not (finding.kind == "out-of-bounds" and " in shared memory" in finding.summary)
        and any(word in finding.summary for word in ("shared memory", "barrier", "deadlock"))
    }


def faults_of(loaded, kernel, block):
    """In the first of a few launches that has any."""
    threads, cluster = block.threads, 2 if kernel.is_clustered else None
    sizes = [(2 * threads, 5), (threads // 2 + 3, 2), (threads + 3, 0), (3, 1)]
    for number, (n, m) in enumerate(sizes):
        random = np.random.default_rng(number)
        x, keys = random.permutation(WORDS) + 9, random.integers(0, 1 << 20, WORDS)
        keys[0] = number + 1
        arrays = (array.astype(np.int32) for array in (np.zeros(WORDS), x, keys))
        geometry = {"grid": cluster or 1, "block": tuple(block), "cluster": cluster}
        if faults := faults_in(loaded(kernel.name, *arrays, n, m, **geometry)):
            return faults
    return set()


def is_passed(faults, statuses):
    statuses = [{statuses[name] for name in CHECKS[kind]} for kind in faults]
    return bool(statuses) and all(found == {"pass"} for found in statuses)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "block", "arch"),
    [
        (SEEDS[0::3], Block(256), "sm_90a"),
        (SEEDS[1::3], Block(64), "sm_80"),
        (SEEDS[2::3], Block(32, 4), "sm_90a"),
    ],
    ids=str,
)
def test_generated_kernels(sanitized, cubin, linted, write, capfd, seeds, block, arch):
    kernels = [Kernel(seed, block, int(arch[3:5])) for seed in seeds]
    source = write("sync.cu", HEADER + "".join(kernel.source for kernel in kernels))
    loaded, path = sanitized(source, arch), cubin(source, arch)
    given, unknown = linted(path, block), linted(path)
    passed, alarms, tally = [], [], Counter()
    for kernel in kernels:
        faults = faults_of(loaded, kernel, block)
        for statuses in (given[kernel.name], unknown[kernel.name]):
            fails = "fail" in statuses.values()
            passed += [kernel.name] * (not fails and is_passed(faults, statuses))
            # Without the block, a finding is for the one that it names, which may have the fault.
            is_for_this_block = statuses is given[kernel.name] or not kernel.has_a_loss
            alarms += [kernel.name] * (fails and not faults and is_for_this_block)
        if faults:
            tally["faults"] += 1
            tally["found"] += "fail" in given[kernel.name].values()
            tally["found without the block"] += "fail" in unknown[kernel.name].values()
    with capfd.disabled():
        if "FUZZ_ROUNDS" in os.environ:
            print(f"\n{len(kernels)} kernels, {block}, {arch}: {dict(tally)}")
    assert (passed, alarms) == ([], [])
    assert tally["found"] >= 0.7 * tally["faults"] > 0


@pytest.mark.slow
def test_the_sanitizers_faults_are_not_passed(sanitized, cubin, linted):
    name, arch = "emulator/hazards.cu", "sm_90a"
    loaded, path = sanitized(name, arch), cubin(name, arch)
    given, unknown = linted(path, 128), linted(path)
    passed, failed = [], []
    for kernel in loaded.module.cubin.kernels():
        arrays = np.zeros(1024, np.int32), np.arange(1024, dtype=np.int32)
        cluster = 2 if kernel.startswith("cluster") else None
        launch = loaded(kernel, *arrays, grid=2, block=128, cluster=cluster)
        for statuses in (given[kernel], unknown[kernel]):
            passed += [kernel] * is_passed(faults_in(launch), statuses)
            failed += [kernel] * (not launch.outcome.findings and "fail" in statuses.values())
    # That twin is healthy only for its own input.
    assert (passed, set(failed)) == ([], {"skipped_barrier_good"})
    assert given["divided_warp_bad"]["divergent-barrier"] == "fail"


@pytest.mark.slow
def test_a_launch_shows_each_of_lints_faults(sanitized):
    loaded, differing = sanitized("sync_faults.cu", "sm_90"), []
    random = np.random.default_rng(0)
    x, keys = random.normal(size=1 << 17).astype("f4"), random.integers(0, 32, 1 << 17, "i4")
    for kernel in loaded.module.cubin.kernels():
        if kernel.startswith(("load_before_wait", "empty_kernel")):
            continue
        geometry = {
            "grid": 2,
            "block": (16, 16) if "_2d" in kernel else 128,
            "cluster": 2 if "another_blocks" in kernel else None,
            "shared": 4096 if "dynamic" in kernel else 0,
        }
        launches = (loaded(kernel, np.zeros_like(x), x, keys, n, **geometry) for n in (256, 200, 0))
        differing += [kernel] * (any(map(faults_in, launches)) != kernel.endswith("__bad"))
    # That one compiles to an early return, which is no fault.
    assert differing == ["divergent_barrier__inside_the_bounds__bad"]
