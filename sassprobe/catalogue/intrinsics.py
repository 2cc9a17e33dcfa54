"""The PTX behind the recipes that are written without any, as the compiler emits it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sassprobe._files import read_text, write_text
from sassprobe.catalogue.index import Ptx, Recipe, nearest_hopper
from sassprobe.errors import ToolError
from sassprobe.isa.arch import Arch
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.process import run, scratch

_LONGEST = 24  # lines. More than that is a program, and no help beside its source.
# A function's closing brace follows an empty line, unlike those of inline assembly.
_FUNCTION = re.compile(
    r"^\.visible \.(?:func|entry) +(?:\([^)]*\) *)?(\w+)\([^{;]*\{(.*?);\n\n\}$", re.M | re.S
)
_PASSING = re.compile(r"(?:ld|st)\.param|cvta\.|ret\b|\.")  # and declarations
_PASSING_A_CLASS = re.compile(r"(?:ld|st)\.u\d+ ")  # a half2 by value travels through a pointer


def ptx_of(recipes: Sequence[Recipe], toolkit: Toolkit) -> dict[str, Ptx]:
    """By name. Each is compiled as it is printed, for its arch nearest to sm_90."""
    by_arch: dict[Arch, list[Recipe]] = {}
    for recipe in recipes:
        if not re.search(r"\basm\b", recipe.code):
            archs = (
                Arch.parse(name)
                for compilation in recipe.compilations
                for name in compilation.archs
            )
            by_arch.setdefault(nearest_hopper(archs)[0], []).append(recipe)
    found = {}
    for arch, in_arch in by_arch.items():
        bodies = dict(_FUNCTION.findall(_compiled(in_arch, arch, toolkit)))
        for recipe in in_arch:
            lines = _lines(bodies[recipe.name], recipe)
            if 0 < len(lines) <= _LONGEST:
                found[recipe.name] = Ptx(str(arch), lines)
    return found


def _compiled(recipes: Sequence[Recipe], arch: Arch, toolkit: Toolkit) -> str:
    preludes = dict.fromkeys(line for recipe in recipes for line in recipe.prelude)
    source = [*preludes, 'extern "C" {', *(recipe.code for recipe in recipes), "}", ""]
    with scratch() as folder:
        write_text(folder / "recipes.cu", "\n".join(source))
        flags = "-ptx", "-rdc=true", f"-arch={arch}"
        output = run([toolkit.compiler.nvcc.path, *flags, "recipes.cu"], cwd=folder)
        if output.status:
            raise ToolError(f"a recipe does not compile by itself for {arch}:\n{output.stderr}")
        return read_text(folder / "recipes.ptx")


def _lines(body: str, recipe: Recipe) -> list[str]:
    """Without what only passes arguments and results."""
    body = re.sub(r"//.*", "", body)
    body = re.sub(r"\$L__BB\d+_", "$L", body)  # or each new recipe would renumber the others
    takes_pointers = re.search(r"[*&]", recipe.code.partition("{")[0])
    lines = []
    for statement in re.split(r";|(?<=:)\n", body):
        # Inline assembly from CUDA's headers comes within braces.
        line = " ".join(re.sub(r"^[\s{}]+", "", statement).split())
        is_passing = _PASSING.match(line) or (_PASSING_A_CLASS.match(line) and not takes_pointers)
        if line and not is_passing:
            lines.append(line if line.endswith(":") else f"{line};")
    return lines
