"""Reads the listings of nvdisasm and `cuobjdump -sass` into one model."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from sassprobe.errors import InputError
from sassprobe.isa.arch import OLDEST_SM, Arch, too_old
from sassprobe.isa.control import FIRST_BIT
from sassprobe.sass.function import (
    Function,
    ListedCode,
    Resources,
    Unit,
    is_closing_branch,
    is_direct_jump,
    without_padding,
)
from sassprobe.sass.instruction import (
    INSTRUCTION_BYTES,
    UNNAMED,
    Instruction,
    SourceLine,
    has_nan,
    immediate_of,
    parse_text,
    reused_operands,
)

_INSTRUCTION = re.compile(
    r"/\*([0-9a-f]{4,16})\*/[\s{]*([^;]*?[^;\s{])\s*(?:;\s*\}?|\}|(?=/\*))\s*(?:/\*[^*]*\*/)?"
)
_CODE = re.compile(r"/\*[0-9a-f]{4,16}\*/[\s{]*[@A-Z]")
_NOTE = re.compile(r'\(\*"(.*?)"\*\)')
_ENCODING = re.compile(r"/\* 0x([0-9a-f]{16}) \*/")
_SOURCE = re.compile(r'//## File "(.*?)", line (\d{1,9})')
# A listing that went through c++filt has spaces and brackets in its symbols.
_LABEL = re.compile(r"(\S+|[^/].*\)(?: const)?(?: \[[^]]*\])?):")
_REFERENCE = re.compile(r"`\((?!\()(.+)\)$")
_ARCH = re.compile(r"(?:code for |\.target\s+|arch = )(sm_\d{2,3}[af]?)\b")
_HEADER_ARCH = re.compile(r"EF_CUDA_SM(\d{2,3})\b")
_TEXT_SECTION = re.compile(r'\.section\s+\.text\.(.+?)\s*(?:,\s*".*)?$')
_SIZE = re.compile(r"\.size\s+(.+?),\s*\((\S+) -")
_DEBUG = re.compile(r"\.nv_debug_info_reg_sass|^\s*ptxasOptions = (?:.* )?-g\b", re.M)
_REGISTERS = re.compile(r"SHI_REGISTERS=(\d{1,4})")
_CUOBJDUMP_NOISE = re.compile(
    r"=+|[\w ]+ = .*|member .*:|compressed|has debug info|Resource usage:|Common:|Function \S+:"
    r"|(?:[A-Z]+(?:\[\d+\])?:\w+ ?)+|(?:cuobjdump|nvdisasm) (?:warning|info)\s*:.*|```\w*|\$ .*"
)


@lru_cache(maxsize=1024)
def _unescaped(path: str) -> str:
    """Bytes over 127 are in octal. In a file's own name, ptxas turns the last backslash into /."""

    def spelt(match: re.Match[str]) -> str:
        whole, rest = match[1], match[2] or ""
        for escapes, after in ((whole, rest), (whole + rest, "")):
            with suppress(UnicodeDecodeError):
                return bytes(int(n, 8) for n in re.findall(r"\d+", escapes)).decode() + after
        return match[0]

    return re.sub(r"((?:\\[23][0-7]{2})+)(/2[0-7]{2})?", spelt, path)


@dataclass
class _Draft:
    symbol: str
    arch: Arch
    part: int
    is_kernel: bool
    is_terminated: bool = False  # cuobjdump closes each function with a row of dots
    registers: int | None = None
    end_label: str = ""  # nvdisasm announces the one that closes it
    own_label: str = ""  # its symbol, which c++filt may have changed
    instructions: list[Instruction] = field(default_factory=list)
    controls: list[int] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    pending_labels: list[str] = field(default_factory=list)
    branch_labels: dict[int, list[str]] = field(default_factory=dict)


