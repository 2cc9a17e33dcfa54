"""The commands as one group, and errors as exit statuses."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import import_module

import click

from sassprobe import __version__
from sassprobe.errors import SassprobeError

_BY_JOB = {
    "Find faults": ("lint", "sanitize", "verify"),
    "Gate a project": ("check", "init", "baseline", "diff"),
    "Understand a kernel": ("show", "time", "cycles", "explain", "find"),
    "Measure on a GPU": ("bench", "peak", "calibrate", "conform"),
    "Set up": ("doctor",),
}
COMMANDS = tuple(name for names in _BY_JOB.values() for name in names)


class _LazyGroup(click.Group):
    """Imports a command's module, `cli/NAME.py`, only when that command is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # Click suggests near misses from `self.commands`, so a misspelt name loads them all.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(getattr(import_module(f"sassprobe.cli.{name}"), name))
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _BY_JOB.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{command.name:9}", command.get_short_help_str(200)) for command in commands]
                )


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sassprobe")
def sassprobe() -> None:
    """Test the SASS that your CUDA really compiles to.

    Exit status: 0 if something was checked and held, 1 if a rule failed, 2 if it could not check.
    """


def _refuse(message: str, status: int = 2) -> int:
    click.echo(f"sassprobe: {message}".encode("utf-8", "backslashreplace"), err=True)
    return status


def run(arguments: Sequence[str]) -> int:
    try:
        return int(sassprobe.main(list(arguments), "sassprobe", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return _refuse("interrupted", 130)
    except SassprobeError as error:
        return _refuse(str(error))
    except UnicodeEncodeError as error:
        return _refuse(f"this locale cannot spell {error.object!r}; set PYTHONUTF8=1")
    except MemoryError:
        return _refuse("out of memory; check fewer archs or kernels at once, or lower --jobs")
    except Exception as error:
        if os.environ.get("SASSPROBE_DEBUG"):
            raise
        if isinstance(error, OSError):
            return _refuse(str(error))
        # Python's own status would be 1, which means that a rule failed.
        return _refuse(f"internal error: {error!r}; please report it, run with SASSPROBE_DEBUG=1")
