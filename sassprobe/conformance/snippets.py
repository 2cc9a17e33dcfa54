"""The table of PTX snippets, and the kernels that run them.

A snippet reads the 64-bit operands A, B and C, their low words a, b and c, their high words a1, b1
and c1, their low halves ha, hb and hc, and the predicates p and q. It writes some of d, e and f, or
D and E, or hd, or the predicates pd and pe. t, u, T, U, ht, hu, pt and pu are spare. Its thread has
16 bytes at each of global_at, shared_at and local_at, and can read the constants of `table`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from sassprobe import _toml
from sassprobe.conformance import inputs
from sassprobe.conformance.forms import BLOCK, KERNEL, RESULT_WORDS, Snippet
from sassprobe.isa.arch import Arch

_OLDEST = 75
_CHOICE = re.compile(r"<(?:(\w+):)?([^<>]*)>")


def _expanded(ptx: str, instead: str) -> Iterator[tuple[str, str]]:
    choices = _CHOICE.findall(ptx)
    between = _CHOICE.split(ptx)[::3]
    for chosen in product(*(options.split("|") for _, options in choices)):
        names = {name: option for (name, _), option in zip(choices, chosen, strict=True)}
        text = "".join(a + b for a, b in zip(between, (*chosen, ""), strict=True))
        text = text[: text.rindex(";") + 1]  # a choice after the last statement only sets a name
        yield (
            Template(text).substitute(names).replace("&", "|"),
            Template(instead).substitute(names),
        )


def _snippets_of(row: dict[str, Any], name: str, family: dict[str, Any]) -> Iterator[Snippet]:
    settings = family | row
    since = settings.get("since", _OLDEST)
    first = row.get("first", family.get("since", _OLDEST)) if "instead" in row else since
    for ptx, instead in _expanded(row["ptx"], row.get("instead", "")):
        nans = settings.get("nans", "")
        yield Snippet(ptx, name, settings["kind"], ptx, instead, since, first, nans)


@cache
def table() -> list[Snippet]:
    families = _toml.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        snippet
        for name, family in families.items()
        for row in family["snippets"]
        for snippet in _snippets_of(row, name, family)
    ]


_MODULE = """\
.version $version
.target $arch
.address_size 64
.const .align 8 .b32 table[] = {$table};
.entry $kernel(.param .b64 rows, .param .b64 results) {
.reg .b32 row<8>, thread, block, lane;
.reg .b64 source, target, global_at, shared_at, local_at;
.shared .align 16 .b8 shared_bytes[$shared];
.local .align 16 .b8 local_bytes[16];
mov.b32 lane, %tid.x; mov.b32 block, %ctaid.x; mov.b32 thread, %ntid.x;
mad.lo.u32 thread, block, thread, lane;
ld.param.b64 source, [rows]; mad.wide.u32 source, thread, 32, source;
ld.global.v4.b32 {row0, row1, row2, row3}, [source];
ld.global.v4.b32 {row4, row5, row6, row7}, [source+16];
ld.param.b64 target, [results]; mad.wide.u32 target, thread, $stride, target;
mov.b64 shared_at, shared_bytes; mad.wide.u32 shared_at, lane, 16, shared_at;
mov.b64 local_at, local_bytes;
$slots
ret;
}
"""
_SLOT = """\
{
.reg .b16 ha, hb, hc, hd, ht, hu;
.reg .b32 a, b, c, a1, b1, c1, d, e, f, g, t, u;
.reg .b64 A, B, C, D, E, T, U;
.reg .pred p, q, pd, pe, pt, pu;
$operands
$ptx
$results
st.global.v4.b32 [target+$offset], {d, e, f, g};
}"""
_OPERANDS = {
    "a": "mov.b32 a, row0;",
    "a1": "mov.b32 a1, row1;",
    "b": "mov.b32 b, row2;",
    "b1": "mov.b32 b1, row3;",
    "c": "mov.b32 c, row4;",
    "c1": "mov.b32 c1, row5;",
    "A": "mov.b64 A, {row0, row1};",
    "B": "mov.b64 B, {row2, row3};",
    "C": "mov.b64 C, {row4, row5};",
    "ha": "cvt.u16.u32 ha, row0;",
    "hb": "cvt.u16.u32 hb, row2;",
    "hc": "cvt.u16.u32 hc, row4;",
    "p": "setp.lt.s32 p, row6, 0;",
    "q": "setp.lt.s32 q, row7, 0;",
    "global_at": "add.s64 global_at, target, $offset;",
}
_RESULTS = {
    "D": "mov.b64 {d, e}, D;",
    "E": "mov.b64 {f, g}, E;",
    "hd": "cvt.u32.u16 d, hd;",
    "pd": "selp.b32 d, 1, 0, pd;",
    "pe": "selp.b32 e, 1, 0, pe;",
}


def _slot(snippet: Snippet, arch: Arch, offset: int) -> str:
    ptx = snippet.ptx_for(arch)
    used = set(re.findall(r"(?<![.%\w])\w+", ptx))
    operands = [f"mov.b32 {name}, 0;" for name in "defg"]
    operands += [line for name, line in _OPERANDS.items() if name in used]
    return Template(_SLOT).substitute(
        operands=Template(" ".join(operands)).substitute(offset=offset),
        ptx=ptx,
        results=" ".join(line for name, line in _RESULTS.items() if name in used),
        offset=offset,
    )


def ptx_version(arch: Arch) -> str:
    """An early one, so that older toolkits take it too."""
    return "9.0" if arch.number in (88, 110) else "8.8" if arch.number >= 100 else "8.1"


def module(snippets: Sequence[Snippet], arch: Arch) -> str:
    """Its kernel takes the rows of operands, and writes RESULT_WORDS for each row and snippet."""
    size = 4 * RESULT_WORDS
    slots = (_slot(snippet, arch, size * place) for place, snippet in enumerate(snippets))
    return Template(_MODULE).substitute(
        version=ptx_version(arch),
        arch=arch,
        table=", ".join(map(str, inputs.operands("i32", 8, seed=1).ravel().tolist())),
        kernel=KERNEL,
        shared=16 * BLOCK,
        stride=size * len(snippets),
        slots="\n".join(slots),
    )