class _Parser:
    def __init__(self, unit: Unit) -> None:
        """`unit` has what holds for the whole listing."""
        self.functions: list[Function] = []
        self._unit = unit
        self._units: dict[tuple[int, Arch], Unit] = {}
        self._arch: Arch | None = None
        self._part = 0
        self._draft: _Draft | None = None
        self._in_data = False
        self._sources: tuple[SourceLine, ...] = ()
        self._last_sources: tuple[SourceLine, ...] = ()  # of the function before
        self._sources_used = True

    def feed(self, line: str) -> None:
        if line.startswith("/*"):
            # Code among data has lost its function's header, and must not be passed over.
            if upper_half := _ENCODING.fullmatch(line):
                if self._draft:
                    self._draft.controls.append(int(upper_half[1], 16) >> FIRST_BIT - 64)
            elif not self._in_data or _CODE.match(line):
                self._instruction(line)
        elif line.startswith("//"):
            if source := _SOURCE.match(line):
                chain = () if self._sources_used else self._sources
                self._sources = (*chain, SourceLine(_unescaped(source[1]), int(source[2])))
                self._sources_used = False
        elif line.startswith("Function :"):
            self._start(line.partition(":")[2].strip(), is_kernel=True)
        elif line.startswith("....") and self._draft:
            self._draft.is_terminated = True
            self.finish()
        elif line.startswith("Fatbin "):
            self.finish()
            self._arch, self._in_data = None, not line.startswith("Fatbin elf")
        elif arch := _ARCH.match(line):
            self._begin_cubin(Arch.parse(arch[1]), counts=line.startswith("code for"))
        elif self._draft and (label := _LABEL.fullmatch(line)):
            self._draft.pending_labels.append(label[1])
        elif line.startswith("."):
            self._assembler_directive(line)
        elif not self._in_data and (self._draft or not _CUOBJDUMP_NOISE.fullmatch(line)):
            raise InputError(f"cannot read {line[:80]!r}; save the listing with no extra columns")

    def _begin_cubin(self, arch: Arch, counts: bool) -> None:
        self.finish()
        self._arch = arch
        if counts:
            self._part += 1
            self._in_data = False

    def _assembler_directive(self, line: str) -> None:
        draft = self._draft
        if section := _TEXT_SECTION.match(line):
            self._start(section[1], is_kernel=False)
        elif re.match(r"\.section\s", line):
            self.finish()
            self._in_data = True
        elif line.startswith(".headerflags") and (number := _HEADER_ARCH.search(line)):
            suffix = "a" if "EF_CUDA_ACCELERATORS" in line else ""
            if draft is None or suffix:
                self._arch = Arch(int(number[1]), suffix or (self._arch or Arch(0)).suffix)
            if draft and self._arch:
                draft.arch = self._arch
        elif draft and (registers := _REGISTERS.search(line)):
            draft.registers = int(registers[1])
        elif draft and (size := _SIZE.match(line)):
            draft.own_label = draft.own_label or size[1]
            draft.end_label = draft.end_label or size[2]
        elif draft and "STO_CUDA_ENTRY" in line:
            # nvdisasm names a line only where it changes, even from one kernel to the next.
            draft.is_kernel, self._sources = True, self._last_sources[-1:]

    def _start(self, symbol: str, is_kernel: bool) -> None:
        self.finish()
        if self._arch is None:
            raise InputError("the listing does not say its arch; keep its first lines")
        if self._arch.number < OLDEST_SM:
            raise InputError(too_old(self._arch))
        self._draft = _Draft(symbol, self._arch, self._part, is_kernel)
        self._in_data, self._last_sources, self._sources = False, self._sources, ()

    def _instruction(self, line: str) -> None:
        notes = _NOTE.findall(line) if "(*" in line else ()
        match = _INSTRUCTION.fullmatch(" ".join((_NOTE.sub("", line) if notes else line).split()))
        if not match:
            raise InputError(f"cannot read {line[:80]!r}")
        draft = self._draft
        if draft is None:
            raise InputError("an instruction outside any function; keep the function's header")
        address = int(match[1], 16)
        expected = len(draft.instructions) * INSTRUCTION_BYTES
        if address != expected:
            raise InputError(f"the instruction at {expected:#06x} of {draft.symbol} is missing")
        for label in draft.pending_labels:
            draft.labels[label] = address
        draft.pending_labels.clear()
        for note in notes:
            if note.startswith("BRANCH_TARGETS"):
                draft.branch_labels[address] = re.split(r"[\s,]+", note)[1:]
        predicate, mnemonic, operands = parse_text(match[2])
        low_half = _ENCODING.search(line) if has_nan(operands) else None
        draft.instructions.append(
            Instruction(
                address,
                predicate,
                mnemonic,
                operands,
                is_spill="SpillRefill" in notes,
                sources=self._sources,
                reused=reused_operands(match[2]),
                immediate=immediate_of(bytes.fromhex(low_half[1])[::-1]) if low_half else None,
            )
        )
        self._sources_used = True

    def finish(self) -> None:
        draft, self._draft = self._draft, None
        if draft is None:
            return
        end = len(draft.instructions) * INSTRUCTION_BYTES
        draft.labels.update(dict.fromkeys(draft.pending_labels, end))
        instructions = _link(draft)
        last = next((i for i in reversed(instructions) if i.opcode != "NOP"), None)
        is_ended = draft.end_label in draft.labels or draft.is_terminated
        if last is None or not (is_ended or is_closing_branch(last)):
            raise InputError(f"{draft.symbol} is cut short; save the whole listing")
        resources = Resources(draft.registers, marks_spills=any(i.is_spill for i in instructions))
        has_controls = len(draft.controls) == len(instructions)
        outward = [i for i in instructions if i.opcode == "CALL" and not i.targets]
        unit = self._units.setdefault((draft.part, draft.arch), replace(self._unit, functions={}))
        function = Function(
            draft.symbol,
            draft.arch,
            ListedCode(without_padding(instructions), draft.controls if has_controls else None),
            resources,
            unit,
            draft.is_kernel,
            part=f"cubin {draft.part}" if draft.part > 1 else "",
            callees=tuple(sorted({callee for call in outward for callee in call.callees})),
            calls_pointers=any(i.is_indirect_call and "ABS" in i.modifiers for i in outward),
        )
        unit.functions.update(
            dict.fromkeys(filter(None, (draft.symbol, draft.own_label)), function)
        )
        self.functions.append(function)


