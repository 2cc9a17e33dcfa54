"""The pytest plugin's hooks.

pytest loads this in every project of an environment, whatever its version. So it imports nothing
of sassprobe's until a file or a fixture needs it, and it uses no more of pytest than it must.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sassprobe.pytest_fixtures import Sass, TritonKernels

_CONFIGURATIONS = ("sassprobe.toml", "pyproject.toml")
_IS_TOO_OLD = not hasattr(pytest, "version_tuple")  # which came with pytest 7
# Looser than what counts as a directive, but enough to leave other projects' files alone.
_MAY_BE_OURS = re.compile(rb"(?i)[/*][/*!#@\s]*(?:sass|[as]{2,5}\s*:)|\A\xff\xfe|\A\xfe\xff")
_INCLUDE = re.compile(rb'#\s*include\s*"([^"\0\n]+)"')
_HEAD = 1024


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("sassprobe")
    group.addoption("--sass-arch", action="append", default=[], metavar="ARCH", help="as --arch")
    group.addoption("--sass-cuda", metavar="DIR", help="the CUDA toolkit to compile with")
    group.addoption("--sass-build", metavar="DIR", help="as -p: has compile_commands.json")
    group.addoption(
        "--sass-gpu",
        choices=["auto", "require", "off"],
        default="auto",
        help="whether `equals`, `faster` and `run` use a GPU",
    )
    group.addoption(
        "--sass-emulate",
        choices=["auto", "require", "off"],
        help="whether `equals` and `run` use the CPU",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sass: a probe or a gate that sassprobe collected")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Tally(), "sassprobe-tally")
    # `testpaths` usually leaves out the root, where the gates are configured.
    if config.getini("testpaths") and not config.getoption("file_or_dir"):
        root = Path.cwd()
        collected = [Path(argument).resolve() for argument in config.args]
        for path in (root / name for name in _CONFIGURATIONS):
            if _is_configuration(path) and root not in collected and path not in collected:
                config.args.append(str(path))


class _Tally:
    """An item may be skipped, but a run that skips them all has checked nothing."""

    def __init__(self) -> None:
        self._skipped: dict[str, bool] = {}
        self._places: list[object] = []  # where each item's steps ran

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_ours = "sass" in report.keywords and not report.fspath.endswith(".py")
        if is_ours and report.when == "call":
            self._skipped[report.nodeid] = report.skipped
            self._places += (v for name, v in report.user_properties if name == "sass_ran_on")

    def _complaint(self, config: pytest.Config) -> str:
        has_steps = any(name.endswith("[gpu]") for name in self._skipped)
        if self._skipped and all(self._skipped.values()):
            return "nothing was checked: every item was skipped; `pytest -rs` says why"
        if config.getoption("sass_gpu") == "require" and has_steps and "gpu" not in self._places:
            return "--sass-gpu require, but no GPU step could run"
        return ""

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == 0 and self._complaint(session.config):
            session.exitstatus = 1

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if count := self._places.count("cpu"):
            terminalreporter.write_line(f"sassprobe: {count} item(s) ran code on the CPU, emulated")
        if complaint := self._complaint(config):
            terminalreporter.write_line(f"sassprobe: {complaint}", red=True)


def _text_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
            return head if b"\0" in head else head + file.read(16 << 20)
    except OSError:
        return b""


def _is_configuration(path: Path) -> bool:
    if path.name == "pyproject.toml":
        return bool(re.search(rb"(?m)^\W*tool\W+sassprobe\b", _text_of(path)))
    return path.name == "sassprobe.toml" and path.is_file()


def _may_hold_directives(path: Path) -> bool:
    is_other = path.suffix in (".py", ".pyc", ".md", ".rst", ".json", ".csv", ".txt", ".toml")
    return not is_other and bool(_MAY_BE_OURS.search(_text_of(path)))


def _may_include_directives(source: Path, config: pytest.Config) -> bool:
    """nvcc is asked only in a project that uses sassprobe. In any other, the text must show it."""
    configurations = (config.rootpath / name for name in _CONFIGURATIONS)
    if config.getoption("sass_build") or any(map(_is_configuration, configurations)):
        return True
    files = [source]
    for file in files:  # which grows meanwhile
        names = (os.fsdecode(name) for name in _INCLUDE.findall(_text_of(file)))
        files += {Path(os.path.normpath(file.parent / name)) for name in names} - set(files)
    return any(map(_may_hold_directives, files[1:]))


@pytest.hookimpl(tryfirst=True)  # so that -k and -m choose among these too
def pytest_collection_modifyitems(session: Any, config: Any, items: list[Any]) -> None:
    if config.getoption("sass_build") and not config.getoption("file_or_dir"):
        from sassprobe.pytest_items import items_of_the_build

        items += items_of_the_build(session)


if _IS_TOO_OLD:

    def pytest_collect_file(path: Any) -> None:
        from sassprobe.probe.sources import mentions_directives

        file = Path(path)
        if _is_configuration(file) or (_may_hold_directives(file) and mentions_directives(file)):
            raise pytest.UsageError(f"sassprobe needs pytest 7 or later to check {file}")

else:

    def pytest_collect_file(  # type: ignore[misc]
        file_path: Path, parent: pytest.Collector
    ) -> pytest.Collector | None:
        is_configuration = _is_configuration(file_path)
        is_includer = file_path.suffix == ".cu" and _may_include_directives(
            file_path, parent.config
        )
        if is_configuration or is_includer or _may_hold_directives(file_path):
            from sassprobe.pytest_items import collector_for

            return collector_for(file_path, parent, is_source=not is_configuration)
        return None


@pytest.fixture
def sass(request: pytest.FixtureRequest) -> Sass:
    """`compile`, `load` and `diff`. A relative path is looked for beside the test first."""
    from sassprobe.pytest_fixtures import Sass

    return Sass(request.path.parent, request.config)


@pytest.fixture
def triton_kernels(tmp_path_factory: Any, monkeypatch: Any) -> TritonKernels:
    """Call it for a module of the kernels that Triton compiled in this test."""
    from sassprobe.pytest_fixtures import TritonKernels

    return TritonKernels(tmp_path_factory.mktemp("kernels"), monkeypatch)
