"""What to compile for some requests, so that the directives of their headers are followed too."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassprobe._files import display_path
from sassprobe.build.compile_commands import CompileCommands
from sassprobe.build.headers import Headers
from sassprobe.errors import LocatedError, SassprobeError
from sassprobe.loading.compile_configs import (
    CompileConfig,
    compile_configs,
    left_out,
    no_entry,
    not_by_nvcc,
)
from sassprobe.loading.requests import Request
from sassprobe.probe.directives import Source, parse_source, read_source
from sassprobe.probe.sources import header_has_directives, is_header
from sassprobe.results import ERROR, SKIPPED, Result
from sassprobe.targets.files import Found
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.compile import may_have_own_headers
from sassprobe.toolkit.discover import Toolkit


class Task(NamedTuple):
    request: Request
    source: Source  # with the functions of its headers
    config: CompileConfig
    headers: Sequence[Source] = ()  # those with directives


def _not_included(request: Request, build: CompileCommands) -> Result:
    if build.is_a_system_header(request.file.path):
        return request.unchecked(
            SKIPPED, "its build has it as a system header, which is left alone"
        )
    if is_header(request.file.path):
        return request.unchecked(ERROR, f"no source in {build.label} includes it")
    return request.refusal(no_entry(build))


class Tasks:
    def __init__(self, requests: Sequence[Request], selection: Selection, toolkit: Toolkit) -> None:
        self._selection, self._toolkit = selection, toolkit
        self._build, self._opcodes = selection.build, selection.opcodes
        self._headers = Headers(selection.opcodes, toolkit)
        self._doubts: dict[Request, str] = {}  # why a source's headers could not be listed
        self.problems: defaultdict[Request, list[Result]] = defaultdict(list)
        self.sources: dict[Request, Source] = {}
        self.covering: dict[Request, list[Task]] = {}  # for a header, the tasks that include it

        sources = [request for request in requests if not self._is_header(request)]
        if sources and not self._build:  # a build names its own compiler
            toolkit.ask_compiler_during(lambda: self._read_all(sources))
        else:
            self._read_all(sources)
        of_sources = self._of_sources(request for request in sources if request in self.sources)
        headers = filter(self._is_header, requests)
        of_headers = [task for request in headers for task in self._of_header(request, of_sources)]
        self.all = self._with_something_to_check([*of_sources, *of_headers])
        self._report_doubts()
        self._report_left_out()

    def _is_header(self, request: Request) -> bool:
        file = request.file
        if not self._build or file.text is not None or file.path.suffix == ".ptx":
            return is_header(file.path)
        # One source of a build may include another.
        is_included = is_header(file.path) or header_has_directives(file.path)
        return is_included and not self._build.of(file.path)

    def _read(self, request: Request) -> Source:
        file = request.file
        if file.text is not None:
            source = parse_source(file.path.absolute(), file.text, self._opcodes)
            return replace(source, is_in_a_file=False)
        shared = self._headers.at(file.path) if self._is_header(request) else None
        return shared or read_source(file.path, self._opcodes)

    def _read_all(self, requests: Iterable[Request]) -> None:
        for request in requests:
            try:
                self.sources[request] = self._read(request)
            except SassprobeError as error:
                self._refuse(request, error)

    def _configs(self, request: Request, source: Source) -> list[CompileConfig]:
        return compile_configs(source, request.archs, request.flags, self._selection, self._toolkit)

    def _of_sources(self, requests: Iterable[Request]) -> list[Task]:
        alone: list[Task] = []
        for request in requests:
            source = self.sources[request]
            try:
                commands = self._build.of(source.path) if self._build else []
                if request.is_for_headers and self._build and not commands:
                    continue
                if not request.is_for_headers:
                    others = (not_by_nvcc(command) for command in commands if not command.is_nvcc)
                    self.problems[request] += (request.unchecked(ERROR, why) for why in others)
                alone += (
                    Task(request, source, config) for config in self._configs(request, source)
                )
            except SassprobeError as error:
                self._refuse(request, error)

        self._headers.prefetch(
            config.job
            for _, source, config, _ in alone
            if may_have_own_headers(config.job, source.text)
        )
        tasks = []
        for request, source, config, _ in alone:
            try:
                headers = self._headers.included_by(config.job)
            except SassprobeError as error:
                self._refuse(request, error, config)
                continue
            if headers or not request.is_for_headers:
                whole = source.including(headers, follows_own=not request.is_for_headers)
                tasks.append(Task(request, whole, config, headers))
        return tasks

    def _refuse(
        self, request: Request, error: SassprobeError, config: CompileConfig | None = None
    ) -> None:
        if isinstance(error, LocatedError):  # a directive is wrong, whatever the arch
            self.problems[request] = [request.refusal(error)]
        elif request.is_for_headers:
            self._doubts.setdefault(request, str(error))
        else:
            self.problems[request].append(request.refusal(error, config and config.arch))

    def _of_header(self, request: Request, of_sources: Sequence[Task]) -> list[Task]:
        """It is compiled alone only if it is written for that, or if nothing includes it."""
        self._read_all([request])
        if (header := self.sources.get(request)) is None:
            return []
        if header.stands_alone:
            return self._of_sources([request])
        # Rules that were given for this very file need results of its own.
        has_own_rules = request.file.found is Found.BY_NAME and not request.only_probes
        covering = [] if has_own_rules else [t for t in of_sources if header in t.headers]
        self.covering[request] = covering
        if self._build:
            return self._through_the_build(request, header, self._build)
        return [] if covering else self._of_sources([request])

    def _through_the_build(
        self, request: Request, header: Source, build: CompileCommands
    ) -> list[Task]:
        done = {os.path.realpath(task.source.path) for task in self.covering[request]}
        tasks = []
        for path in dict.fromkeys(command.source for command in build.by_nvcc()):
            if os.path.realpath(path) in done:
                continue
            try:
                source = read_source(path, self._opcodes)
                configs = self._configs(request, source)
                self._headers.prefetch(config.job for config in configs)
                including = [
                    config for config in configs if header in self._headers.included_by(config.job)
                ]
            except SassprobeError as error:
                self._doubts.setdefault(request, f"{display_path(path)}: {error}")
                continue
            whole = source.including([header], follows_own=False)
            for config in including:
                named = config._replace(part=config.part or display_path(path))
                tasks.append(Task(request, whole, named, [header]))
        if not tasks and not done:
            self.problems[request].append(_not_included(request, build))
        return tasks

    def _with_something_to_check(self, tasks: Sequence[Task]) -> list[Task]:
        kept = [task for task in tasks if task.source.probes or not task.request.only_probes]
        for request in {task.request for task in tasks} - {task.request for task in kept}:
            if not request.is_for_headers:
                message = "nothing to check: it has no `// sass:` rule; add one, or use --rule"
                self.problems[request] = [request.refusal(message)]
        return kept

    def _report_doubts(self) -> None:
        """Without a build or a header with directives, such a source is simply none of ours."""
        if self._build or self._headers.any_has_directives:
            for request, doubt in self._doubts.items():
                reason = " ".join(doubt.split("\n")[:2])
                message = f"which headers with directives it includes is not known: {reason}"
                self.problems[request].append(request.unchecked(SKIPPED, message))

    def _report_left_out(self) -> None:
        sources = {(task.request, task.source.path): task.source for task in self.all}
        for (request, _), source in sources.items():
            if request.archs is None:
                for reason, arch in left_out(source, self._selection, self._toolkit).items():
                    self.problems[request].append(request.unchecked(SKIPPED, reason, arch))
