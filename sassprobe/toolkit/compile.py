"""Compiling one source for one arch, through the cache."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sassprobe._files import decode, encode, read_text
from sassprobe.errors import InputError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit import freshness
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Toolkit, file_identity
from sassprobe.toolkit.flags import assembler_flags, include_folders, named_files
from sassprobe.toolkit.process import Output, run, scratch

_ENVIRONMENT = re.compile(
    r"NVCC_\w+|\w*INCLUDES|CPATH|C\w*_INCLUDE_PATH|(?:PTXAS|CUDAFE|NVVM|OCG)_FLAGS|GCC_EXEC_PREFIX"
    r"|COMPILER_PATH|CICC_PATH|SOURCE_DATE_EPOCH"
)
_PLACELESS = re.compile(r"-rdc=true|-I|-[DUO].*|--?std=.*|/[^,:]*")  # others may be relative paths
_SHELL_SAFE = re.compile(r"[\w/.+@=-]+", re.A)  # nvcc hands paths to a shell
_PTX_FUNCTION = re.compile(
    r"^(?:\.\w+\s+)*\.(?:entry|func)\s+(?:\.attribute\S*\s+)?(?:\([^)]*\)\s*)?([\w$]+)[^{;]*\{"
    r"|^\s*\.loc\s+(\d+) (\d+)|^\s*\.file\s+(\d+)\s+\"(.*?)\"(?:,.*)?$",
    re.M,
)
_SPILLS = re.compile(
    r"Function properties for (\S+)\n.*?(\d+) bytes spill stores, (\d+) bytes spill loads"
)
_NOTE = re.compile(r"\((C75\d\d)\) (.*?)(?: in (?:the )?function '([^']+)')?\.?$", re.M)


class CompileError(InputError):
    def __init__(self, message: str, diagnostics: str) -> None:
        super().__init__(message)
        self.diagnostics = diagnostics


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    defined_at: dict[str, list[Any]]  # each function's file and line
    spills: dict[str, int]
    notes: list[list[str]]  # symbol (empty for all) and text


def compile_source(
    toolkit: Toolkit, path: Path, arch: Arch, flags: Sequence[str] = (), text: str | None = None
) -> Compiled:
    """`text`, if given, stands in for the file's contents, at the same place and lines."""
    compiler = toolkit.compiler
    if Arch(arch.number) not in compiler.archs:
        known = ", ".join(map(str, compiler.archs))
        raise ToolError(f"nvcc {compiler.nvcc} does not know {arch}; it has {known}")
    path = Path(os.path.abspath(path))
    environment = {k: v for k, v in sorted(os.environ.items()) if _ENVIRONMENT.fullmatch(k)}
    every_flag = [*flags, *" ".join(environment.values()).split()]
    key = digest(
        "compile",
        compiler.identity,
        file_identity(shutil.which("gcc")),
        environment,
        os.getcwd() if environment or not all(map(_PLACELESS.fullmatch, flags)) else "",
        [str(path), str(arch), *flags],
        freshness.content_hash(str(path)) if text is None else encode(text),
    )
    if (cached := toolkit.cache.get(key)) and freshness.still_stands(cached[0]["inputs"]):
        return Compiled(cached[1], **cached[0]["facts"])
    started = time.time_ns()
    with scratch() as folder:
        build = _assemble if path.suffix.lower() == ".ptx" else _compile
        output, read, defined_at = build(toolkit, folder, path, arch, flags, text)
        cubin = (folder / "out.cubin").read_bytes()
    facts: dict[str, Any] = {
        "defined_at": defined_at,
        "spills": {name: int(a) + int(b) for name, a, b in _SPILLS.findall(output.stderr)},
        "notes": [[name, f"{code}: {note}"] for code, note, name in _NOTE.findall(output.stderr)],
    }
    read += [str(path)] * (text is None) + named_files(every_flag)
    options = " ".join(read_text(Path(f)) for f in named_files(every_flag) if _is_small(f))
    searched = [str(path.parent), *include_folders([*every_flag, *options.split()])]
    system = ("/usr/include/", "/usr/lib/", f"{compiler.bin}/../")
    if inputs := freshness.record(read, searched, system, started):
        toolkit.cache.put(key, {"inputs": inputs, "facts": facts}, cubin)
    return Compiled(cubin, **facts)


def _is_small(path: str) -> bool:
    return os.path.getsize(path) < 1 << 16


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def line_marker(path: Path) -> str:
    """Makes the text that follows count as that file, from its first line."""
    return f"#line 1 {_quoted(path)}\n"


