"""Which code to look at. Every command takes a selection."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sassprobe.build.compile_commands import CompileCommands
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.rules.launches import LaunchDescription
from sassprobe.sass.launch import Launch
from sassprobe.sass.names import KernelFilter
from sassprobe.targets.files import Files, Target, TargetFile
from sassprobe.targets.paths import Place
from sassprobe.toolkit.flags import resolve_flags


@dataclass(frozen=True)
class Selection:
    targets: tuple[Target, ...] = ()
    archs: ArchSet | None = None
    kernels: KernelFilter = field(default_factory=KernelFilter)
    flags: tuple[str, ...] = ()
    opcodes: tuple[str, ...] = ()  # those newer than sassprobe, which directives may name
    exact: bool = False
    launch: Launch = field(default_factory=Launch)
    described: LaunchDescription | None = None  # a whole LAUNCH
    build: CompileCommands | None = None
    assembles_ptx: bool = False
    device: str = ""  # the GPU that it is to run on, as `peak --theory` names it
    is_old: bool = False  # it is the old side of a diff, so its sources may have changed since

    @classmethod
    def parse(
        cls,
        targets: Sequence[str | os.PathLike[str] | TargetFile | Files],
        archs: Sequence[str] = (),
        kernels: Sequence[str] = (),
        flags: Sequence[str] = (),
        exact: bool = False,
    ) -> Selection:
        if "" in targets:
            raise InputError("a target's path is empty")
        here = Path.cwd()
        return cls(
            tuple(
                t if isinstance(t, TargetFile | Files) else Place.parse(t, here) for t in targets
            ),
            ArchSet.parse(",".join(archs)) if archs else None,
            KernelFilter(kernels),
            resolve_flags(flags, here),
            exact=exact,
        )

    def takes(self, name: str, arch: Arch) -> bool:
        return (self.archs is None or arch in self.archs) and self.kernels.matches(name)

    @property
    def places(self) -> list[Place]:
        return [target for target in self.targets if isinstance(target, Place)]
