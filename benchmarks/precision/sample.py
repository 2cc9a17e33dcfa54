"""Lints a seeded sample of some wheels' functions, and draws findings from it to be labelled.

    pip download --no-deps -d wheels -r benchmarks/precision/wheels.txt
    python benchmarks/precision/sample.py wheels/*.whl --work build/precision

It prints how much was analysed. In the work folder it writes `drawn.tsv`, which has the form of
`labels.tsv` without the verdicts, and `drawn.txt`, which has each finding with its instructions.
`score.py` adds up the labels. Before you tune lint on a sample, add its `families.txt` to
`studied.txt`, so that the next sample is of other templates. Those of `labels.tsv` are not in it,
so that this command still draws the same functions. Add them before you draw a new sample.
"""

import argparse
import csv
import random
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from libraries import choose, digest_of, family, library_name, unpack

from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.gate.check import check
from sassprobe.gate.config import Config
from sassprobe.gate.plan import plan_check
from sassprobe.isa.opcodes import OpcodeSet
from sassprobe.lint.findings import Finding
from sassprobe.lint.registry import severity_of
from sassprobe.loading.survey import survey
from sassprobe.measure.mode import NO_STEPS
from sassprobe.report.common import table
from sassprobe.report.findings import advice_for, price_of, rank_of, why_a_hint
from sassprobe.results import ERROR, Result
from sassprobe.sass.names import KernelFilter, shorten, template_name
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

COLUMNS = ("drawn as", "library", "cubin", "function", "address", "check", "group", "summary")
VERDICTS = ("true", "worth acting on", "reason")
# The checks that judge each access, and so have a number of places.
ACCESSES = {
    "uncoalesced": {"LDG", "STG", "LDGSTS"},
    "bank-conflict": {"LDS", "STS", "LDSM", "STSM"},
}
CONTEXT = 6  # instructions around a finding's


class Found(NamedTuple):
    library: str
    result: Result
    finding: Finding

    @property
    def group(self):
        return severity_of(self.result.check, self.finding).value

    @property
    def row(self):
        result, addresses = self.result, self.finding.addresses
        name = shorten(result.kernel, 160)
        place = Path(result.target).name, name, f"{addresses[0]:#06x}" if addresses else ""
        return self.library, *place, result.check, self.group, self.finding.summary


def selection_of(folder, chosen):
    cubins = sorted({folder / entry.cubin for entry in chosen})
    # Not by their names, since lint is stricter with a kernel that its user names.
    kernels = KernelFilter(["*"]).only(entry.symbol for entry in chosen)
    return replace(Selection.parse(cubins), kernels=kernels)


def accesses(selection, toolkit):
    """For each function's symbol, how often it has each opcode of ACCESSES."""
    opcodes = OpcodeSet(frozenset().union(*ACCESSES.values()))

    def count(loaded):
        found = loaded.function.code.select(opcodes)
        return loaded.function.symbol, Counter(instruction.opcode for instruction in found)

    return dict(survey(selection, Demand(opcodes), count, toolkit)[0])


def lint(selection, chosen, toolkit):
    """A result for each check and chosen function."""
    report = check(plan_check(selection, Config(), ["lint"]), [toolkit], NO_STEPS)
    for result in report.results:
        if result.status is ERROR:
            print(f"error: {result.target} {result.kernel}: {result.message}", file=sys.stderr)
    wanted = {(entry.cubin, entry.symbol) for entry in chosen}
    return [
        result
        for result in report.results
        if result.function and (Path(result.target).name, result.function.symbol) in wanted
    ]


def distinct_findings(library, results):
    """The worst of each check and cure in each template, much as the report lists them."""
    found = [Found(library, result, finding) for result in results for finding in result.findings]
    found.sort(key=lambda one: (rank_of(one.result.check, one.finding), one.row))
    worst = {}
    for one in found:
        key = one.result.check, one.finding.cure, template_name(one.result.function.symbol)
        worst.setdefault(key, one)
    return sorted(worst.values(), key=lambda one: one.row)


