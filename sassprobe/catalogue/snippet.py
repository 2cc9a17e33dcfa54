"""A few lines of PTX with no declarations: working out their operands, and wrapping them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from sassprobe import _toml
from sassprobe.errors import InputError, did_you_mean
from sassprobe.isa.opcodes import known_opcodes
from sassprobe.rules.pattern import split_outside_brackets

_TYPE = re.compile(r"(?:[bsuf]|bf|tf)(\d+)(?:x(\d))?|u?e(\d)m(\d)(?:x(\d))?|pred")
_NAME = re.compile(r"(?<![\w.%$])(?:%\d+|%?[A-Za-z][\w$]*)")
_SPECIAL = re.compile(
    r"%(?:n?tid|n?ctaid|laneid|n?warpid|n?smid|gridid|lanemask_\w+|clock\w*|globaltimer\w*"
    r"|n?cluster\w+|is_explicit_cluster|\w+_smem_size|envreg\d+|pm\d\w*)|WARP_SZ"
)
_STATEMENT = re.compile(r"(@!?%?\w+\s+)?([a-z][\w.:]*)(?:\s+(.*))?", re.S | re.A | re.I)
_C_TYPES = {"f32": ("float", "f"), "f64": ("double", "d"), "s32": ("int", "r")}
_C_TYPES_BY_BITS = {
    16: ("unsigned short", "h"),
    64: ("unsigned long long", "l"),
    128: ("unsigned __int128", "q"),
}
SETUP_LINE, BODY_LINE = 1, 2  # the source lines that the wrapper gives its own PTX and the user's


def _element_bits(kind: str) -> int:
    match = _TYPE.fullmatch(kind)
    if not match or kind == "pred":
        return 1
    return (
        int(match[1]) * int(match[2] or 1)
        if match[1]
        else (4 if kind.startswith("e2m1") else 8) * int(match[5] or 1)
    )


def _register_bits(kind: str) -> int:
    """Small integers may live in a wider register. Packed floats and predicates may not."""
    return 32 if re.fullmatch(r"[bsu][1248]", kind) else _element_bits(kind)


@dataclass
class Register:
    kind: str
    is_input: bool = False
    is_output: bool = False

    @property
    def bits(self) -> int:
        return _register_bits(self.kind)

    @property
    def declared_type(self) -> str:
        return "pred" if self.kind == "pred" else f"b{self.bits}"

    @property
    def passed_bits(self) -> int:
        """No argument is a predicate or a byte, so those travel as 32 bits."""
        return self.bits if self.bits >= 16 else 32

    def to_inside(self, inner: str, outer: str) -> str:
        return (
            f"setp.ne.u32 {inner}, {outer}, 0;"
            if self.bits == 1
            else f"cvt.u8.u32 {inner}, {outer};"
        )

    def to_outside(self, inner: str, outer: str) -> str:
        return (
            f"selp.u32 {outer}, 1, 0, {inner};"
            if self.bits == 1
            else f"cvt.u32.u8 {outer}, {inner};"
        )

    def load(self, name: str, parameter: str) -> list[str]:
        if self.bits == 128:  # ptxas crashes on a .b128 parameter, so it travels in halves
            return [
                f"ld.param.v2.b64 {{low, high}}, [{parameter}];",
                f"mov.b128 {name}, {{low, high}};",
            ]
        if self.bits == self.passed_bits:
            return [f"ld.param.b{self.bits} {name}, [{parameter}];"]
        return [f"ld.param.b32 wide, [{parameter}];", self.to_inside(name, "wide")]

    def store(self, name: str, parameter: str) -> list[str]:
        if self.bits == 128:
            return [
                f"mov.b128 {{low, high}}, {name};",
                f"st.param.v2.b64 [{parameter}], {{low, high}};",
            ]
        if self.bits == self.passed_bits:
            return [f"st.param.b{self.bits} [{parameter}], {name};"]
        return [self.to_outside(name, "wide"), f"st.param.b32 [{parameter}], wide;"]


@dataclass
class Snippet:
    lines: list[tuple[str, str, str]] = field(default_factory=list)  # guard, opcode, operands
    registers: dict[str, Register] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(self._spelt(str))

    def _those(self, role: str) -> dict[str, Register]:
        return {
            name: register for name, register in self.registers.items() if getattr(register, role)
        }

    def _spelt(self, spell: Callable[[str], str], percent: str = "%") -> list[str]:
        def replace(match: re.Match[str]) -> str:
            return spell(match[0]) if match[0] in self.registers else match[0].replace("%", percent)

        return [
            f"{_NAME.sub(replace, guard)}{opcode} {_NAME.sub(replace, operands)}".rstrip() + ";"
            for guard, opcode, operands in self.lines
        ]

    def as_ptx(self, version: str, target: str) -> str:
        """A function whose arguments and results are the snippet's inputs and outputs."""
        names = {name: f"v{number}" for number, name in enumerate(self.registers)}
        declarations = [".reg .b32 wide;", ".reg .b64 low, high;"]
        before, after, parameters, size = [], [], [], 0
        for name, register in self.registers.items():
            inner, width = names[name], max(4, register.passed_bits // 8)
            declarations.append(f".reg .{register.declared_type} {inner};")
            if register.is_input:
                parameters.append(f".param .align {width} .b8 {inner}_in[{width}]")
                before += register.load(inner, f"{inner}_in")
            if register.is_output:
                size += -size % width
                after += register.store(inner, f"out+{size}")
                size += width
        result = f"(.param .align 16 .b8 out[{size + -size % 16}]) " if size else ""
        return "\n".join(
            [
                *(
                    f".version {version}",
                    f".target {target}",
                    ".address_size 64",
                    '.file 1 "snippet"',
                ),
                f".visible .func {result}snippet({', '.join(parameters)}) {{",
                *(*declarations, f".loc 1 {SETUP_LINE} 0", *before),
                *(f".loc 1 {BODY_LINE} 0", *self._spelt(names.__getitem__)),
                *(f".loc 1 {SETUP_LINE} 0", *after, "ret;", "}", ""),
            ]
        )

    def as_cuda(self, function: str) -> str:
        """The same, as a `__device__` function of inline PTX."""
        outputs = self._those("is_output")
        inputs = self._those("is_input")
        passed = [*outputs, *(name for name in inputs if name not in outputs)]
        names = {name: _c_name(name) for name in self.registers}
        types = {
            n: _C_TYPES.get(r.kind) or _C_TYPES_BY_BITS.get(r.bits, ("unsigned", "r"))
            for n, r in self.registers.items()
        }
        slots = {name: f"%{number}" for number, name in enumerate(passed)}
        inner = {
            n: r for n, r in self.registers.items() if n not in slots or r.bits != r.passed_bits
        }
        ptx = [f".reg .{register.declared_type} {names[name]};" for name, register in inner.items()]
        ptx += [r.to_inside(names[n], slots[n]) for n, r in inner.items() if r.is_input]
        ptx += self._spelt(
            lambda name: names[name] if name in inner else slots[name], "%%" if passed else "%"
        )
        ptx += [r.to_outside(names[n], slots[n]) for n, r in inner.items() if r.is_output]
        text = '\\n"\n      "'.join(["{", *ptx, "}"] if inner else ptx)

        def constraint(name: str) -> str:
            mode = ""
            if name in outputs:
                mode = "+" if name in inputs else "="
            return f'"{mode}{types[name][1]}"({names[name]})'

        has_effects = not outputs or "[" in text or "sync" in text or "%%" in text
        keyword, clobber = ("asm volatile", ' : "memory"') if has_effects else ("asm", "")
        written = ", ".join(map(constraint, outputs))
        read = ", ".join(map(constraint, passed[len(outputs) :]))
        body = [f"  {types[n][0]} {names[n]};" for n in outputs if n not in inputs]
        body.append(f'  {keyword}(\n      "{text}"\n      : {written} : {read}{clobber});')
        result, returned = "void", ", ".join(names[n] for n in outputs)
        if len(outputs) > 1:
            members = " ".join(f"{types[n][0]} {names[n]};" for n in outputs)
            body += [f"  struct Result {{ {members} }};", f"  return Result{{{returned}}};"]
            result = "auto"
        elif outputs:
            body.append(f"  return {returned};")
            result = types[passed[0]][0]
        arguments = ", ".join(f"{types[n][0]} {names[n]}" for n in inputs)
        return "\n".join([f"__device__ {result} {function}({arguments}) {{", *body, "}"])


def _c_name(name: str) -> str:
    return name if re.fullmatch(r"[a-z]\d*", name) else "v_" + re.sub(r"\W", "", name)


@cache
def _table() -> dict[str, Any]:
    return _toml.loads(Path(__file__).with_name("operands.toml").read_text("utf-8"))


def _matrix_forms(opcode: str, types: Sequence[str]) -> Iterator[str]:
    """A fragment's size follows from the shape and the types, shared among a warp's 32 threads."""
    shape = re.search(r"\.m(\d+)n(\d+)k(\d+)", opcode)
    if not shape or len(types) < 3:
        return
    m, n, k = map(int, shape.groups())

    def fragment(kind: str, elements: int, threads: int = 32) -> str:
        if kind in ("f32", "f64", "s32"):
            return f"{kind}*{elements // threads}"
        bits = 8 if "f8f6f4" in opcode and kind.startswith("e") else _element_bits(kind)
        return f"b32*{elements * bits // (32 * threads)}"

    is_sparse = ".sp" in opcode
    stored_k = k // 2 if is_sparse else k
    sparsity = " b32 0" if is_sparse else ""  # the metadata, and which threads hold it
    if opcode.startswith("wgmma."):
        start = f"+{fragment(types[0], m * n, 128)} b64 b64{sparsity} 1"
        yield from (start, f"{start} 1 1", f"{start} 1 1 0 0")
    elif len(types) >= 4:
        # For each of A and B: its scales, then which byte and which thread hold them.
        scales = " b32 {0,0} b32 {0,0}" if ".block_scale" in opcode else ""
        d, a, b, c = types[:4]
        sizes = ((d, m * n), (a, m * stored_k), (b, k * n), (c, m * n))
        threads = 8 if (m, n, k, a) == (8, 8, 4, "f16") else 32  # this shape is four products
        yield "=" + " ".join(fragment(*size, threads) for size in sizes) + sparsity + scales


def _forms(opcode: str) -> Iterator[list[str]]:
    """Each possible list of operands, with the table's placeholders filled in."""
    types = [part for part in opcode.split(".")[1:] if _TYPE.fullmatch(part)]
    last = types[-1] if types else "b32"
    length = re.search(r"\.[vx](\d+)\b|\.(\d)d\b", opcode)
    vector = ""
    if length:
        per_element = next((n for shape, n in _table()["registers"].items() if shape in opcode), 1)
        vector = f"*{int(length[1] or length[2]) * per_element}"
    values = {f"t{n}": (types[n:] or [last])[0] for n in range(4)}
    values |= {
        "t": last,
        "w": f"b{2 * _element_bits(last)}",
        "a": "b32" if ".shared" in opcode else "b64",
    }
    listed = [
        form
        for start, forms in _table()["rules"].items()
        if re.match(start, opcode)
        for form in forms
    ]
    for form in dict.fromkeys([*_matrix_forms(opcode, types), *listed, *_table()["fallback"]]):
        yield re.sub(
            r"\b(?:t\d?|w|a)\b", lambda m: values[m[0]], form.replace("*v", vector)
        ).split()


def _invented(slot: str, numbers: Iterator[int]) -> str:
    def names(match: re.Match[str]) -> str:
        letter = "d" if slot[0] in "=+" else "a"
        registers = ", ".join(f"{letter}{next(numbers)}" for _ in range(int(match[1] or 1)))
        return f"{{{registers}}}" if match[1] else registers

    return re.sub(r"\b[a-z]\w+(?:\*(\d+))?", names, slot.lstrip("=+"))


def _with_line(
    snippet: Snippet,
    guard: str,
    opcode: str,
    operands: Sequence[str],
    form: Sequence[str],
    declared: dict[str, str],
) -> Snippet:
    registers = {name: Register(**vars(register)) for name, register in snippet.registers.items()}
    uses = [(name, "pred", "") for name in _NAME.findall(guard)]
    for operand, slot in zip(operands, form, strict=True):
        kinds = re.findall(r"\b[a-z]\w+", slot) or ["b32"]
        names = [name for name in _NAME.findall(operand) if not _SPECIAL.fullmatch(name)]
        if "|" in operand:
            kinds = [kinds[0], "pred"]
        elif opcode.startswith("mov.") and len(names) > 1:
            kinds = [f"b{_element_bits(kinds[0]) // len(names)}"]
        uses += [(name, kinds[min(n, len(kinds) - 1)], slot[0]) for n, name in enumerate(names)]
    for name, kind, mode in uses:
        if mode != "=" or guard:
            register = registers.setdefault(name, Register(declared.get(name, kind), is_input=True))
            register.is_output = False
    for name, kind, mode in uses:
        if mode in ("=", "+"):
            registers.setdefault(name, Register(declared.get(name, kind))).is_output = True
    return Snippet([*snippet.lines, (guard, opcode, ", ".join(operands))], registers)


def work_out(text: str, complaint: Callable[[Snippet], str | None]) -> Snippet:
    """`complaint` is what ptxas says against a snippet, apart from the archs that it needs."""
    snippet = Snippet()
    declared: dict[str, str] = {}
    statements = re.split(r";|\n(?=\s*[@.a-z][\w!%]*[. ]\w)(?<![,{]\n)", re.sub(r"//.*", "", text))
    for statement in (re.sub(r"^[\s{}]+|\s+$", "", raw) for raw in statements):
        if declaration := re.fullmatch(r"\.reg\s+\.(\w+)\s+(.*)", statement, re.S):
            declared.update(dict.fromkeys(_NAME.findall(declaration[2]), declaration[1]))
        elif statement:
            snippet = _with_statement(snippet, statement, declared, complaint)
    if not snippet.lines:
        raise InputError("there is no instruction; give one such as cvt.rni.s8.f32")
    return snippet


def _with_statement(
    snippet: Snippet,
    statement: str,
    declared: dict[str, str],
    complaint: Callable[[Snippet], str | None],
) -> Snippet:
    match = _STATEMENT.fullmatch(statement)
    if not match or match[2].endswith(":") or match[2].partition(".")[0] in ("bra", "call", "brx"):
        raise InputError(
            f"cannot read {statement!r} as straight-line PTX; for more, put it in a .ptx file "
            "and use `sassprobe show`"
        )
    guard, opcode = match[1] or "", match[2].lower() if match[2].isupper() else match[2]
    given = split_outside_brackets(match[3], ",") if match[3] else None
    complaints = []
    for form in _forms(opcode):
        if given is None or len(given) == len(form):
            numbers = count(len(snippet.registers))
            operands = given or [_invented(slot, numbers) for slot in form]
            candidate = _with_line(snippet, guard, opcode, operands, form, declared)
            complaints.append(complaint(candidate))
            if complaints[-1] is None:
                return candidate
    reasons = [complaint for complaint in complaints if complaint]
    reason = next(
        (complaint for complaint in reasons if "rguments mismatch" not in complaint), None
    )
    advice = "" if given else "; if it is right, write its operands out, as in `add.s32 d, a, b`"
    if match[2].isupper():
        hint = did_you_mean(match[2].partition(".")[0], known_opcodes())
        advice = f". If it is SASS, give its opcode alone{hint}"
    guessed = "" if given or match[2].isupper() else " with the operands that were guessed"
    raise InputError(
        f"ptxas does not take {statement!r}{guessed}: {reason or 'no operands fit it'}{advice}"
    )