def _compile(
    toolkit: Toolkit, folder: Path, path: Path, arch: Arch, flags: Sequence[str], text: str | None
) -> tuple[Output, list[str], dict[str, list[Any]]]:
    source: Path = path
    extra: list[str] = []
    if text is not None or not _SHELL_SAFE.fullmatch(str(path)) or _is_utf16(path):
        source = folder / "source" / (re.sub(r"[^A-Za-z0-9_]", "_", path.stem) + ".cu")
        source.parent.mkdir()
        body = read_text(path) if text is None else text
        source.write_bytes(encode(f"{line_marker(path)}{body}\n"))
        (folder / "host.rsp").write_bytes(encode(f"-iquote {_quoted(path.parent)}"))
        extra = ["-Xcompiler", f"@{folder}/host.rsp"]
    command = [
        *(str(toolkit.compiler.nvcc.path), "-cubin", f"-arch={arch}", "-lineinfo", "-Xptxas", "-v"),
        *("--keep", "--keep-dir", str(folder), "-MD", "-MF", f"{folder}/out.d", "-MT", "out"),
        *(*extra, *_shielded(flags, folder), "-x", "cu", str(source), "-o", f"{folder}/out.cubin"),
    ]
    output = run(command, env={"TMPDIR": str(folder)})
    _require_cubin(output, folder, f"nvcc {toolkit.compiler.nvcc} cannot compile it for {arch}")
    read = [
        os.path.join(os.getcwd(), name)
        for name in _dependencies(folder / "out.d")
        if not name.startswith(f"{folder}/source/") and os.path.exists(name)
    ]
    read = [_unshielded(name, folder) for name in read]
    ptx = "".join(decode(file.read_bytes()) for file in folder.glob("*.ptx"))
    return output, [name for name in read if name != str(path)], _definitions(ptx)


def _shielded(flags: Sequence[str], folder: Path) -> list[str]:
    """Reach a folder with shell syntax in its name through a link, so that it stays a name."""
    shielded = list(flags)
    for index, flag in enumerate(flags):
        if re.search(r'[$`"\\]', flag) and os.path.isabs(flag) and os.path.exists(flag):
            (folder / f"link{index}").symlink_to(flag)
            shielded[index] = f"{folder}/link{index}"
    return shielded


def _unshielded(name: str, folder: Path) -> str:
    link = re.match(rf"{re.escape(str(folder))}/link\d+", name)
    return os.readlink(link[0]) + name[link.end() :] if link else name


def _is_utf16(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _assemble(
    toolkit: Toolkit, folder: Path, path: Path, arch: Arch, flags: Sequence[str], text: str | None
) -> tuple[Output, list[str], dict[str, list[Any]]]:
    body = read_text(path) if text is None else text
    # ptxas refuses any byte that is not ASCII, even in a comment.
    (folder / "in.ptx").write_bytes(body.rstrip("\0").encode("ascii", "replace"))
    options = ["-c"] * ("-rdc=true" in flags) + assembler_flags(flags)
    command = [str(toolkit.compiler.ptxas), f"-arch={arch}", "-v", "-lineinfo", *options]
    output = run([*command, "in.ptx", "-o", "out.cubin"], cwd=folder)
    output = output._replace(stderr=output.stderr.replace("in.ptx", path.name))
    _require_cubin(output, folder, f"ptxas {toolkit.compiler.nvcc} cannot assemble it for {arch}")
    return output, [], {}


def _require_cubin(output: Output, folder: Path, failure: str) -> None:
    if output.status or not (folder / "out.cubin").exists():
        said = (output.stderr + output.stdout).replace(f"{folder}/", "")
        lines = [line for line in said.splitlines() if line.strip() and "ptxas info" not in line]
        if re.search(r"(gcc|g\+\+|cc1plus)\W.*(No such file|not found)", said):
            lines.append("nvcc needs a host compiler: install g++")
        shown = lines if len(lines) <= 20 else [*lines[:19], f"... {len(lines) - 19} more lines"]
        raise CompileError("\n".join([f"{failure}:", *shown]), said)


def _dependencies(makefile: Path) -> list[str]:
    """nvcc writes one name a line, with spaces escaped."""
    body = os.fsdecode(makefile.read_bytes()).partition(":")[2]
    names = [line.strip().removesuffix("\\").strip() for line in body.splitlines()]
    return [name.replace("\\ ", " ") for name in names if name]


def _definitions(ptx: str) -> dict[str, list[Any]]:
    """The first `.loc` of a PTX function is the line of its name."""
    files: dict[str, str] = {}
    first: dict[str, tuple[str, int]] = {}
    function = None
    for symbol, file, line, index, name in _PTX_FUNCTION.findall(ptx):
        if symbol:
            function = symbol
        elif index:
            files[index] = os.fsdecode(encode(name).decode("unicode_escape").encode("latin-1"))
        elif function:
            first[function], function = (file, int(line)), None
    return {symbol: [files.get(file, ""), line] for symbol, (file, line) in first.items()}
