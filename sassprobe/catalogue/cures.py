"""The cures that lint hands over: pairs in probes/cures, named NAME_before and NAME_after."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sassprobe._files import read_text
from sassprobe._toml import loads
from sassprobe.catalogue.index import catalogue_folder

# Its comment, its directives, and its definition up to the brace that closes it.
_FUNCTION = re.compile(
    r"(?P<about>(?:^// (?!sass:).*\n)+)(?:^// sass:.*\n)+"
    r"(?P<code>(?:(?!^//)[^{])*?\b(?P<name>\w+)_(?P<side>before|after)"
    r"\((?:[^{]*\{.*\}$|(?s:.*?)^\}))",
    re.M,
)


class Example(NamedTuple):
    about: str
    code: str


class Cure(NamedTuple):
    check: str
    before: Example
    after: Example
    triton: Example | None


_NOT_IN_TRITON = Example(
    "Triton chooses this code itself. Another block shape, num_warps or release may change its "
    "choice; `sassprobe lint --explain` has the cure in CUDA C++.",
    "",
)


@cache
def cures() -> dict[str, Cure]:
    folder = catalogue_folder() / "cures"
    in_triton = loads(read_text(folder / "triton.toml"))
    found = {}
    for path in sorted(folder.glob("*.cu")):
        sides = {
            (match["name"], match["side"]): Example(_prose(match["about"]), match["code"])
            for match in _FUNCTION.finditer(read_text(path))
        }
        for name in dict.fromkeys(name for name, _ in sides):
            form = in_triton.get(name)
            triton = (
                Example(" ".join(form["about"].split()), form.get("code", "").strip())
                if form
                else None
            )
            check = path.stem.replace("_", "-")
            found[name] = Cure(check, sides[name, "before"], sides[name, "after"], triton)
    return found


def _prose(comment: str) -> str:
    return " ".join(line[3:] for line in comment.splitlines())


def remedy(name: str, is_python: bool = False, fitting: Sequence[tuple[str, str]] = ()) -> Example:
    """With a finding's own types, widths and operations. Python never gets CUDA C++."""
    cure = cures()[name]
    example = (cure.triton or _NOT_IN_TRITON) if is_python else cure.after
    if not fitting:
        return example
    replacements = dict(fitting)
    whole_words = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, replacements))})(?!\w)")
    return example._replace(code=whole_words.sub(lambda old: replacements[old[0]], example.code))
