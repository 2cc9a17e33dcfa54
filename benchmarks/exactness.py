"""The fast path against `--exact`, result by result, on any library.

python benchmarks/exactness.py libcublasLt.so.13 --arch sm_90a --arch sm_100a
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

# Each goes through the fast path alone, so that no other rule's opcodes can make up for a miss.
RULE_SETS = [
    *([f"forbid {opcode}"] for opcode in ("HMMA", "IMMA", "DMMA", "HGMMA", "IGMMA", "QGMMA")),
    *([f"forbid UTC{kind}MMA"] for kind in "HIQO"),
    ["forbid UTMALDG.2D", "forbid LDTM", "forbid F2FP.E4M3"],
    ["expect @tensor in loop", "forbid @local in loop", "forbid @load before @barrier"],
    ["forbid STG between @tensor and BAR", "every LDG is LDG.128"],
    ["forbid CALL(*div*)", "forbid IMAD.WIDE(*, *, 0x4)", "forbid @fp64", "forbid F2I"],
    ["limit instructions <= 2000", "limit spills <= 0"],
]


def results(library, rules, *options):
    """With an empty cache. Each result is keyed by its function and rule."""
    words = [word for rule in rules for word in ("--rule", rule)]
    command = [sys.executable, "-m", "sassprobe", "check", library, *words, *options]
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "SASSPROBE_CACHE_DIR": cache}
        done = subprocess.run([*command, "--format", "json"], env=environment, capture_output=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr.decode())
    return {
        (r.get("part"), r["symbol"], r["arch"], r["rule"]): (r["status"], r["found"])
        for r in json.loads(done.stdout)["results"]
        if "symbol" in r
    }


def compare(library, arch):
    start = time.perf_counter()
    exact = results(library, [r for rules in RULE_SETS for r in rules], "--arch", arch, "--exact")
    middle = time.perf_counter()
    fast = {}
    for rules in RULE_SETS:
        fast |= results(library, rules, "--arch", arch)
    wrong = [key for key in exact.keys() | fast.keys() if exact.get(key) != fast.get(key)]
    print(
        f"{arch}: {len({key[:3] for key in exact}):,} functions, {len(exact):,} results, "
        f"{len(wrong)} differ; --exact {middle - start:.0f} s, "
        f"{len(RULE_SETS)} fast runs {time.perf_counter() - middle:.0f} s"
    )
    found = Counter()
    for key, (_, count) in exact.items():
        found[key[3]] += count
    print(*(f"  {rule}: {count:,}" for rule, count in found.items()), sep="\n")
    for key in wrong[:10]:
        print(f"  {key}: {exact.get(key)} with --exact, but {fast.get(key)}")
    return not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--arch", action="append", required=True)
    given = parser.parse_args()
    agreed = [compare(given.library, arch) for arch in given.arch]
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