def _link(draft: _Draft) -> list[Instruction]:
    """Turn labels into addresses, and give jumps their targets and calls their callees."""
    # ptxas also uses CALL as a plain jump. Without labels, a real call shows by its return address.
    constants = (
        set() if draft.labels
        else {i.operands[-1] for i in draft.instructions if i.operands and _loads_address(i)}
    )  # fmt: skip

    def address_of(label: str) -> int:
        if label not in draft.labels:
            raise InputError(f"{draft.symbol} is cut short: it lacks the label {label}")
        return draft.labels[label]

    linked = []
    for instruction in draft.instructions:
        opcode, operands = instruction.opcode, instruction.operands
        last = operands[-1] if operands else ""
        reference = _REFERENCE.search(last) if "`" in last else None
        if opcode == "CALL":
            if reference and reference.start() == 0 and not reference[1].startswith(".L"):
                local = reference[1] in draft.labels
                instruction = instruction._replace(
                    operands=(*operands[:-1], reference[1]),
                    targets=(draft.labels[reference[1]],) if local else (),
                    callees=(reference[1],),
                )
                linked.append(instruction)
                continue
            returns = hex(instruction.address + INSTRUCTION_BYTES) in constants
            if not draft.labels and (returns or "ABS" in instruction.modifiers):
                instruction = instruction._replace(callees=(UNNAMED,))
        if reference and (reference[1].startswith(".L") or reference[1] in draft.labels):
            last = last.replace(reference[0], hex(address_of(reference[1])))
            instruction = instruction._replace(operands=(*operands[:-1], last))
        if instruction.address in draft.branch_labels:
            labels = draft.branch_labels[instruction.address]
            targets = sorted({address_of(label) for label in labels if label.startswith(".L")})
            instruction = instruction._replace(targets=tuple(targets))
        elif is_direct_jump(instruction):
            instruction = instruction._replace(targets=(int(last, 16),))
        linked.append(instruction)
    return linked


def _loads_address(instruction: Instruction) -> bool:
    return instruction.mnemonic.is_move or instruction.opcode == "LEPC"


def members_without_sass(text: str) -> list[str]:
    """The objects in cuobjdump's listing of an archive that hold only PTX or LTO."""
    _, *pieces = re.split(r"^[ \t]*member (.*):[ \t]*$", text, flags=re.M)
    bodies = zip(pieces[::2], pieces[1::2], strict=True)
    return [name for name, body in bodies if "Fatbin " in body and "Fatbin elf" not in body]


def without_old_archs(text: str) -> tuple[str, set[Arch]]:
    """cuobjdump's listing with blank lines for the cubins that are too old, and their archs."""
    pieces, archs = re.split(r"^(?=Fatbin |[ \t]*code for )", text, flags=re.M), set()
    for number, piece in enumerate(pieces):
        named = re.match(r"\s*code for (sm_\d\d)\b", piece)
        if named and (arch := Arch.parse(named[1])).number < OLDEST_SM and "Function :" in piece:
            archs.add(arch)
            pieces[number] = re.sub(r"(?m)^(?![ \t]*member ).*", "", piece)
    return "".join(pieces), archs


def parse_listing(text: str, origin: str) -> list[Function]:
    is_relocatable = bool(re.search(r'\.elftype\s+@"ET_REL"|^\s*ptxasOptions = .*-c\b', text, re.M))
    parser = _Parser(Unit({}, (), is_relocatable, bool(_DEBUG.search(text)), "//## File" in text))
    number = 0
    try:
        for number, line in enumerate(text.split("\n"), 1):  # noqa: B007
            if stripped := line.strip():
                parser.feed(stripped)
        parser.finish()
    except InputError as error:
        raise InputError(f"{origin}:{number}: {error}") from None
    return _with_pointees(parser.functions)


def _with_pointees(functions: list[Function]) -> list[Function]:
    """A listing does not say whose address is taken, so any function but a kernel may be."""
    if not any(function.calls_pointers for function in functions):
        return functions
    units: dict[Unit, Unit] = {}
    for function in functions:
        if function.unit not in units:
            members = function.unit.functions.values()
            pointees = dict.fromkeys(member.symbol for member in members if not member.is_kernel)
            units[function.unit] = replace(function.unit, pointees=tuple(pointees))
    # With nothing to point to, a call through a register is one to the driver, such as printf.
    return [
        replace(
            f, unit=units[f.unit], calls_pointers=f.calls_pointers and _may_point(units[f.unit])
        )
        for f in functions
    ]


def _may_point(unit: Unit) -> bool:
    return bool(unit.pointees) or unit.is_relocatable
