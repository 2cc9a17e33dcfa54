"""Opening a binary of any kind, down to the images of device code in it. Nothing in it is run."""

from __future__ import annotations

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from sassprobe._limits import CUBIN_BYTES, NESTING, UNPACKED_BYTES
from sassprobe.binary import fatbin
from sassprobe.binary.cubin import Cubin
from sassprobe.binary.elf import is_cubin
from sassprobe.binary.region import Region, RegionFile, Spool
from sassprobe.errors import InputError, SassprobeError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import run, scratch

HEAD_BYTES = 128
UNKNOWN = "code of an unknown kind"
AS_DATA = "code that is kept as plain data"  # it is noticed, and not read
_ELF, _ZIP, _ARCHIVE, _THIN_ARCHIVE = b"\x7fELF", b"PK\x03\x04", b"!<arch>\n", b"!<thin>\n"
_CUPY_CHECKSUM = re.compile(rb"[0-9a-f]{40}(?=\x7fELF)")
_MUST_BE_BINARY = (".cubin", ".fatbin", ".whl")
_HOST_CODE = re.compile(r"\.(?:o|a|so(?:\.\d+)*)$")
_FOREIGN_CODE = (b"BC", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # LLVM, Windows, macOS


@dataclass(frozen=True, eq=False, slots=True)
class Image:
    """One piece of device code, still packed."""

    kind: str  # "cubin", "PTX", "LTO", UNKNOWN or AS_DATA
    arch: Arch
    size: int
    read: Callable[[], bytes]
    part: str = ""  # where in its file; the images of one fatbin share it
    options: str = ""  # for PTX, those with which the driver is to assemble it
    assembled_from: Image | None = None
    built_for: Arch | None = None  # an older arch, whose SASS a GPU of `arch` runs

    @classmethod
    def of_cubin(cls, data: bytes, part: str = "") -> Image:
        return cls("cubin", Cubin(data).arch, len(data), lambda: data, part)


def is_binary(head: bytes) -> bool:
    return head.startswith((_ELF, _ZIP, _ARCHIVE, _THIN_ARCHIVE, fatbin.MAGIC)) or bool(
        _CUPY_CHECKSUM.match(head)
    )


def must_be_binary(name: str, head: bytes) -> bool:
    """Whether such a file, if it is no binary, is damaged and not just other data."""
    if _HOST_CODE.search(name):  # as text it is a linker script, or a link that a zip kept
        is_text = head and re.fullmatch(rb"[\s -~]*", head[:HEAD_BYTES])
        return not is_text and not head.startswith(_FOREIGN_CODE)
    return name.lower().endswith(_MUST_BE_BINARY)


def images_in(region: Region, toolkit: Toolkit, folder: Path | None = None) -> list[Image]:
    """`folder` is where the members of a thin archive are looked for."""
    return list(_Opener(toolkit, folder).open(region, "", 0))


def _within(part: str, name: str) -> str:
    return f"{part}: {name}" if part else name


class _Opener:
    def __init__(self, toolkit: Toolkit, folder: Path | None) -> None:
        self._toolkit, self._folder = toolkit, folder
        self._spool: Spool | None = None
        self._unpacked = 0

    def _spend(self, size: int) -> None:
        self._unpacked += size
        UNPACKED_BYTES.enforce(self._unpacked, "its content")

    def open(self, region: Region, part: str, depth: int) -> Iterator[Image]:
        head = region.peek(0, HEAD_BYTES)
        if checksum := _CUPY_CHECKSUM.match(head):
            yield from self.open(
                region.part(checksum.end(), region.size - checksum.end()), part, depth
            )
        elif is_cubin(head):
            CUBIN_BYTES.enforce(region.size, "the cubin")
            yield Image("cubin", Cubin(region.read()).arch, region.size, region.read, part)
        elif head.startswith(fatbin.MAGIC):
            yield from self._fatbins([region], part)
        elif head.startswith(_ELF):
            from sassprobe.binary.host import device_sections  # pyelftools is slow to import

            sections = device_sections(region)
            yield from self._fatbins(sections.fatbins, part)
            if sections.has_code_as_data:
                yield Image(AS_DATA, Arch(0), 0, bytes, part)
        elif is_binary(head):
            NESTING.enforce(depth + 1, "its nesting")
            members = self._zip if head.startswith(_ZIP) else self._archive
            for name, member in members(region, depth):
                try:
                    yield from self.open(member, _within(part, name), depth + 1)
                except SassprobeError as error:
                    raise type(error)(f"{name}: {error}") from None
        elif not depth or must_be_binary(part, head):
            raise InputError(
                "it is damaged, or not a cubin, fatbin, object, archive, library or wheel"
            )

    def _fatbins(self, sections: list[Region], part: str) -> Iterator[Image]:
        found = [packed for section in sections for packed in fatbin.fatbins(section)]
        for number, (whole, entries) in enumerate(found, 1):
            name = _within(part, f"fatbin {number}") if len(found) > 1 else part
            self._spend(sum(entry.size for entry in entries))
            unpacks = any(entry.kind is None for entry in entries)
            extracted = list(self._extract(whole, name)) if unpacks else []
            # cuobjdump passes over an entry that it does not know either, without a word.
            is_explained = len(extracted) > sum(entry.kind == "cubin" for entry in entries)
            yield from extracted if is_explained else ()
            for entry in entries:
                if not is_explained or entry.kind not in (None, "cubin"):
                    kind = entry.kind or UNKNOWN
                    yield Image(kind, entry.arch, entry.size, entry.unpack, name, entry.options)

    def _extract(self, whole: Region, part: str) -> Iterator[Image]:
        """Have cuobjdump unpack a fatbin with entries that we do not know, as `--concat` makes."""
        CUBIN_BYTES.enforce(whole.size, "a fatbin")
        with scratch() as folder:
            (folder / "in.fatbin").write_bytes(whole.read())
            output = run([self._toolkit.cuobjdump.path, "-xelf", "all", "in.fatbin"], cwd=folder)
            if output.status:
                said = " ".join(output.stderr.split())[:200]
                raise InputError(
                    "a fatbin holds an entry of an unknown kind, which cuobjdump "
                    f"{self._toolkit.cuobjdump} cannot unpack; it may be damaged. {said}"
                )
            for path in sorted(folder.glob("*.cubin")):
                with path.open("rb") as file:
                    yield from self.open(self._spooled(file), part, 0)

    def _spooled(self, stream: IO[bytes]) -> Region:
        self._spool = self._spool or Spool()
        return self._spool.add(stream)

    def _zip(self, region: Region, depth: int) -> Iterator[tuple[str, Region]]:
        try:
            with zipfile.ZipFile(cast(IO[bytes], RegionFile(region))) as archive:
                _require_listed_members(region, len(archive.infolist()))
                for member in archive.infolist():
                    with archive.open(member) as stream:
                        head = stream.read(HEAD_BYTES)
                        if is_binary(head) or must_be_binary(member.filename, head):
                            self._spend(member.file_size)  # zipfile stops at the stated size
                            stream.seek(0)
                            yield member.filename, self._spooled(stream)
        except (
            *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError),
            *(NotImplementedError, RuntimeError, OverflowError),
        ) as error:
            raise InputError(f"the zip archive cannot be unpacked: {error}") from None

    def _archive(self, region: Region, depth: int) -> Iterator[tuple[str, Region]]:
        thin = region.peek(0, 8) == _THIN_ARCHIVE
        if thin and (depth or self._folder is None):
            raise InputError("a thin archive holds no code itself; check the objects that it names")
        at, long_names = len(_ARCHIVE), b""
        while at < region.size:
            header = region.part(at, 60).read()
            name, size_text = header[:16].rstrip(), header[48:58].strip()
            if header[58:] != b"`\n" or not size_text.isdigit():
                raise InputError("the archive is damaged: a member's header cannot be read")
            is_table = name in (b"/", b"//", b"/SYM64/")
            member = region.part(at + 60, 0 if thin and not is_table else int(size_text))
            at += 60 + member.size + member.size % 2
            if name == b"//":
                long_names = member.read()
            elif name == b"/":
                _require_indexed_members(member.read(), region.size)
            elif not is_table:
                if name[1:].isdigit() and name.startswith(b"/"):
                    name = long_names[int(name[1:]) :].partition(b"\n")[0]
                text = name.rstrip(b"/").decode("utf-8", "replace").replace("\0", "")
                yield text, Region.of_file(self._folder / text) if thin and self._folder else member


def _require_listed_members(archive: Region, found: int) -> None:
    """zipfile does not notice when one damaged entry of the directory swallows the next."""
    end = archive.peek(max(0, archive.size - 22), 22)
    if end.startswith(b"PK\x05\x06") and found < int.from_bytes(end[10:12], "little"):
        raise InputError("the zip archive is damaged: its directory lacks some members")


def _require_indexed_members(index: bytes, archive_size: int) -> None:
    """An archive cut between two members looks whole, but its symbol index points past the end."""
    count = int.from_bytes(index[:4], "big")
    if count and int.from_bytes(index[4 * count : 4 * count + 4], "big") >= archive_size:
        raise InputError("the archive is cut short: its index names members past its end")
