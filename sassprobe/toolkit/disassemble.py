"""Running nvdisasm: on a cubin's functions, and on bare instruction words."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sassprobe._files import encode
from sassprobe.errors import InputError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.sass.instruction import INSTRUCTION_BYTES
from sassprobe.sass.listing import parse_listing
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import Output, run, scratch

RAW_BASE = 0x4000_0000  # far enough from zero that no backward branch gets a negative target
ILLEGAL = ""
_RAW_LINE = re.compile(r"\*/ +(.*);")
_RAW_ADDRESS = re.compile(r"([0-9a-f]+)\*/ +.*;")
_PTX_LINE_OR_OPCODE = re.compile(r'//## File ".*", line (\d+)|/\*[0-9a-f]+\*/\s+(?:@\S+ )?(\w+)')
_RAW_REFUSAL = re.compile(r"error.* at address 0x([0-9a-f]+)")


def _complaint(output: Output) -> str:
    lines = [" ".join(line.split()) for line in output.stderr.splitlines() if line.strip()]
    return "; ".join(lines[:2]) or f"it exited with {output.status}"


def list_cubin(
    toolkit: Toolkit, cubin: bytes, arch: Arch, symbols: Sequence[int] = (), lines: str = "-gi"
) -> str:
    """The listing of the functions with these symbol indices, or of all, with source lines."""
    tool = toolkit.nvdisasm_for(arch)
    key = digest("listing", tool.identity, cubin, list(symbols), lines)
    if cached := toolkit.cache.get(key):
        return cached[1].decode("utf-8", "surrogateescape")
    with scratch() as folder:
        (folder / "code.cubin").write_bytes(cubin)
        only = ["-fun", ",".join(map(str, symbols))] if symbols else []
        output = run([tool.path, "-c", lines, *only, "code.cubin"], cwd=folder)
    if output.status:
        raise InputError(f"nvdisasm {tool} cannot read it: {_complaint(output)}")
    toolkit.cache.put(key, None, encode(output.stdout))
    return output.stdout


def opcodes_by_ptx_line(toolkit: Toolkit, cubin: bytes, arch: Arch) -> dict[int, set[str]]:
    """What each line of the PTX that -lineinfo embedded became."""
    opcodes: dict[int, set[str]] = {}
    line = 0
    for number, opcode in _PTX_LINE_OR_OPCODE.findall(list_cubin(toolkit, cubin, arch, (), "-gp")):
        if number:
            line = int(number)
        else:
            opcodes.setdefault(line, set()).add(opcode)
    return opcodes


def ptx_lines_by_address(
    toolkit: Toolkit, cubin: bytes, arch: Arch, symbols: Sequence[int]
) -> dict[str, dict[int, int]]:
    """For each function, the line of that PTX from which each instruction came."""
    functions = parse_listing(
        list_cubin(toolkit, cubin, arch, symbols, "-gp"), "nvdisasm's listing"
    )
    return {
        function.symbol: {
            i.address: i.sources[0].line for i in function.code.listing() if i.sources
        }
        for function in functions
    }


def decode_words(toolkit: Toolkit, words: bytes, arch: Arch) -> list[str]:
    """The text of each word, as if word N lay at RAW_BASE + 16 N. A refused one gives ILLEGAL."""
    tool = toolkit.nvdisasm_for(arch)
    key = digest("words", tool.identity, str(arch), words)
    if cached := toolkit.cache.get(key):
        return cached[1].decode().split("\n")
    name = f"SM{arch.number}{arch.suffix}"
    if name not in toolkit.readable_archs(tool):
        name = f"SM{arch.number}"
    count = len(words) // INSTRUCTION_BYTES
    refused: set[int] = set()
    with scratch() as folder:
        while True:
            (folder / "words.bin").write_bytes(_replacing(words, refused) if refused else words)
            command = [str(tool.path), "-ndf", "-b", name, "-base", hex(RAW_BASE), "words.bin"]
            output = run(command, cwd=folder)
            named = set(map(_index, _RAW_REFUSAL.findall(output.stderr)))
            if not output.status or named <= refused:
                break
            refused |= named
            if len(refused) >= count:
                return [ILLEGAL] * count
    texts: list[str] = _RAW_LINE.findall(output.stdout)
    if output.status or not texts:
        raise ToolError(f"nvdisasm {tool} cannot decode this {arch} code: {_complaint(output)}")
    if len(texts) != count:  # it leaves out some illegal words, and says nothing
        by_index = dict(zip(map(_index, _RAW_ADDRESS.findall(output.stdout)), texts, strict=True))
        texts = [by_index.get(index, ILLEGAL) for index in range(count)]
    for index in refused:
        texts[index] = ILLEGAL
    toolkit.cache.put(key, None, "\n".join(texts).encode())
    return texts


def _index(address: str) -> int:
    return int(address, 16) % RAW_BASE // INSTRUCTION_BYTES


def _replacing(words: bytes, refused: set[int]) -> bytes:
    """Put an accepted word in place of each refused one, so that the rest keep their addresses."""
    size = INSTRUCTION_BYTES
    rows = [words[at : at + size] for at in range(0, len(words), size)]
    accepted = next(row for index, row in enumerate(rows) if index not in refused)
    return b"".join(accepted if index in refused else row for index, row in enumerate(rows))
