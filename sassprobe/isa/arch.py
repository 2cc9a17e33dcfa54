"""GPU archs and CUDA versions, and the sets of them that conditions name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sassprobe.errors import InputError

OLDEST_SM = 70  # earlier archs have 8-byte instructions, which sassprobe does not read

_ARCH = re.compile(r"(?:(?:sm|compute)[_-]?)?(\d{2,3}|\d{1,2}\.\d)([a-z]?)", re.I | re.A)
_RANGE_DASH = re.compile(r"(?<=[\da-z])(?<!sm)(?<!compute)-", re.I)
_VERSION = re.compile(r"(\d{1,2})(?:\.(\d{1,3}|x))?", re.I | re.A)
_OPEN_END = 10_000
_TEGRA = frozenset({72, 87, 88, 101, 110})


class Arch(NamedTuple):
    number: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    @classmethod
    def parse(cls, text: str) -> Arch:
        match = _ARCH.fullmatch(text.strip())
        if not match or match[2].lower() not in ("", "a", "f"):
            raise InputError(f"{text.strip()!r} is not an arch; write it like sm_90 or sm_90a")
        number = int(match[1].replace(".", ""))
        if number in range(500, 901, 10):
            raise InputError(f"{text.strip()!r} is not an arch; write sm_90 for __CUDA_ARCH__ 900")
        return cls(number, match[2].lower())

    @property
    def is_main(self) -> bool:
        """Whether a range stands for it by default: not embedded parts, nor later variants."""
        return self.number in (75, 86, 89) or (
            self.number >= 80 and self.number % 10 == 0 and self.number != 110
        )

    @property
    def block_shape_offset(self) -> int:
        """Where constant bank 0 has blockDim."""
        return 0x360 if self.number >= 100 else 0

    @property
    def cluster_flag_offset(self) -> int | None:
        """Where constant bank 0 has a 1 if the kernel was launched in clusters."""
        return 0x36C if self.number >= 100 else 0x140 if self.number >= 90 else None

    @property
    def parameters_offset(self) -> int:
        """Where constant bank 0 has a kernel's parameters."""
        return 0x380 if self.number >= 100 else 0x210 if self.number >= 90 else 0x160

    def runs_on(self, sm: int) -> bool:
        # The programming guide's binary compatibility holds neither among Tegra nor with it.
        if self.suffix == "a" or not _TEGRA.isdisjoint((sm, self.number)):
            return sm == self.number
        return sm // 10 == self.number // 10 and sm >= self.number


def can_become(ptx: Arch, arch: Arch) -> bool:
    if ptx.suffix == "a":
        return arch.number == ptx.number
    is_of_its_family = arch.number // 10 == ptx.number // 10
    return arch.number >= ptx.number and (not ptx.suffix or is_of_its_family)


class ArchRange(NamedTuple):
    low: int
    high: int
    suffix: str = ""  # none covers the a and f forms too

    def __str__(self) -> str:
        first = Arch(self.low, self.suffix)
        if self.high == _OPEN_END:
            return f"{first}+"
        return str(first) if self.is_single else f"{first}-{Arch(self.high, self.suffix)}"

    @property
    def is_single(self) -> bool:
        return self.low == self.high

    def covers(self, arch: Arch) -> bool:
        return self.low <= arch.number <= self.high and self.suffix in ("", arch.suffix)


@dataclass(frozen=True)
class ArchSet:
    ranges: tuple[ArchRange, ...]

    def __str__(self) -> str:
        return ", ".join(map(str, self.ranges))

    def __contains__(self, arch: Arch) -> bool:
        return any(span.covers(arch) for span in self.ranges)

    @classmethod
    def parse(cls, text: str) -> ArchSet:
        return cls(tuple(dict.fromkeys(_arch_range(term) for term in _terms(text, "arch"))))

    @classmethod
    def of(cls, archs: Iterable[Arch]) -> ArchSet:
        return cls(tuple(ArchRange(a.number, a.number, a.suffix) for a in archs))

    @classmethod
    def starting_at(cls, arch: Arch) -> ArchSet:
        return cls((ArchRange(arch.number, _OPEN_END),))

    def __and__(self, other: ArchSet) -> ArchSet:
        common = (
            ArchRange(max(a.low, b.low), min(a.high, b.high), a.suffix or b.suffix)
            for a in self.ranges
            for b in other.ranges
            if not a.suffix or b.suffix in ("", a.suffix)
        )
        return ArchSet(tuple(dict.fromkeys(span for span in common if span.low <= span.high)))

    def expand(self, known: Iterable[Arch]) -> list[Arch]:
        """The archs to compile for: each one named, and the main ones within each range."""
        known = list(known)
        archs: set[Arch] = set()
        for span in self.ranges:
            if span.is_single:
                archs.add(Arch(span.low, span.suffix))
            else:
                within = [a for a in known if span.low <= a.number <= span.high]
                main = [a for a in within if a.is_main] or within
                archs.update(Arch(a.number, span.suffix) for a in main)
        return sorted(archs)


def _terms(text: str, what: str) -> list[str]:
    tight = re.sub(r"\s*([+-])\s*(?=[,;]|$)|\s*(-)\s*", r"\1\2", text.strip())
    terms = [term for term in re.split(r"[\s,;]+", tight) if term]
    if not terms:
        raise InputError(f"no {what} is named")
    return terms


def _arch_range(term: str) -> ArchRange:
    if term.endswith("+"):
        first = Arch.parse(term[:-1])
        return ArchRange(first.number, _OPEN_END, first.suffix)
    ends = [Arch.parse(end) for end in _RANGE_DASH.split(term, maxsplit=1)]
    first, last = ends[0], ends[-1]
    if first.number > last.number or first.suffix != last.suffix:
        raise InputError(f"{term!r} is not a range of archs; write it like sm_80-sm_89")
    return ArchRange(first.number, last.number, first.suffix)


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class VersionSet:
    ranges: tuple[tuple[Version, Version], ...]

    def __str__(self) -> str:
        def name(version: Version) -> str:
            return f"{version.major}.x" if version.minor == _OPEN_END else str(version)

        return ", ".join(
            f"{low}+" if high.major == _OPEN_END else str(low) if low == high
            else f"{low}-{name(high)}"
            for low, high in self.ranges
        )  # fmt: skip

    def __contains__(self, version: Version) -> bool:
        return any(low <= version <= high for low, high in self.ranges)

    @classmethod
    def parse(cls, text: str) -> VersionSet:
        return cls(tuple(_version_range(term) for term in _terms(text, "CUDA version")))


def _version_range(term: str) -> tuple[Version, Version]:
    ends = [_VERSION.fullmatch(end) for end in term.removesuffix("+").split("-", 1)]
    first, last = ends[0], ends[-1]
    if first and last:
        low = Version(int(first[1]), int(first[2]) if (first[2] or "").isdigit() else 0)
        high = Version(int(last[1]), int(last[2]) if (last[2] or "").isdigit() else _OPEN_END)
        if low <= high:
            return low, Version(_OPEN_END, 0) if term.endswith("+") else high
    raise InputError(f"{term!r} is not a CUDA version; write it like 12.9, 13.0+ or 12.4-12.9")


def too_old(arch: Arch) -> str:
    reads = f"sassprobe reads sm_{OLDEST_SM} and later"
    return f"{arch} is too old: {reads}; choose other archs with --arch"
