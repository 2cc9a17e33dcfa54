"""Finding a compiler, and a disassembler that can read each arch."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from sassprobe.errors import InputError, ToolError
from sassprobe.isa.arch import Arch, Version
from sassprobe.toolkit.cache import Cache, digest
from sassprobe.toolkit.process import Output, default_jobs, run, scratch, started

GET_COMPILER = "install a CUDA toolkit, or NVIDIA's wheels: pip install 'cuda-toolkit[nvcc,cccl]'"
GET_DISASSEMBLER = "pip install --upgrade nvidia-cuda-nvdisasm nvidia-cuda-cuobjdump"
_RELEASE = re.compile(r"release \d+\.\d+, V(\d+)\.(\d+)\.(\d+)")


def file_identity(path: str | Path | None) -> tuple[object, ...]:
    """Changes whenever the file is replaced or rewritten, without reading a large binary."""
    try:
        stat = os.stat(path or "")
    except OSError:
        return (str(path),)
    return os.path.realpath(path or ""), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class Tool:
    path: Path
    release: tuple[int, ...]

    def __str__(self) -> str:
        return ".".join(map(str, self.release))

    @property
    def version(self) -> Version:
        return Version(*self.release[:2])

    @cached_property
    def identity(self) -> tuple[object, ...]:
        return self.release, file_identity(self.path)

    @classmethod
    def at(cls, path: Path) -> Tool:
        return cls.from_version(path, run([path, "--version"]))

    @classmethod
    def from_version(cls, path: Path, output: Output) -> Tool:
        match = _RELEASE.search(output.stdout)
        if not match:
            said = (output.stderr or output.stdout).strip()[:200]
            raise ToolError(f"{path} --version gave no CUDA release: {said or 'no output'}")
        return cls(path, tuple(map(int, match.groups())))


def _is_ptxas(program: Path) -> bool:
    return program.name.startswith("ptxas")


def _ask(
    program: Path, meanwhile: Callable[[], None] = lambda: None, host_compiler: str = ""
) -> list[Output]:
    """What a compiler says of itself. Even a run that finds everything in the cache needs that."""
    questions: list[list[str | Path]] = [[program, "--version"]]
    if _is_ptxas(program):
        questions.append([program, "-h"])
    else:
        questions.append([program, "--list-gpu-code"])
        host = [f"-ccbin={host_compiler}"] if host_compiler else []
        questions.append([program, "--dryrun", *host, "-cubin", "-x", "cu", os.devnull])
        questions.append(["gcc", "-E", "-v", "-x", "c++", os.devnull])
    with ExitStack() as running:
        waits = [running.enter_context(started(words, env={"LC_ALL": "C"})) for words in questions]
        meanwhile()
        return [wait() for wait in waits]


class Compiler:
    """One toolkit's nvcc and the ptxas that it drives, or a ptxas alone, which takes only PTX."""

    def __init__(self, program: Path, origin: str, answers: Sequence[Output]) -> None:
        self.origin = origin
        self.name = "ptxas" if _is_ptxas(program) else "nvcc"
        self.bin, self.ptxas = program.resolve().parent, program
        self.host_setup = ""  # what the host's preprocessor says of its version and its folders
        if self.name == "ptxas":
            version, listed = answers
            plan = ""
        else:
            version, listed, dry_run, host = answers
            plan, self.host_setup = dry_run.stderr, host.stderr
            # The nvcc on PATH is often a script or a link; only a dry run says where it lives.
            if here := re.search(r"^#\$ _HERE_=(.*)$", plan, re.M):
                self.bin = Path(here[1].strip())
            self.ptxas = self.bin / "ptxas"
        self.tool = Tool.from_version(program, version)
        self.archs = sorted({Arch.parse(name) for name in re.findall(r"sm_\d+", listed.stdout)})
        # How the paths of its own headers start. gcc resolves those that it gets with -isystem.
        system = re.findall(r'^#\$ SYSTEM_INCLUDES="-isystem" "([^"]+)"', plan, re.M)
        self.folders = (f"{self.bin}/../", *(os.path.realpath(folder) + "/" for folder in system))
        parts = ("nvcc", "ptxas", "nvcc.profile", "../nvvm/bin/cicc", "../nvvm/libdevice")
        self.identity = (self.tool.identity, [file_identity(self.bin / part) for part in parts])

    def __str__(self) -> str:
        return f"{self.name} {self.tool}"

    @property
    def nvcc(self) -> Tool:
        if self.name == "nvcc":
            return self.tool
        if self.origin == "--cuda":
            raise ToolError(
                f"--cuda: {self.bin} has ptxas but no nvcc, so it takes only PTX, without flags; "
                "give a whole toolkit's root"
            )
        raise ToolError(f"nvcc was not found; {GET_COMPILER}")

    @cached_property
    def ptx_version(self) -> str:
        """The newest that its ptxas reads. Every release names it on refusing a newer one."""
        with scratch() as folder:
            (folder / "new.ptx").write_text(".version 99.9\n")
            said = run([self.ptxas, "new.ptx"], cwd=folder).stderr
        if not (version := re.search(r"current version is '(\d+\.\d+)'", said)):
            raise ToolError(f"{self.ptxas} does not say which PTX it reads: {said.strip()[:200]}")
        return version[1]

    @cached_property
    def host_folders(self) -> list[str]:
        searched = self.host_setup.partition("search starts here:")[2].partition("End of")[0]
        absent = re.findall(r'^ignoring nonexistent directory "(.*)"$', self.host_setup, re.M)
        folders = (*re.findall(r"^ (\S.*)$", searched, re.M), *absent)
        return [os.path.realpath(folder) + "/" for folder in folders]


