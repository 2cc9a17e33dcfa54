"""The share of a library's functions in which every instruction has a definition.

    python benchmarks/emulator/coverage.py libtorch_cuda.so 80 90 100 120

One real word stands for all those with the same opcode and modifier bits.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from sassprobe.binary.containers import images_in
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.region import Region
from sassprobe.sass.instruction import immediate_of, parse_text
from sassprobe.sass.operation import Operation
from sassprobe.semantics import Undefined, lift
from sassprobe.toolkit.disassemble import decode_words
from sassprobe.toolkit.discover import Toolkit

LOW_FORM_BITS = np.uint64(0xF000_0000_0000_0FFF)
HIGH_FORM_BITS = np.uint64((1 << 33) - 1 << 8)  # between the third register and the control bits


def forms_in(images):
    """A word of each form, and the forms of each function."""
    examples, functions = {}, []
    for image in images:
        data = image.read()
        for entry in Cubin(data).functions():
            words = np.frombuffer(data, "<u8", entry.size // 8, entry.offset).reshape(-1, 2)
            keys = words[:, 0] & LOW_FORM_BITS | (words[:, 1] & HIGH_FORM_BITS) << np.uint64(4)
            forms, places = np.unique(keys, return_index=True)
            for form, place in zip(forms.tolist(), places.tolist(), strict=True):
                if form not in examples:
                    examples[form] = words[place].tobytes()
            functions.append(forms)
    return examples, functions


def refused_opcodes(examples, arch, toolkit):
    refused = {}
    texts = decode_words(toolkit, b"".join(examples.values()), arch)
    for (form, word), text in zip(examples.items(), texts, strict=True):
        operation = Operation(*parse_text(text), immediate_of(word))
        try:
            lift(operation, arch)
        except Undefined:
            refused[form] = operation.opcode
    return refused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("archs", type=int, nargs="+")
    given, toolkit = parser.parse_args(), Toolkit()
    cubins = [i for i in images_in(Region.of_file(given.library), toolkit) if i.kind == "cubin"]
    for number in given.archs:
        images = [image for image in cubins if image.arch.number == number]
        examples, functions = forms_in(images)
        refused = refused_opcodes(examples, max(image.arch for image in images), toolkit)
        causes = [{refused[f] for f in forms.tolist() if f in refused} for forms in functions]
        share = causes.count(set()) / len(functions)
        counts = Counter(opcode for opcodes in causes for opcode in opcodes).most_common()
        print(f"sm_{number}: {share:.2%} of {len(functions):,} functions lift whole")
        print("  refused:", ", ".join(f"{opcode} in {n}" for opcode, n in counts) or "nothing")


if __name__ == "__main__":
    main()
