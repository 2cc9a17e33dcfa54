"""The compile configurations of a source: one for each arch and each entry of its build."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.build.compile_commands import Command, CompileCommands, Setup
from sassprobe.build.driver import choice_for
from sassprobe.build.outputs import Outputs
from sassprobe.build.shell import is_nvcc
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.probe.build import choose_archs
from sassprobe.probe.directives import Source
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Job


class CompileConfig(NamedTuple):
    job: Job
    arch: Arch  # of its results. It differs from the job's for a GPU that runs older SASS.
    part: str = ""  # the object's name, where the build has several of one source
    caution: str = ""  # how its code differs from what the build ships for that arch


class _Image(NamedTuple):
    """Code that an entry of the build gives to the GPUs of one arch."""

    gpu: Arch
    sass: Arch
    virtual: Arch
    caution: str = ""


def compile_configs(
    source: Source,
    archs: ArchSet | None,
    flags: Sequence[str],
    selection: Selection,
    toolkit: Toolkit,
) -> list[CompileConfig]:
    """`archs` and `flags` are the user's own."""
    flags, build = (*source.flags, *flags), selection.build
    if build and source.is_in_a_file:
        if build.of(source.path):
            setups = _setups(source, build, toolkit)
            return _as_built(source, archs, flags, setups, selection.assembles_ptx)
        if not (source.stands_alone or source.is_ptx):
            raise InputError(no_entry(build))
    text = None if source.is_in_a_file else source.text
    return [
        CompileConfig(Job(toolkit.compiler, source.path, arch, flags, text), arch)
        for arch in choose_archs(source, archs, toolkit.compiler)
    ]


def _setups(source: Source, build: CompileCommands, toolkit: Toolkit) -> list[Setup]:
    return [build.setup(command, toolkit) for command in build.of(source.path) if command.is_nvcc]


def _as_built(
    source: Source,
    asked: ArchSet | None,
    flags: Sequence[str],
    setups: Sequence[Setup],
    assembles_ptx: bool,
) -> list[CompileConfig]:
    if not setups:
        return []
    for setup in setups:
        _refuse_lto(setup.outputs, asked)
    if asked:
        images = _for_archs(source, asked, setups, assembles_ptx)
    else:
        images = [_shipped(setup.outputs, assembles_ptx) for setup in setups]

    configs: dict[tuple[Job, Arch], CompileConfig] = {}
    for number, (setup, of_entry) in enumerate(zip(setups, images, strict=True), 1):
        part = setup.command.output or f"entry {number}"
        for image in of_entry:
            if source.archs is None or image.gpu in source.archs:
                job = _job(source, setup, image, flags)
                config = CompileConfig(job, image.gpu, part, image.caution)
                configs.setdefault((job, image.gpu), config)
    has_several = len({config.part for config in configs.values()}) > 1
    return [config if has_several else config._replace(part="") for config in configs.values()]


def _job(source: Source, setup: Setup, image: _Image, flags: Sequence[str]) -> Job:
    command, outputs = setup.command, setup.outputs
    arch_list = {10 * image.virtual.number, *(() if outputs.is_a_guess else outputs.arch_list)}
    return Job(
        setup.compiler,
        source.path,
        image.sass,
        (*command.flags.others, *flags),
        working_folder=command.run.folder,
        virtual=image.virtual,
        arch_list=tuple(sorted(arch_list)),
        environment=command.run.environment,
    )


def _shipped(outputs: Outputs, assembles_ptx: bool) -> list[_Image]:
    """Its SASS, and its PTX if that is asked for or is all that there is."""
    images = [
        _Image(arch, arch, virtual, _lto_caution(outputs, arch)) for arch, virtual in outputs.sass
    ]
    if assembles_ptx or not images:
        images += (_from_ptx(arch, arch) for arch in _without_sass(outputs, outputs.ptx))
    return images