def _wheel_folders() -> Iterator[Path]:
    for entry in sys.path:
        packages = Path(entry or ".", "nvidia")
        if entry and packages.is_dir():
            yield from sorted(packages.glob("*/bin"), reverse=True)


def _executable(folder: Path, name: str) -> Path | None:
    found = shutil.which(name, path=os.pathsep.join((str(folder / "bin"), str(folder))))
    return Path(found).absolute() if found else None


class Toolkit:
    """The tools for one run. Each is looked for only when it is first needed."""

    def __init__(self, cuda: str | Path | None = None, jobs: int | None = None) -> None:
        self._cuda = Path(cuda) if cuda else None
        if self._cuda and not self._cuda.exists():
            raise InputError(f"--cuda {cuda}: no such folder; give a CUDA toolkit's root")
        self.jobs = jobs or default_jobs()
        self.cache = Cache()
        self.used: dict[str, Tool] = {}
        self._readable: dict[Tool, frozenset[str]] = {}
        self._answers: Sequence[Output] = ()  # the compiler's
        self._of_builds: dict[tuple[Path, str], Compiler] = {}

    @property
    def root(self) -> Path | None:
        """The one that the user named, by which another process gets the same tools."""
        return self._cuda

    @property
    def options(self) -> tuple[str, ...]:
        """Those of the command line that choose this toolkit."""
        return ("--cuda", str(self._cuda)) if self._cuda else ()

    def versions(self) -> dict[str, str]:
        """Of the tools that were used so far."""
        return {name: str(tool) for name, tool in self.used.items()}

    def _places(self, name: str) -> Iterator[tuple[Path, str]]:
        """Every copy of a tool, the user's own first."""
        roots = [(self._cuda, "--cuda")] if self._cuda else []
        for variable in ("CUDA_HOME", "CUDA_PATH"):
            if value := os.environ.get(variable):
                roots.append((Path(value), variable))
        found = [
            (_executable(root.parent if root.is_file() else root, name), o) for root, o in roots
        ]
        on_path = shutil.which(name)
        found.append((Path(on_path).absolute() if on_path else None, "PATH"))
        found += [(_executable(folder, name), "wheel") for folder in _wheel_folders()]
        found.append((_executable(Path("/usr/local/cuda"), name), "/usr/local/cuda"))
        return ((path, origin) for path, origin in found if path)

    @cached_property
    def _compiler_place(self) -> tuple[Path, str] | None:
        if self._cuda and self._cuda.is_file() and _is_ptxas(self._cuda):
            return self._cuda.absolute(), "--cuda"
        found = chain(self._places("nvcc"), self._places("ptxas"))
        return next((place for place in found if not self._cuda or place[1] == "--cuda"), None)

    def ask_compiler_during(self, work: Callable[[], None]) -> None:
        """Do `work` in the time that the compiler takes to describe itself."""
        if self._compiler_place and not self._answers:
            self._answers = _ask(self._compiler_place[0], work)
        else:
            work()

    @cached_property
    def compiler(self) -> Compiler:
        if not self._compiler_place and self._cuda:
            raise ToolError(
                f"--cuda {self._cuda}: it has no bin/nvcc, and no ptxas; give a toolkit's root"
            )
        if not self._compiler_place:
            raise ToolError(f"nvcc was not found; {GET_COMPILER}")
        program, origin = self._compiler_place
        self._answers = self._answers or _ask(program)
        compiler = Compiler(program, origin, self._answers)
        self.used[compiler.name] = compiler.tool
        return compiler

    def compiler_for(self, nvcc: Path, host_compiler: str) -> Compiler:
        """The one that a build names, unless the user named another."""
        if self._cuda:
            return self.compiler
        key = nvcc, host_compiler
        if key not in self._of_builds:
            if not os.path.isfile(nvcc):
                raise ToolError(
                    f"its build's compiler, {nvcc}, is not here; configure the build again, or "
                    "name a toolkit with --cuda"
                )
            answers = _ask(nvcc, host_compiler=host_compiler)
            self._of_builds[key] = Compiler(nvcc, "the build", answers)
        self.used["nvcc"] = self._of_builds[key].tool
        return self._of_builds[key]

    def _newest_first(self, name: str) -> list[Tool]:
        paths = [path for path, _ in self._places(name)]
        paths += filter(None, (_executable(nvcc.parent, name) for nvcc, _ in self._places("nvcc")))
        tools = []
        for path in {path.resolve(): path for path in paths}.values():
            try:
                tools.append(Tool.at(path))
            except ToolError:
                continue  # a broken copy must not hide a working one
        return sorted(tools, key=lambda tool: tool.release, reverse=True)

    @cached_property
    def disassemblers(self) -> list[Tool]:
        return self._newest_first("nvdisasm")

    @cached_property
    def cuobjdump(self) -> Tool:
        tools = self._newest_first("cuobjdump")
        if not tools:
            raise ToolError(f"cuobjdump was not found; {GET_DISASSEMBLER}")
        self.used["cuobjdump"] = tools[0]
        return tools[0]

    def readable_archs(self, nvdisasm: Tool) -> frozenset[str]:
        """The names that its raw mode takes, such as SM90a."""
        if nvdisasm not in self._readable:
            key = digest("archs", nvdisasm.identity)
            if cached := self.cache.get(key):
                names = cached[0]
            elif names := re.findall(r"'(SM\d+[af]?)'", run([nvdisasm.path, "--help"]).stdout):
                self.cache.put(key, names)
            self._readable[nvdisasm] = frozenset(names)
        return self._readable[nvdisasm]

    def nvdisasm_for(self, arch: Arch) -> Tool:
        if not self.disassemblers:
            raise ToolError(f"nvdisasm was not found; {GET_DISASSEMBLER}")
        for tool in self.disassemblers:
            if f"SM{arch.number}" in self.readable_archs(tool):
                self.used.setdefault("nvdisasm", tool)
                return tool
        versions = ", ".join(map(str, self.disassemblers))
        cure = "put a CUDA 12 nvdisasm on PATH" if arch.number < 75 else GET_DISASSEMBLER
        raise ToolError(
            f"nvdisasm {versions} cannot read {arch}; {cure}, or choose other archs with --arch"
        )
