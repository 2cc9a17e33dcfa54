"""One run of nvcc or ptxas, and what can be read from its outputs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sassprobe._files import decode, encode, read_text
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.cache import digest
from sassprobe.toolkit.discover import Compiler
from sassprobe.toolkit.flags import has_debug_info
from sassprobe.toolkit.freshness import content_hash
from sassprobe.toolkit.launch_sites import LaunchSite, launch_sites
from sassprobe.toolkit.preprocessed import Head, keeping, unescaped_path
from sassprobe.toolkit.process import Output, run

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
_PTX_WORD = re.compile(r"[\w$]+")
_SETTING = re.compile(r"#\$ \w+=")  # a dry run lists its variables before its commands


class CompileError(InputError):
    def __init__(self, message: str, diagnostics: str) -> None:
        super().__init__(message)
        self.diagnostics = diagnostics


class Compiled(NamedTuple):
    cubin: bytes
    defined_at: dict[str, list[Any]]  # each function's file and line
    spills: dict[str, int]
    notes: list[list[str]]  # symbol (empty for all) and text
    launches: Sequence[Sequence[Any]]  # the fields of each `LaunchSite`


class Job(NamedTuple):
    """One source, for one arch."""

    compiler: Compiler
    path: Path
    arch: Arch
    flags: tuple[str, ...] = ()
    text: str | None = None  # stands in for the file's contents, at the same place and lines
    working_folder: Path | None = None
    virtual: Arch | None = None  # the arch of its PTX, where a build chooses one
    kept: tuple[Head, ...] = ()  # functions of its headers that must not vanish by inlining
    ptxas_flags: tuple[str, ...] = ()  # for PTX that needs no nvcc
    arch_list: tuple[int, ...] = ()  # the value of __CUDA_ARCH_LIST__, where a build has several
    environment: tuple[tuple[str, str], ...] = ()  # the variables that its build sets

    @property
    def is_ptx(self) -> bool:
        return self.path.suffix.lower() == ".ptx"

    @property
    def is_plain_ptx(self) -> bool:
        """Then ptxas alone will do, which needs no host compiler, and starts sooner."""
        return self.is_ptx and self.flags in ((), ("-rdc=true",))

    @property
    def arch_flags(self) -> list[str]:
        flags = [f"-arch={self.arch}"]
        if self.virtual not in (None, self.arch):
            flags = [f"-gencode=arch={str(self.virtual).replace('sm', 'compute')},code={self.arch}"]
        if len(self.arch_list) > 1:
            listed = "\\,".join(map(str, self.arch_list))  # nvcc splits -D at a plain comma
            flags += ["-U__CUDA_ARCH_LIST__", f"-D__CUDA_ARCH_LIST__={listed}"]
        return flags

    @property
    def variables(self) -> dict[str, str]:
        """The whole environment that nvcc runs in."""
        return {**os.environ, **dict(self.environment)}


def quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def line_marker(path: Path) -> str:
    """Makes the text that follows count as that file, from its first line."""
    return f"#line 1 {quoted(path)}\n"


class Invocation:
    """`folder` is empty, and takes all that is written."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder, self._path = job, folder, job.path
        self._home = job.working_folder or Path.cwd()
        self._flags = _shielded(job.flags, folder)
        (folder / "source").mkdir()
        self._input = self._write_ptx(job.text) if job.is_ptx else self._write_cuda(job.text)

    def _write_ptx(self, text: str | None) -> list[str]:
        body = read_text(self._path) if text is None else text
        copy = self._folder / "source" / "in.ptx"
        # ptxas refuses any byte that is not ASCII, even in a comment.
        copy.write_bytes(body.rstrip("\0").encode("ascii", "replace"))
        return [str(copy)]

    def _write_cuda(self, text: str | None) -> list[str]:
        path = self._path
        is_wide = text is None and b"\0" in path.read_bytes()[:64]  # nvcc reads no UTF-16
        if text is None and _SHELL_SAFE.fullmatch(str(path)) and not is_wide:
            return ["-x", "cu", str(path)]
        copy = self._folder / "source" / (re.sub(r"[^A-Za-z0-9_]", "_", path.stem) + ".cu")
        copy.write_bytes(
            encode(f"{line_marker(path)}{read_text(path) if text is None else text}\n")
        )
        (self._folder / "host.rsp").write_bytes(encode(f"-iquote {quoted(path.parent)}"))
        return ["-Xcompiler", f"@{self._folder}/host.rsp", "-x", "cu", str(copy)]

    def _nvcc(self, *options: str, source: Sequence[str] = ()) -> Output:
        job = self._job
        variables = job.variables | {"TMPDIR": str(self._folder)}
        added = (variables.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
        lines = [] if has_debug_info([*job.flags, *" ".join(added).split()]) else ["-lineinfo"]
        command = [str(job.compiler.nvcc.path), *job.arch_flags, *lines, *options, *self._flags]
        return run([*command, *(source or self._input)], cwd=self._home, env=variables)

    def _to_cubin(self, *options: str, source: Sequence[str] = ()) -> Output:
        kept = "--keep", "--keep-dir", str(self._folder), "-o", f"{self._folder}/out.cubin"
        return self._nvcc("-cubin", "-Xptxas", "-v", *kept, *options, source=source)

    def _assemble(self) -> Output:
        job = self._job
        options = [*job.ptxas_flags, *(["-c"] if job.flags else [])]
        if {"-g", "--device-debug"}.isdisjoint(options):
            options.append("-lineinfo")
        command = [str(job.compiler.ptxas), f"-arch={job.arch}", "-v", *options]
        return run([*command, *self._input, "-o", "out.cubin"], cwd=self._folder)

    def _preprocessed(self, *options: str) -> str:
        output = self._nvcc("-E", *options, "-o", f"{self._folder}/whole.ii")
        if output.status:
            raise self._failure(output)
        return os.fsdecode((self._folder / "whole.ii").read_bytes())

    def compile(self, lists_headers: bool) -> Compiled:
        folder, job = self._folder, self._job
        if job.is_plain_ptx:
            output = self._assemble()
        elif job.kept:
            edited = folder / "source" / "edited.cup"  # nvcc's name for preprocessed CUDA
            lines = keeping(self._preprocessed(), job.kept, self._home)
            edited.write_bytes(os.fsencode("\n".join(lines)))
            output = self._to_cubin(source=[str(edited)])
        elif lists_headers and not job.is_ptx:
            output = self._to_cubin("-MD", "-MF", f"{folder}/out.d", "-MT", "out")
        else:
            output = self._to_cubin()
        if output.status or not (folder / "out.cubin").exists():
            raise self._failure(output)
        ptx = "".join(decode(file.read_bytes()) for file in folder.glob("*.ptx"))
        return Compiled(
            (folder / "out.cubin").read_bytes(),
            _definitions(ptx, self._home),
            {name: int(a) + int(b) for name, a, b in _SPILLS.findall(output.stderr)},
            _notes(output.stderr, read_text(Path(self._input[0])) if job.is_ptx else ptx),
            self._launch_sites(),
        )

    def _launch_sites(self) -> list[LaunchSite]:
        """The device's pass shows whether any is constant. The host's has the real numbers."""
        system = self._job.compiler.folders
        kept = (os.fsdecode(file.read_bytes()) for file in self._folder.glob("*.cpp1.ii"))
        if not any(site.block for text in kept for site in launch_sites(text, system)):
            return []
        try:
            return launch_sites(self._preprocessed("-U__CUDA_ARCH__"), system)
        except CompileError:
            return []

    def headers(self) -> list[str]:
        """Those that the compilation read. nvcc writes one to a line, with spaces escaped."""
        if self._job.is_ptx:
            return []
        rule = os.fsdecode((self._folder / "out.d").read_bytes()).partition(":")[2]
        lines = (line.strip().removesuffix("\\").strip() for line in rule.splitlines())
        paths = (os.path.join(self._home, line.replace("\\ ", " ")) for line in lines if line)
        ours = (f"{self._folder}/", "/<sassprobe>")
        return [p for p in paths if not p.startswith(ours) and p != str(self._path)]

    def own_headers(self) -> list[str]:
        output = self._nvcc("-MM", "-MT", "out", "-o", f"{self._folder}/out.d")
        if output.status:
            raise self._failure(output)
        return [path for path in self.headers() if not path.startswith(self._job.compiler.folders)]

    def resolved(self) -> str:
        """A digest of the commands that nvcc would run, the files they name, and the source."""
        planned = self._to_cubin("--dryrun").stderr.splitlines()
        commands = "\n".join(line for line in planned if not _SETTING.match(line))
        words = sorted({os.path.join(self._home, w) for w in re.split(r"""[\s"',=@]+""", commands)})
        # Such as an options file for ptxas. Large ones are programs, which `identity` covers.
        named = [w for w in words if os.path.isfile(w) and os.path.getsize(w) < 1 << 20]
        hashes = [content_hash(path) for path in named if not path.startswith(str(self._folder))]
        source = read_text(Path(self._input[0])) if self._job.is_ptx else self._preprocessed()
        # A line marker with two slashes names the working folder, for debuggers.
        source = re.sub(r'^# \d+ ".*//"$', "", source, count=1, flags=re.M)
        texts = (text.replace(str(self._folder), "") for text in (commands, source))
        return digest(*map(encode, texts), hashes)

    def _failure(self, output: Output) -> CompileError:
        said = output.stderr + output.stdout
        said = said.replace(f"{self._folder}/source/in.ptx", self._path.name)
        said = said.replace(f"{self._folder}/", "")
        lines = [line for line in said.splitlines() if line.strip() and "ptxas info" not in line]
        errors = (n for n, line in enumerate(lines) if re.search(r"\b(error|fatal)\b.*:", line))
        if len(lines) > 20 and (first := next(errors, 0)) > 10:  # warnings must not hide it
            lines[:first] = [f"... {first} lines before the first error"]
        if re.search(r"(gcc|g\+\+|cc1plus)\W.*(No such file|not found)", said):
            lines.append("nvcc needs a host compiler: install g++, or name one with -ccbin")
        shown = lines if len(lines) <= 20 else [*lines[:19], f"... {len(lines) - 19} more lines"]
        tool, verb = ("ptxas", "assemble") if self._job.is_ptx else ("nvcc", "compile")
        failure = f"{tool} {self._job.compiler.tool} cannot {verb} it for {self._job.arch}:"
        return CompileError("\n".join([failure, *shown]), said)


def _shielded(flags: Sequence[str], folder: Path) -> list[str]:
    """Reach a folder with shell syntax in its name through a link, so that it stays a name."""
    shielded = list(flags)
    for index, flag in enumerate(flags):
        if re.search(r'[$`"\\]', flag) and os.path.isabs(flag) and os.path.exists(flag):
            (folder / f"link{index}").symlink_to(flag)
            shielded[index] = f"{folder}/link{index}"
    return shielded


def _notes(said: str, ptx: str) -> list[list[str]]:
    """ptxas names no function when it drops setmaxnreg, so the PTX must tell whose it was."""
    notes: list[list[str]] = []
    for code, note, name in dict.fromkeys(_NOTE.findall(said)):
        owners = _reaching("setmaxnreg", ptx) if "setmaxnreg" in note and not name else []
        notes += ([owner, f"{code}: {note}"] for owner in owners or [name])
    return notes


def _reaching(instruction: str, ptx: str) -> list[str]:
    """The functions that have this instruction, or call one that does."""
    ptx = re.sub(r"//.*", "", ptx)  # a comment names the next function
    heads = [match for match in _PTX_FUNCTION.finditer(ptx) if match[1]]
    ends = [*(head.start() for head in heads[1:]), len(ptx)]
    words = {
        head[1]: set(_PTX_WORD.findall(ptx, head.end(), end))
        for head, end in zip(heads, ends, strict=False)
    }
    reached = [instruction]
    for word in reached:
        reached += [name for name in words if word in words[name] and name not in reached]
    return reached[1:]


def _definitions(ptx: str, folder: Path) -> dict[str, list[Any]]:
    """The first `.loc` of a PTX function is the line of its name."""
    files: dict[str, str] = {}
    first: dict[str, tuple[str, int]] = {}
    function = None
    for symbol, file, line, index, name in _PTX_FUNCTION.findall(ptx):
        if symbol:
            function = symbol
        elif index:
            files[index] = os.path.join(folder, unescaped_path(name))
        elif function:
            first[function], function = (file, int(line)), None
    return {symbol: [files.get(file, ""), line] for symbol, (file, line) in first.items()}
