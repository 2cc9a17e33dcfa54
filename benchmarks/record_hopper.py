"""Write what this machine's Hopper GPU computes to the record that `sassprobe conform` replays.

    python benchmarks/record_hopper.py

It takes a few minutes. It leaves out the words that the GPU refuses, and names them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassprobe.backends.single_launch import choose_processor
from sassprobe.conformance import record, suite
from sassprobe.conformance.assembler import ARCH
from sassprobe.conformance.forms import Form, Word
from sassprobe.errors import CheckFailed
from sassprobe.toolkit.discover import Toolkit


def _entries(toolkit: Toolkit, batch: Sequence[Form]) -> Iterator[record.Entry]:
    try:
        results = suite.sample_launch(toolkit, ARCH, batch, record.SEED).run("gpu", toolkit)
    except CheckFailed as fault:
        if len(batch) == 1:
            print(f"{batch[0].text}: {fault}")
        else:
            yield from _entries(toolkit, batch[: len(batch) // 2])
            yield from _entries(toolkit, batch[len(batch) // 2 :])
        return
    for place, form in enumerate(batch):
        bits = form.bits if isinstance(form, Word) else None
        yield record.Entry(form.text, bits, record.digest_for(form, results[:, place]))


def main() -> None:
    toolkit, forms = Toolkit(), suite.forms_for(ARCH)
    choose_processor("gpu", ARCH, toolkit)
    entries = {e.text: e for batch in suite.batches(forms) for e in _entries(toolkit, batch)}
    for word in suite.swept(form for form in forms if form.text in entries):
        sums = suite.sweep_launch(toolkit, word).run("gpu", toolkit)
        entries[word.text] = entries[word.text]._replace(sweep=record.digest(sums))
    record.write(entries.values())


if __name__ == "__main__":
    main()
