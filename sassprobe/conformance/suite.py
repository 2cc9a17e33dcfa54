"""Which forms there are for an arch, and the kernels that run them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sassprobe.backends.device import Processor
from sassprobe.backends.single_launch import SingleLaunch, launch_once
from sassprobe.conformance import (
    assembler,
    inputs,
    programs,
    record,
    snippets,
    tensor_forms,
    tensor_inputs,
)
from sassprobe.conformance.forms import BLOCK, KERNEL, RESULT_WORDS, Form, Snippet, TensorForm, Word
from sassprobe.conformance.inputs import Words
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit

ROWS = 4096  # of operands, for each form
PROGRAMS = 60
_FORMS_IN_KERNEL = 400  # starting the disassembler costs more than a long kernel does
_PROGRAMS_IN_KERNEL = 15


def forms_for(arch: Arch, seed: int = record.SEED, on_gpu: bool = False) -> list[Form]:
    """The seed chooses the random programs. Without a GPU, only those that the record is for."""
    first = (seed - record.SEED) * PROGRAMS % (1 << 24)
    forms: list[Form] = [snippet for snippet in snippets.table() if snippet.first <= arch.number]
    forms += (f for f in tensor_forms.forms_for(arch) if on_gpu or arch.number in f.like_hopper)
    forms += map(programs.program, range(first, first + PROGRAMS))
    return [*forms, *record.words()] if arch.number == assembler.ARCH.number else forms


def swept(forms: Iterable[Form]) -> list[Word]:
    """One word for each mnemonic that has a single operand."""
    words = (form for form in forms if isinstance(form, Word) and form.swept_bits)
    return list({word.mnemonic: word for word in words}.values())


class Launch(NamedTuple):
    """`forms.KERNEL` takes the argument, and then the results."""

    cubin: bytes
    argument: Words | np.uint64
    blocks: int
    results_shape: tuple[int, ...]

    def run(self, processor: Processor, toolkit: Toolkit) -> Words:
        results = np.zeros(self.results_shape, np.uint32)
        geometry = {"grid": self.blocks, "block": BLOCK}
        launch = SingleLaunch(self.cubin, KERNEL, (self.argument, results), geometry)
        launch_once(launch, processor, toolkit)
        return results


def batches(forms: Iterable[Form]) -> Iterator[list[Form]]:
    """The forms in a batch take the same operands, and share a kernel."""
    alike: dict[tuple[object, ...], list[Form]] = defaultdict(list)
    for form in forms:
        alike[type(form), form.kind, form.reads_uniform, form.family == programs.FAMILY].append(
            form
        )
    for group in alike.values():
        size = _PROGRAMS_IN_KERNEL if group[0].family == programs.FAMILY else _FORMS_IN_KERNEL
        yield from (group[start : start + size] for start in range(0, len(group), size))


def tensor_launch(toolkit: Toolkit, arch: Arch, batch: Sequence[TensorForm], rows: Words) -> Launch:
    text, target = tensor_forms.module(batch, arch), tensor_forms.target_for(arch)
    cubin = compile_source(toolkit, Path("/tensor.ptx"), target, text=text).cubin
    shape = len(rows), len(batch), max(form.results for form in batch)
    return Launch(cubin, rows, len(rows) // BLOCK, shape)


def sample_launch(toolkit: Toolkit, arch: Arch, batch: Sequence[Form], seed: int) -> Launch:
    """Its results are by thread, and then by form."""
    if tensors := [form for form in batch if isinstance(form, TensorForm)]:
        rows = np.hstack([tensor_inputs.rows_for(form, seed) for form in tensors])
        return tensor_launch(toolkit, arch, tensors, rows)
    if words := [form for form in batch if isinstance(form, Word)]:
        cubin = assembler.assemble(toolkit, assembler.sample_code(words))
    else:
        text = snippets.module([form for form in batch if isinstance(form, Snippet)], arch)
        cubin = compile_source(toolkit, Path("/snippets.ptx"), arch, text=text).cubin
    if batch[0].reads_uniform:
        fewer = inputs.operands(batch[0].kind, ROWS // 4, seed)[::4]  # each takes a whole warp
        rows = np.repeat(fewer, inputs.WARP, axis=0)
    else:
        rows = inputs.operands(batch[0].kind, ROWS, seed)
    return Launch(cubin, rows, len(rows) // BLOCK, (len(rows), len(batch), RESULT_WORDS))


def sweep_launch(toolkit: Toolkit, word: Word) -> Launch:
    """Its results are a 64-bit sum for each thread."""
    blocks = max((1 << word.swept_bits) // (BLOCK * assembler.SWEPT_BY_THREAD), 1)
    cubin = assembler.assemble(toolkit, assembler.sweep_code(word))
    return Launch(cubin, np.uint64(0), blocks, (blocks * BLOCK, 2))


def swept_by_thread(toolkit: Toolkit, word: Word, thread: int) -> Launch:
    """The operands of one thread of a sweep, as a sample, which shows each result."""
    count, (source,) = assembler.SWEPT_BY_THREAD, word.source_registers
    rows = np.zeros((count, 8), np.uint32)
    rows[:, source - assembler.SOURCES[0]] = thread * count + np.arange(count)
    cubin = assembler.assemble(toolkit, assembler.sample_code([word]))
    return Launch(cubin, rows, count // BLOCK, (count, 1, RESULT_WORDS))
