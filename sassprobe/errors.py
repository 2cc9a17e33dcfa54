"""The errors that a user can cause. Each message names the cause and, if there is one, the cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class SassprobeError(Exception):
    """Something could not be checked. The command line exits with 2."""


class InputError(SassprobeError):
    """A rule, option, file or configuration is wrong or damaged."""


class LocatedError(InputError):
    """One line of a user's file is wrong."""

    def __init__(self, shown: str, location: tuple[str, int], reason: str) -> None:
        super().__init__(f"{shown}:{location[1]}: {reason}")
        self.location, self.reason = location, reason


class ToolError(SassprobeError):
    """One of NVIDIA's tools is missing, or refused its input."""


class Unfinished(SassprobeError):
    """The CPU cannot finish a kernel: an instruction has no definition, or a limit is met."""


class CheckFailed(AssertionError):
    """A rule was checked and did not hold."""


class SassprobeWarning(UserWarning):
    """A pass that may not mean what it seems to."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence about an unknown word: a suggestion, or just the full stop."""
    close = get_close_matches(word, sorted(choices), n=3, cutoff=0.6)
    return f"; did you mean {' or '.join(close)}?" if close else "."
