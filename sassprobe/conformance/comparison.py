"""Running forms on the CPU, and holding the results to a GPU's or to the record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from sassprobe.conformance import record, suite
from sassprobe.conformance.forms import Form, TensorForm, Word
from sassprobe.conformance.inputs import Words
from sassprobe.conformance.suite import Launch
from sassprobe.errors import CheckFailed, Unfinished
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Toolkit

Runner = Callable[[Launch], Words]


class Verdict(Enum):
    SAME = "same"
    DIFFERENT = "different"
    UNFINISHED = "unfinished"  # one side did not run it


class Outcome(NamedTuple):
    form: Form
    verdict: Verdict
    detail: str = ""
    is_sweep: bool = False


def _hex(words: Words) -> str:
    return " ".join(f"{word:08x}" for word in words.tolist())


def _against_record(form: Form, digest: str, recorded: str, is_sweep: bool = False) -> Outcome:
    if not recorded:
        return Outcome(form, Verdict.UNFINISHED, "the record lacks it", is_sweep=is_sweep)
    if digest != recorded:
        detail = "its results are not those in Hopper's record"
        return Outcome(form, Verdict.DIFFERENT, detail, is_sweep=is_sweep)
    return Outcome(form, Verdict.SAME, is_sweep=is_sweep)


def _against_gpu(form: Form, launch: Launch, on_cpu: Words, on_gpu: Words) -> Outcome:
    wrong = np.flatnonzero((on_cpu != on_gpu).any(axis=1))
    if not len(wrong):
        return Outcome(form, Verdict.SAME)
    if isinstance(form, TensorForm):  # whose operands are too many to show
        cpu, gpu = (_hex(results[wrong[0], : form.results]) for results in (on_cpu, on_gpu))
        detail = f"in thread {wrong[0]} the CPU gives {cpu}, and the GPU {gpu}"
        return Outcome(form, Verdict.DIFFERENT, detail)
    operands, cpu, gpu = (_hex(np.asarray(x)[wrong[0]]) for x in (launch.argument, on_cpu, on_gpu))
    detail = f"for {operands} the CPU gives {cpu}, and the GPU {gpu}"
    return Outcome(form, Verdict.DIFFERENT, detail)


class Comparison(NamedTuple):
    toolkit: Toolkit
    arch: Arch
    cpu: Runner
    gpu: Runner | None = None  # without one, the record stands in, and the seed must be its own
    seed: int = record.SEED

    @classmethod
    def of(cls, toolkit: Toolkit, arch: Arch, on_gpu: bool, seed: int = record.SEED) -> Comparison:
        cpu, gpu = (partial(Launch.run, processor=on, toolkit=toolkit) for on in ("cpu", "gpu"))
        return cls(toolkit, arch, cpu, gpu if on_gpu else None, seed)

    def samples(self, forms: Iterable[Form]) -> Iterator[Outcome]:
        """On edge and random operands."""
        for batch in suite.batches(forms):
            yield from self._batch(batch)

    def _batch(self, batch: Sequence[Form]) -> list[Outcome]:
        launch = suite.sample_launch(self.toolkit, self.arch, batch, self.seed)
        try:
            on_cpu = self.cpu(launch)
            on_gpu = self.gpu(launch) if self.gpu else None
        except (Unfinished, CheckFailed) as error:
            if len(batch) > 1:  # halve it until the forms to blame stand alone
                middle = len(batch) // 2
                return self._batch(batch[:middle]) + self._batch(batch[middle:])
            verdict = Verdict.UNFINISHED if isinstance(error, Unfinished) else Verdict.DIFFERENT
            return [Outcome(batch[0], verdict, str(error))]
        outcomes = []
        for place, form in enumerate(batch):
            if on_gpu is None:
                digest = record.digest_for(form, on_cpu[:, place])
                outcomes.append(_against_record(form, digest, _entry(form).digest))
            else:
                outcomes.append(_against_gpu(form, launch, on_cpu[:, place], on_gpu[:, place]))
        return outcomes

    def sweep(self, word: Word) -> Outcome:
        """On every value of its operand."""
        launch = suite.sweep_launch(self.toolkit, word)
        try:
            on_cpu = self.cpu(launch)
        except Unfinished as error:
            return Outcome(word, Verdict.UNFINISHED, str(error), is_sweep=True)
        if self.gpu is None:
            return _against_record(word, record.digest(on_cpu), _entry(word).sweep, is_sweep=True)
        wrong = np.flatnonzero((on_cpu != self.gpu(launch)).any(axis=1))
        if not len(wrong):
            return Outcome(word, Verdict.SAME, is_sweep=True)
        again = suite.swept_by_thread(self.toolkit, word, int(wrong[0]))
        example = _against_gpu(word, again, self.cpu(again)[:, 0], self.gpu(again)[:, 0])
        return Outcome(word, Verdict.DIFFERENT, example.detail, is_sweep=True)


def _entry(form: Form) -> record.Entry:
    return record.entries().get(form.text, record.Entry(form.text))
