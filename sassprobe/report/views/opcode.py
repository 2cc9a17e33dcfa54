"""`explain` of a SASS opcode."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

from sassprobe.catalogue.opcode import Description
from sassprobe.report.views.find import hit_object

_MOST_RECIPES = 5
_UNDOCUMENTED = "what it does is not documented by NVIDIA, and no recipe shows it."


def render(description: Description, verbose: bool) -> Iterator[str]:
    yield f"{description.opcode}: {description.meaning or _UNDOCUMENTED}"
    classes = [
        f"{name} ({', '.join(forms)})" if forms else name
        for name, forms in description.classes.items()
    ]
    yield f"classes: {', '.join(classes) or 'none'}"
    if description.siblings:
        yield f"the same work is also done by: {', '.join(description.siblings)}"
    if not description.hits:
        return
    yield ""
    yield f"recipes, which `sassprobe find {shlex.quote(str(description.pattern))}` prints:"
    shown = description.hits if verbose else description.hits[:_MOST_RECIPES]
    for hit in shown:
        text = f"{hit.recipe.name}, on {' '.join(map(str, hit.archs))}: {hit.recipe.about}"
        if hit.recipe.cure:
            text += f" Cure: {hit.recipe.cure}"
        yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="      ")
    if hidden := len(description.hits) - len(shown):
        yield f"  ... and {hidden} more; --verbose prints them"


def content(description: Description) -> dict[str, Any]:
    return {
        "opcode": description.opcode,
        "meaning": description.meaning,
        "classes": description.classes,
        "siblings": description.siblings,
        "recipes": list(map(hit_object, description.hits)),
    }