def _for_archs(
    source: Source, asked: ArchSet, setups: Sequence[Setup], assembles_ptx: bool
) -> list[list[_Image]]:
    """For each entry, its SASS of these archs, and what GPUs of the others would run."""
    known = [Outputs() if setup.outputs.is_a_guess else setup.outputs for setup in setups]
    images = [
        [image for image in _shipped(outputs, False) if image.gpu in asked] if outputs.sass else []
        for outputs in known
    ]
    built = [image.gpu for of_entry in images for image in of_entry]
    spans = [span for span in asked.ranges if assembles_ptx or not any(map(span.covers, built))]
    for gpu in choose_archs(source, ArchSet(tuple(spans)), setups[0].compiler) if spans else ():
        if any(arch in ArchSet.of([gpu]) for arch in built):
            continue
        chosen = [_chosen_by_driver(outputs, gpu) for outputs in known]
        if not any(chosen):
            lack = "has no code for"
            if any(setup.outputs.is_a_guess for setup in setups):
                lack = "has -arch=native, which finds no GPU here and so may not mean"
            caution = f"its build {lack} {gpu}; it was compiled for that with the build's flags"
            chosen = [_Image(gpu, gpu, gpu, caution)] * len(known)
        for of_entry, image in zip(images, chosen, strict=True):
            of_entry += [image] if image else []
    return images


def _chosen_by_driver(outputs: Outputs, gpu: Arch) -> _Image | None:
    virtual = dict(outputs.sass)
    choice = choice_for(gpu, virtual, outputs.ptx)
    if choice is None:
        return None
    if choice.is_ptx:
        return _from_ptx(choice.runs_as, choice.arch)
    caution = f"a GPU of {gpu} would run its build's {choice.arch} SASS, so that was checked"
    return _Image(choice.runs_as, choice.arch, virtual[choice.arch], caution)


def _from_ptx(gpu: Arch, ptx: Arch) -> _Image:
    caution = (
        f"code for {gpu} was assembled from its build's PTX for {ptx}; a driver has its own "
        "ptxas, whose code may differ"
    )
    return _Image(gpu, gpu, ptx, caution)


def _without_sass(outputs: Outputs, archs: Sequence[Arch]) -> list[Arch]:
    numbers = {arch.number for arch, _ in outputs.sass}
    return sorted({arch for arch in archs if arch.number not in numbers})


def _lto_caution(outputs: Outputs, arch: Arch) -> str:
    if all(lto.number != arch.number for lto in outputs.lto):
        return ""
    return f"its build also makes LTO code for {arch}; if it links with -dlto, check that binary"


def _refuse_lto(outputs: Outputs, asked: ArchSet | None) -> None:
    """LTO code becomes SASS only when it is linked, together with that of other sources."""
    for arch in _without_sass(outputs, outputs.lto):
        if not outputs.sass or (asked and arch in asked):
            raise InputError(_only_lto(arch))


def _only_lto(arch: Arch) -> str:
    return f"its build makes only LTO code for {arch}; check the device-linked binary"


def left_out(source: Source, selection: Selection, toolkit: Toolkit) -> dict[str, Arch | None]:
    """Why some code of its build is not checked when no arch is asked for, with that arch."""
    reasons: dict[str, Arch | None] = {}
    for setup in _setups(source, selection.build, toolkit) if selection.build else ():
        reasons.update(_left_out(setup.outputs, selection.assembles_ptx))
    return reasons


def _left_out(outputs: Outputs, assembles_ptx: bool) -> Iterator[tuple[str, Arch | None]]:
    for arch in _without_sass(outputs, outputs.lto):
        yield _only_lto(arch), arch
    if outputs.sass and not assembles_ptx:
        for arch in _without_sass(outputs, outputs.ptx):
            yield f"its build has only PTX for {arch}; --assemble-ptx checks that too", arch
    if outputs.is_a_guess:
        default = ", ".join(str(image.gpu) for image in _shipped(outputs, False))
        reason = (
            f"its build has -arch=native and there is no GPU here, so nvcc's default, {default}, "
            "took its place; give the GPU's arch with --arch"
        )
        yield reason, None


def no_entry(build: CompileCommands) -> str:
    return (
        f"{build.label} has no entry for it, so its flags are not known; configure the build "
        "again, or give a probe that stands alone a `// sass: arch` line"
    )


def not_by_nvcc(command: Command) -> str:
    program = command.run.words[0]
    if is_nvcc(program):
        return "its build compiles it as host code, so it has no SASS; it may lack `-x cu`"
    cure = f"check its object, {command.output}" if command.output else "check its object"
    return f"its build compiles it with {program}, not with nvcc; {cure}"
