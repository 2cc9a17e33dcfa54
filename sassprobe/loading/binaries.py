"""Reading binaries: their cubins become functions, and their other code becomes problems."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassprobe._files import decode
from sassprobe.binary.containers import AS_DATA, UNKNOWN, Image, images_in
from sassprobe.binary.elf import is_cubin
from sassprobe.binary.scan import Demand, Scanned, scan
from sassprobe.build.ptxas_options import parse_options
from sassprobe.build.shipped_ptx import stand_ins
from sassprobe.errors import InputError, SassprobeError, ToolError
from sassprobe.isa.arch import Arch
from sassprobe.loading.requests import NO_RULES, Examiner, Loaded, LoadResult, Progress, Request
from sassprobe.results import ERROR, SKIPPED, Result
from sassprobe.targets.files import Found
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit

_PTX_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S)
_PTX_KEYWORD = re.compile(r"\.(?:entry|func)\b")
_PTX_FUNCTION = re.compile(
    _PTX_KEYWORD.pattern + r"\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
    r"(?:\([^()]*\)\s*)?([\w$%]+)"
)


def read_binaries(
    requests: Sequence[Request],
    selection: Selection,
    demand: Demand,
    examine: Examiner,
    toolkit: Toolkit,
    progress: Progress,
) -> list[LoadResult]:
    opened = [_open(request, selection.assembles_ptx, toolkit) for request in requests]
    owners = {
        image: load_result.request
        for load_result in opened
        for image in load_result.cubins
        if load_result.request.takes(image.arch)
    }
    names: defaultdict[Image, set[str]] = defaultdict(set)

    def wanted(image: Image, symbol: str) -> bool:
        if variant := owners[image].file.variant:
            symbol = variant.symbol_for(symbol)
        names[image].add(symbol)
        return owners[image].examines(image.arch) and owners[image].kernels.matches(symbol)

    with_ptx = {load_result.request: load_result.parts_with_ptx for load_result in opened}

    def loaded_of(scanned: Scanned) -> list[Loaded]:
        request, functions = owners[scanned.image], scanned.functions
        if variant := request.file.variant:
            functions = list(map(variant.adopt, functions))
        if ptx := scanned.image.assembled_from:
            origin = f"by ptxas {toolkit.compiler.tool} from PTX for {ptx.arch}"
            functions = [replace(function, assembled=origin) for function in functions]
        if ptx or scanned.image.built_for:
            arch, options = scanned.image.arch, (*toolkit.options, "--assemble-ptx")
            functions = [replace(f, arch=arch, show_options=options) for f in functions]
        has_ptx = scanned.image.part in with_ptx[request]
        return [Loaded(request, function, has_ptx=has_ptx) for function in functions]

    failures: dict[Image, SassprobeError] = {}
    done = 0
    for wave in scan(owners, toolkit, demand, wanted, selection.exact):
        failures.update({image: error for image, _, error in wave if error})
        examine([loaded for scanned in wave for loaded in loaded_of(scanned)])
        done += len(wave)
        progress("reading", done, len(owners))

    load_results = []
    for load_result in opened:
        request, problems, unread = (
            load_result.request,
            list(load_result.problems),
            set(load_result.unread),
        )
        symbols: dict[Arch, set[str]] = {}
        for image in filter(owners.__contains__, load_result.cubins):
            symbols.setdefault(image.arch, set()).update(names[image])
            error = failures.get(image)
            if isinstance(error, ToolError):
                problems.append(request.unchecked(ERROR, str(error), image.arch))
                unread.update(names[image])
            elif error:
                message = f"{image.part}: {error}" if image.part else error
                problems.append(request.refusal(message, image.arch))
        load_results.append(replace(load_result, problems=problems, symbols=symbols, unread=unread))
    return load_results


def _open(request: Request, assembles_ptx: bool, toolkit: Toolkit) -> LoadResult:
    problems: list[Result] = []
    unread: set[str] = set()
    try:
        images = images_in(request.file.region(), toolkit, request.file.path.parent)
        as_data = [image for image in images if image.kind == AS_DATA]
        images = [image for image in images if image.kind != AS_DATA]
        if not images and request.file.found is Found.BY_NAME:
            lack = _not_read(as_data[0]) if as_data else "it holds no device code"
            raise InputError(f"nothing to check: {lack}")
        problems += (request.unchecked(SKIPPED, _not_read(image)) for image in as_data)
        if request.only_probes:
            raise InputError(NO_RULES)
        _ = request.file.variant  # a damaged record is refused here
        made = _worth_assembling(request, images, toolkit) if assembles_ptx else []
        problems += _options_left_out(request, made)
        compiled: defaultdict[str, set[int]] = defaultdict(set)
        cubins = [image for image in (*images, *made) if image.kind == "cubin"]
        for image in cubins:
            compiled[image.part].add(image.arch.number)
        for image in images:
            if image.arch.number in compiled[image.part]:
                continue
            if compiled[image.part] and image.kind != UNKNOWN:
                problems += _beside_other_sass(request, image)
                continue
            functions = _ptx_functions(decode(image.read())) if image.kind == "PTX" else None
            if functions is None or any(map(request.kernels.matches, functions)):
                problems.append(_without_sass(request, image))
                unread.update(functions or ())
    except SassprobeError as error:
        return LoadResult(request, [request.refusal(error)])
    held = {image.arch for image in cubins}
    with_ptx = {image.part for image in images if image.kind == "PTX" and image.arch.suffix != "a"}
    return LoadResult(
        request,
        problems,
        held,
        unread=unread,
        cubins=cubins,
        parts_with_ptx=with_ptx,
        ptx={image.arch for image in images if image.kind == "PTX"},
        was_assembling=assembles_ptx,
        cautions=list(_cautions(made, toolkit)),
    )


def _not_read(as_data: Image) -> str:
    return (
        f"{as_data.part or 'it'} keeps cubins or fatbins as plain data, which is not read; check "
        "them before they are embedded"
    )


def _worth_assembling(request: Request, images: Sequence[Image], toolkit: Toolkit) -> list[Image]:
    """ptxas takes hours for a large library, so PTX without the named kernels is passed over."""

    def is_wanted(image: Image) -> bool:
        if not (request.kernels and image.assembled_from):
            return True
        functions = _ptx_functions(decode(image.assembled_from.read()))
        return functions is None or any(map(request.kernels.matches, functions))

    made = list(stand_ins(images, request.archs, toolkit))
    return list(filter(is_wanted, made)) or made


def _cautions(made: Sequence[Image], toolkit: Toolkit) -> Iterator[str]:
    if assembled := sorted({image.arch for image in made if image.assembled_from}):
        yield (
            f"code for {', '.join(map(str, assembled))} was assembled from its PTX by this "
            f"toolkit's ptxas {toolkit.compiler.tool}; a driver has its own ptxas, whose code may "
            "differ"
        )
    for gpu, older in sorted({(image.arch, image.built_for) for image in made if image.built_for}):
        yield f"a GPU of {gpu} would run its {older} SASS, so that was checked"


def _options_left_out(request: Request, made: Sequence[Image]) -> Iterator[Result]:
    left_out = {
        (image.arch, parse_options(image.assembled_from.options).left_out)
        for image in made
        if image.assembled_from
    }
    for arch, options in sorted(left_out):
        if options:
            message = (
                f"its PTX was assembled for {arch} without `{' '.join(options)}`, which the "
                "driver is given; build SASS for that arch, and check it"
            )
            yield request.unchecked(ERROR, message, arch)


def _ptx_functions(ptx: str) -> list[str] | None:
    """None if one of their names cannot be read."""
    code = _PTX_COMMENT.sub(" ", ptx)
    names = _PTX_FUNCTION.findall(code)
    is_whole = ".version" in code and len(names) == len(_PTX_KEYWORD.findall(code))
    return names if is_whole else None


def _beside_other_sass(request: Request, image: Image) -> list[Result]:
    if request.takes(image.arch) and is_cubin(image.read()):
        raise InputError(f"it is damaged: its {image.arch} SASS is filed as {image.kind}")
    message = f"its {image.kind} for {image.arch} has no SASS of that arch beside it"
    return [] if request.archs else [request.unchecked(SKIPPED, message, image.arch)]


def _without_sass(request: Request, image: Image) -> Result:
    """PTX and LTO become SASS only later, so no rule can be checked on them."""
    number = str(image.arch).removeprefix("sm_")
    cure = {
        "PTX": f"build it with -gencode arch=compute_{number},code=sm_{number}, or use "
        "--assemble-ptx",
        "LTO": "check the device-linked binary",
        UNKNOWN: "it is damaged, or needs a newer cuobjdump",
    }[image.kind]
    message = f"{image.part or 'it'} holds only {image.kind}, and no SASS; {cure}"
    return request.unchecked(ERROR, message, image.arch)
