"""Each instruction's register reads and writes, beside `nvdisasm -plr`, on any binary.

    python benchmarks/effects.py libtorch_cuda.so --arch sm_90

The tests make the same comparison on the catalogue. nvdisasm is slow at this, so from a library
it takes just enough functions to have each form of instruction: an opcode, its modifiers and the
kinds of its operands.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from sassprobe.binary.containers import images_in
from sassprobe.binary.region import Region
from sassprobe.binary.scan import Demand, scan
from sassprobe.isa.arch import ArchSet
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.sass.instruction import parse_text
from sassprobe.sass.operands import register_name
from sassprobe.sass.operation import Operation
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import in_parallel, scratch

FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
LINE = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(.*?)\s*(?:\(\*.*\*\))?\s*;")
DIGITS = str.maketrans("123456789abcdef", "0" * 15)
# Around these, nvdisasm shows what the calling convention keeps, not what they do themselves.
CONVENTIONAL = ("CALL", "RET", "EXIT")


def columns(header):
    """The register of each column. Its number is written downwards, above the table."""
    titles, *digits = header
    found, start = {}, 0
    for title in titles.split("|"):
        for at in range(start, start + len(title)):
            number = "".join(row[at] for row in digits if row[at].isdigit())
            if number and title.strip() in FILES:
                found[at] = f"{FILES[title.strip()]}{int(number)}"
        start += len(title) + 1
    return found


def life_ranges(nvdisasm, cubin, symbols=()):
    """Each instruction, with the registers that nvdisasm says it writes and reads."""
    with scratch() as folder:
        (folder / "a.cubin").write_bytes(cubin)
        only = ["-fun", ",".join(map(str, symbols))] if symbols else []
        command = [nvdisasm, "-c", "-plr", "-lrm", "narrow", *only, folder / "a.cubin"]
        # It gives no life ranges where it cannot follow a call, and then fails.
        listing = subprocess.run(command, capture_output=True, text=True).stdout
    header, registers = [], {}
    for line in listing.splitlines():
        code, _, table = line.rpartition("// |")
        if match := LINE.match(code):
            registers, header = columns(header) if header else registers, []
            marks = [(registers[m.start()], m[0]) for m in re.finditer(r"[\^vx]", table)]
            written = {name for name, mark in marks if mark != "v"}
            yield match[1], written, {name for name, mark in marks if mark != "^"}
        elif "GPR" in table or "PRED" in table:
            header = [table]
        elif header and not code.strip() and table:
            header.append(table)


def comparable(operation, ours, theirs):
    """Both sides, without what one of them cannot show."""
    unseen = set()
    if operation.opcode in ("P2R", "R2P", "UP2UR", "UR2UP"):  # its table leaves out PR
        unseen = {name for names in ours for name in names if "P" in name}
    elif operation.opcode == "LDGSTS":  # it marks the predicate that fills with zeros as written
        unseen = {name for name in theirs[0] if "P" in name}
    unseen |= {
        name for names in ours for name in names if re.fullmatch(r"UR(6[3-9]|[7-9]\d)", name)
    }
    # From sm_80 to sm_89, a global access reads a descriptor that is not printed.
    if "E" in operation.modifiers and not any(a.register for a in operation.addresses):
        unseen |= {name for name in theirs[1] - ours[1] if name.startswith("UR")}
    return ([names - unseen for names in side] for side in (ours, theirs))


def disagreements(rows):
    for text, written, read in rows:
        operation = Operation(*parse_text(text))
        if operation.opcode in CONVENTIONAL or operation.never_runs:
            continue
        if operation.writes is None:
            yield text, f"unknown; it writes {sorted(written)} and reads {sorted(read)}"
            continue
        ours = [set(map(register_name, each)) for each in (operation.writes, operation.reads)]
        if operation.guard:  # a write that may not happen keeps the old value alive
            read, ours[1] = read - written, ours[1] - written
        ours, (written, read) = comparable(operation, ours, [written, read])
        if ours != [written, read]:
            yield text, f"writes {sorted(ours[0] ^ written)}, reads {sorted(ours[1] ^ read)} differ"


def form_of(text):
    return re.sub(r"^@\S+ |[-~!|]|(?<=[RP])\d+|0x\w+|\.reuse|(?<= )[-+]?[\d.]+(e\S+)?", "", text)


def covering_functions(paths, archs, toolkit):
    """For each cubin, the functions that show some form for the first time in their generation."""
    images = [i for path in paths for i in images_in(Region.of_file(path), toolkit)]
    images = [image for image in images if image.kind == "cubin" and image.arch in archs]
    seen, chosen = {}, {}
    for wave in scan(images, toolkit, Demand(EVERYTHING)):
        forms = {}
        functions = [(f.code.size(), image, f) for image, own, _ in wave for f in own]
        for _, image, function in sorted(functions, key=lambda each: each[0]):
            # Every digit as a zero: this leaves few texts for the slow expression.
            texts = {text.translate(DIGITS): text for text in set(function.code.texts())}
            mnemonics = set(function.code.histogram(EVERYTHING))
            forms.update((key, form_of(text)) for key, text in texts.items() if key not in forms)
            shown = mnemonics | set(map(forms.get, texts))
            known = seen.setdefault(image.arch.number // 10, set())
            if new := shown - known:
                known |= new
                chosen.setdefault(image, []).append(function.code.entry.symbol_index)
    return chosen


def compare(paths, archs, toolkit):
    def one_cubin(item):
        image, symbols = item
        rows = list(life_ranges(toolkit.disassemblers[0].path, image.read(), symbols))
        return image.arch.number, rows, list(disagreements(rows))

    found = SimpleNamespace(instructions=0, archs=set(), forms=set(), examples={})
    chosen = covering_functions(paths, archs, toolkit)
    for arch, rows, wrong in in_parallel(one_cubin, chosen.items(), toolkit.jobs):
        found.instructions += len(rows)
        found.archs.update([arch] if rows else [])
        found.forms.update(form_of(text) for text, _, _ in rows)
        found.examples.update((form_of(text), f"{text}: {how}") for text, how in wrong)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, nargs="+")
    parser.add_argument("--arch", default="sm_75+")
    given = parser.parse_args()
    found = compare(given.binary, ArchSet.parse(given.arch), Toolkit())
    sizes = f"{len(found.forms):,} forms, in {found.instructions:,} instructions"
    print(f"{sizes}; {len(found.examples)} forms differ")
    print(*sorted(found.examples.values()), sep="\n")
    sys.exit(1 if found.examples else 0)


if __name__ == "__main__":
    main()
