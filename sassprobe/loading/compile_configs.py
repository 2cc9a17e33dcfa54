"""The compile configurations of a source: one for each arch and each entry of its build."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.build.compile_commands import Command, CompileCommands, Setup
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.build import choose_archs
from sassprobe.probe.directives import Source
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job


class CompileConfig(NamedTuple):
    job: Job
    part: str = ""  # the object's name, where the build has several of one source


def compile_configs(
    source: Source,
    archs: ArchSet | None,
    flags: Sequence[str],
    selection: Selection,
    toolkit: Toolkit,
) -> list[CompileConfig]:
    """`archs` and `flags` are the user's own."""
    flags, build = (*source.flags, *flags), selection.build
    if build and source.is_in_a_file and not source.is_ptx:
        if build.of(source.path):
            setups = setups_of(source, selection, toolkit)
            return list(_as_built(source, archs, flags, setups))
        if not source.stands_alone:
            raise InputError(no_entry(build))
    text = None if source.is_in_a_file else source.text
    chosen = choose_archs(source, archs, toolkit.compiler)
    return [CompileConfig(Job(toolkit.compiler, source.path, arch, flags, text)) for arch in chosen]


def setups_of(source: Source, selection: Selection, toolkit: Toolkit) -> dict[Command, Setup]:
    setups, build = {}, selection.build
    for command in build.of(source.path) if build else ():
        if build and command.is_nvcc:
            setup = build.setup(command, toolkit)
            if selection.assembles_ptx:
                archs = {arch: arch for arch in setup.only_as_ptx} | dict(setup.archs)
                setup = setup._replace(archs=archs, only_as_ptx=())
            setups[command] = setup
    return setups


def no_entry(build: CompileCommands) -> str:
    return (
        f"{build.label} has no entry for it, so its flags are not known; configure the build "
        "again, or give a probe that stands alone a `// sass: arch` line"
    )


def _as_built(
    source: Source, asked: ArchSet | None, flags: Sequence[str], setups: dict[Command, Setup]
) -> Iterator[CompileConfig]:
    """An arch that is asked for, and that the build lacks, is compiled with the build's flags."""
    built = [arch for setup in setups.values() for arch in setup.archs]
    lacking = tuple(s for s in (asked.ranges if asked else ()) if not any(map(s.covers, built)))

    def is_wanted(arch: Arch) -> bool:
        return all(archs is None or arch in archs for archs in (asked, source.archs))

    jobs: dict[Job, str] = {}
    for number, (command, setup) in enumerate(setups.items(), 1):
        more = choose_archs(source, ArchSet(lacking), setup.compiler) if lacking else []
        for arch in (*filter(is_wanted, setup.archs), *more):
            job = Job(
                setup.compiler,
                source.path,
                arch,
                (*setup.flags, *flags),
                working_folder=setup.folder,
                virtual=setup.archs.get(arch),
            )
            jobs.setdefault(job, command.output or f"entry {number}")
    has_several = len(set(jobs.values())) > 1
    return (CompileConfig(job, part if has_several else "") for job, part in jobs.items())


def not_by_nvcc(command: Command) -> str:
    cure = f"check its object, {command.output}" if command.output else "check its object"
    return f"its build compiles it with {command.words[0]}, not with nvcc; {cure}"
