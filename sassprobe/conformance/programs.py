"""Seeded random programs, in which ptxas fuses and predicates, and threads diverge.

No operation here leaves a bit open, so a program has one right result on every arch.
"""

from __future__ import annotations

from collections.abc import Sequence
from string import Template
from typing import TypeVar

from sassprobe.conformance.forms import Snippet
from sassprobe.conformance.inputs import Random

FAMILY = "programs"

_Choice = TypeVar("_Choice")
_VARIABLES = [f"v{index}" for index in range(8)]
_STATEMENTS = 12
_DEEPEST = 3
_WIDE = "mov.b64 T, {$x, $y}; mov.b64 U, {$z, $x};"
_OPERATIONS = (
    *(f"{name} $to, $x, $k;" for name in ("add.s32", "sub.s32", "mul.lo.s32", "mul.hi.u32")),
    *(f"{name} $to, $x, $k;" for name in ("xor.b32", "and.b32", "or.b32", "min.u32", "max.u32")),
    *(f"{name} $to, $x, $n;" for name in ("shl.b32", "shr.u32", "shr.s32", "div.s32", "rem.u32")),
    *(f"{name} $to, $x;" for name in ("popc.b32", "brev.b32", "clz.b32", "abs.s32", "not.b32")),
    "mad.lo.s32 $to, $x, $k, $z;",
    "shl.b32 t, $x, $n; add.s32 $to, t, $y;",
    "shf.l.wrap.b32 $to, $x, $y, $k;",
    "prmt.b32 $to, $x, $y, $k;",
    "dp4a.s32.u32 $to, $x, $y, $z;",
    "setp.lt.s32 pt, $x, $k; selp.b32 $to, $y, $z, pt;",
    _WIDE + " add.s64 T, T, U; mov.b64 {$to, $also}, T;",
    _WIDE + " mul.lo.s64 T, T, U; mov.b64 {$to, $also}, T;",
    _WIDE + " shr.s64 T, T, $n; sub.s64 T, U, T; mov.b64 {$to, $also}, T;",
    _WIDE + " setp.lt.u64 pt, T, U; @pt mov.b32 $to, $y;",
    "cvt.rn.f32.s32 t, $x; cvt.rz.f32.u32 u, $y; fma.rn.f32 $to, t, 0f2f800001, u;",
    "cvt.rn.f32.s32 t, $x; cvt.rn.f32.s32 u, $y; sub.rm.f32 t, t, u; cvt.rzi.s32.f32 $to, t;",
    "cvt.rn.f32.u32 t, $x; add.rn.f32 t, t, 0f3f800000; div.rn.f32 $to, 0f42f60000, t;",
    "cvt.rn.f64.s32 T, $x; cvt.rn.f64.u32 U, $y; mul.rn.f64 T, T, U; mov.b64 {$to, $also}, T;",
    "and.b32 t, $x, 0xbfffbfff; and.b32 u, $y, 0xbfffbfff; fma.rn.f16x2 $to, t, u, t;",
    "st.shared.b32 [shared_at+4], $x; ld.volatile.shared.s8 $to, [shared_at+6];",
)
_CONVERGED = (
    "shfl.sync.bfly.b32 $to, $x, $n, 31, -1;",
    "shfl.sync.idx.b32 $to, $x, $y, 31, -1;",
    "setp.lt.u32 pt, $x, $y; vote.sync.ballot.b32 $to, pt, -1;",
)


class _Writer:
    def __init__(self, seed: int) -> None:
        self._random = Random(seed, 1)
        self._labels = 0

    def _below(self, limit: int) -> int:
        return int(self._random.below(limit)[0])

    def _pick(self, choices: Sequence[_Choice]) -> _Choice:
        return choices[self._below(len(choices))]

    def _label(self) -> str:
        self._labels += 1
        return f"L{self._labels}"

    def _operation(self, depth: int) -> str:
        names = {name: self._pick(_VARIABLES) for name in ("x", "y", "z")}
        constant = str(self._below(1 << self._pick((4, 16, 32))))
        names |= {
            "k": self._pick((names["y"], names["y"], constant)),
            "n": str(1 + self._below(31)),
        }
        template = self._pick(_OPERATIONS if depth else _OPERATIONS + 3 * _CONVERGED)
        # Results are mixed in, or else the variables would soon be constants.
        first, second = self._pick(_VARIABLES), self._pick(_VARIABLES)
        mixing = f"add.s32 {first}, {first}, d;"
        if "$also" in template:
            mixing += f" xor.b32 {second}, {second}, e;"
        return f"{Template(template).substitute(names, to='d', also='e')} {mixing}"

    def _jump(self, label: str) -> str:
        comparison = self._pick(("lt.s32", "ge.u32", "gt.s32"))
        left, right = self._pick(_VARIABLES), self._pick(_VARIABLES)
        return f"setp.{comparison} pu, {left}, {right}; @pu bra {label};"

    def _branch(self, depth: int) -> list[str]:
        otherwise, end = self._label(), self._label()
        taken, other = self.block(3, depth + 1), self.block(self._below(3), depth + 1)
        return [self._jump(otherwise), *taken, f"bra {end};", f"{otherwise}:", *other, f"{end}:"]

    def _loop(self, depth: int) -> list[str]:
        top, end, count = self._label(), self._label(), f"count{depth}"
        start = f"and.b32 {count}, {self._pick(_VARIABLES)}, 3;"
        body = [*self.block(2, depth + 1), self._jump(end), *self.block(1, depth + 1)]
        again = f"sub.s32 {count}, {count}, 1; setp.ge.s32 pu, {count}, 0; @pu bra {top};"
        return [start, f"{top}:", *body, again, f"{end}:"]

    def block(self, statements: int, depth: int) -> list[str]:
        lines = []
        for _ in range(statements):
            roll = self._below(8) if depth < _DEEPEST else None
            if roll == 0:
                lines += self._branch(depth)
            elif roll == 1:
                lines += self._loop(depth)
            else:
                lines.append(self._operation(depth))
        return lines


def program(seed: int) -> Snippet:
    starts = ("a", "b", "c", "a1", "b1", "c1", "row6", "row7")
    lines = [f".reg .b32 v<{len(_VARIABLES)}>, count<{_DEEPEST}>;"]
    lines += [f"mov.b32 {name}, {start};" for name, start in zip(_VARIABLES, starts, strict=True)]
    lines += _Writer(seed).block(_STATEMENTS, 0)
    lines += [f"mad.lo.s32 {name}, v{n}, 3, v{n + 4};" for n, name in enumerate("defg")]
    return Snippet(f"random program {seed}", FAMILY, "i32", "\n".join(lines))
