"""Adds up labels.tsv, whose findings `sample.py` drew. They are model-labelled.

    python benchmarks/precision/score.py

docs/lint.md says what counts as true, and as worth acting on.
"""

import csv
from pathlib import Path

from sassprobe.report.common import table


def counts(name, labels):
    true = sum(label["true"] == "yes" for label in labels)
    worth = sum(label["worth acting on"] == "yes" for label in labels)
    return name, str(len(labels)), str(true), str(worth)


def main():
    with open(Path(__file__).with_name("labels.tsv"), newline="") as file:
        labels = list(csv.DictReader(file, delimiter="\t"))
    sample = [label for label in labels if label["drawn as"] == "sample"]
    rows = [("", "findings", "true", "worth acting on"), counts("the sample", sample)]
    for column in ("check", "library"):
        for value in sorted({label[column] for label in sample}):
            rows.append(counts(f"  {value}", [label for label in sample if label[column] == value]))
    for group in ("wrong", "hint"):
        rows.append(counts(group, [label for label in labels if label["group"] == group]))
    print(*table(rows, right=(1, 2, 3)), sep="\n")


if __name__ == "__main__":
    main()
