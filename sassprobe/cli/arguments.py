"""From a command's options to its selection, configuration and toolkit."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sassprobe.build.compile_commands import CompileCommands
from sassprobe.gate.config import Config, device_named, find_config, read_config
from sassprobe.rules.launches import LAUNCH_KEYS, LaunchDescription, parse_launch, whole_number
from sassprobe.sass.launch import Block, Launch
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit


def selection(targets: tuple[str, ...], options: dict[str, Any]) -> Selection:
    """What the user typed, without the project's defaults."""
    flags = click.get_current_context().meta["nvcc_flags"]
    parsed = Selection.parse(targets, options["arch"], options["kernel"], flags, options["exact"])
    block, warps, shared = options.get("block"), options.get("warps"), options.get("shared")
    is_described = any(
        options.get(key) is not None for key in ("problem", "grid", "args", "cluster")
    )
    build = None
    if options["build"]:
        build = CompileCommands(options["build"])
    return replace(
        parsed,
        launch=Launch(
            None if block is None else Block.parse(block),
            warps,
            None if shared is None else whole_number(shared, "--shared", least=0),
        ),
        described=described_launch(options) if is_described else None,
        build=build,
        assembles_ptx=options["assemble_ptx"],
        device=device_named(options["device"]) if options.get("device") is not None else "",
    )


def described_launch(options: dict[str, Any]) -> LaunchDescription | None:
    given = {key: options["problem" if key == "with" else key] for key in LAUNCH_KEYS}
    return parse_launch({key: text for key, text in given.items() if text is not None}, Path())


def config(options: dict[str, Any]) -> Config:
    return read_config(options["config"]) if options["config"] else find_config(Path.cwd())


def project_selection(targets: tuple[str, ...], options: dict[str, Any]) -> Selection:
    return config(options).with_defaults(selection(targets, options))


def toolkits(options: dict[str, Any]) -> list[Toolkit]:
    return [Toolkit(cuda, options["jobs"]) for cuda in options["cuda"] or [None]]


def toolkit(options: dict[str, Any]) -> Toolkit:
    if len(options["cuda"]) > 1:
        raise click.UsageError("this command takes one --cuda; `check` and `diff` compare several")
    return toolkits(options)[0]