def coverage(results, opcode_counts):
    """How many functions, checks and accesses there are, and how many of each were decided."""
    counts = Counter()
    undecided = set()
    for result in (result for result in results if result.applies):
        review = result.details and result.details.review
        unknown = review.unknown if review else 0
        if unknown or result.status is ERROR:
            undecided.add(result.function)
        counts["checks"] += 1
        counts["decided checks"] += not (unknown or result.status is ERROR)
        if opcodes := ACCESSES.get(result.check):
            places = sum(opcode_counts[result.function.symbol][opcode] for opcode in opcodes)
            counts[result.check] += places
            counts[f"decided {result.check}"] += max(0, places - unknown)
    counts["functions"] = len({result.function for result in results})
    counts["dense"] = len({result.function for result in results if result.assumes_layout})
    counts["decided functions"] = counts["functions"] - len(undecided)
    return counts


def coverage_row(name, population, counts, found):
    kinds = ("functions", "checks", *ACCESSES)
    shares = (f"{counts[f'decided {kind}'] / max(1, counts[kind]):.0%}" for kind in kinds)
    dense = f"{counts['dense'] / max(1, counts['functions']):.0%}"
    groups = Counter(one.group for one in found)
    totals = (str(groups[group]) for group in ("wrong", "slow", "hint"))
    return name, f"{counts['functions']:,} of {population:,}", *shares, dense, *totals


def draw(found, options):
    """A sample of the findings that fail, every other wrong one, and a sample of the hints."""
    generator = random.Random(options.seed)
    failing = [one for one in found if one.group != "hint"]
    hints = [one for one in found if one.group == "hint"]
    sample = generator.sample(failing, min(options.findings, len(failing)))
    drawn = [("sample", one) for one in sample]
    drawn += (("wrong", one) for one in failing if one.group == "wrong" and one not in sample)
    drawn += (("hint", one) for one in generator.sample(hints, min(options.hints, len(hints))))
    return sorted(drawn, key=lambda pair: (pair[1].result.check, pair[1].row))


def illustration(number, one):
    result, finding = one.result, one.finding
    yield f"#{number} {' | '.join(one.row)}"
    assumed = f"Assumed block: {block}." if (block := result.details.assumed_block) else ""
    said = finding.heat.words, price_of(result, finding), why_a_hint(finding), assumed
    yield " ".join(filter(None, (*said, advice_for(finding))))
    yield f"sassprobe show {result.target} --kernel {result.function.symbol}"
    for instruction in result.function.code.listing():
        if any(abs(instruction.address - at) <= 16 * CONTEXT for at in finding.addresses[:3]):
            mark = ">" if instruction.address in finding.addresses else " "
            yield f"{mark} {instruction.address:04x} {instruction}"
    yield ""


def write(drawn, work):
    with open(work / "drawn.tsv", "w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow((*COLUMNS, *VERDICTS))
        writer.writerows((how, *one.row) for how, one in drawn)
    prefetch(one.result.function.code for _, one in drawn)
    lines = (line for n, (_, one) in enumerate(drawn, 1) for line in illustration(n, one))
    (work / "drawn.txt").write_text("\n".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="where the cubins are unpacked")
    parser.add_argument("--functions", type=int, default=200, help="from each wheel")
    parser.add_argument("--longest", type=int, default=4000, help="function, in instructions")
    parser.add_argument("--findings", type=int, default=100)
    parser.add_argument("--hints", type=int, default=10)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()

    toolkit, found, total, population = Toolkit(jobs=options.jobs), [], Counter(), 0
    families = set()
    rows = [("", "functions", "whole", "checks", *ACCESSES, "if dense", "wrong", "slow", "hint")]
    for wheel in sorted(options.wheels):
        started, name = time.monotonic(), library_name(wheel)
        entries = unpack(wheel, options.work / name, toolkit)
        chosen = choose(entries, options.functions, options.seed, options.longest)
        if not chosen:
            print(f"{name}: no template is left that was not studied", file=sys.stderr)
            continue
        families.update(digest_of(family(entry.symbol)) for entry in chosen)
        selection = selection_of(options.work / name, chosen)
        results = lint(selection, chosen, toolkit)
        counts = coverage(results, accesses(selection, toolkit))
        own = distinct_findings(name, results)
        rows.append(coverage_row(name, len(entries), counts, own))
        found += own
        total += counts
        population += len(entries)
        print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    rows.append(coverage_row("all", population, total, found))
    print(*table(rows, right=range(1, len(rows[0]))), sep="\n")
    print(dict(Counter(one.result.check for one in found).most_common()), flush=True)
    (options.work / "families.txt").write_text("".join(f"{one}\n" for one in sorted(families)))
    write(draw(found, options), options.work)


if __name__ == "__main__":
    main()
