"""The manual's examples, run as a reader would, page by page.

A block whose first line is a comment that names a file is saved as that file. In a `console` block
each `$` line is run, and must print the lines below it: `...` stands for anything, and any number
for any other, since those move with the toolkit. A `console gpu` block needs a GPU.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```([\w ]*)\n(.*?)^```$", re.M | re.S)
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")
EXIT_OF = {"FAIL": 1, "WORSE": 1, "SLOW": 1, "no recipe": 1, "ERROR": 2}


def pages_with(kind):
    return [page for page in PAGES if f"```{kind}\n" in page.read_text()]


def as_regex(shown):
    parts = re.split(r"(\n?\.\.\.\n?|\b0x[0-9a-f]+|(?<![A-Za-z_\d])\d+|U?R\d+| +)", shown.strip())
    loose = [r"(?s:.*)" if "..." in p else r" +" if p.isspace() else r"\w+" for p in parts[1::2]]
    return "".join(
        re.escape(text) + gap for text, gap in zip(parts[::2], [*loose, ""], strict=True)
    )


def follow(page, kind, folder, toolkit):
    if kind == "console gpu":
        (folder / "probes").symlink_to(ROOT / "probes")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(toolkit.compiler.bin)])
    environment = {**os.environ, "PATH": f"{path}{os.pathsep}{os.environ['PATH']}"}
    for language, body in BLOCK.findall(page.read_text()):
        if name := FILE_NAME.match(body):
            (folder / name[1]).write_text(body)
        for step in re.split(r"^\$ ", body, flags=re.M)[1:] if language == kind else ():
            command, _, shown = step.partition("\n")
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            said = f"$ {command}\n{done.stdout}{done.stderr}"
            status = max(
                (n for word, n in EXIT_OF.items() if f"\n{word}" in f"\n{shown}"), default=0
            )
            assert done.returncode == status, said
            assert re.fullmatch(as_regex(shown), done.stdout.strip()), said


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("console"), ids=lambda page: page.name)
def test_examples(page, tmp_path, toolkit):
    follow(page, "console", tmp_path, toolkit)


@pytest.mark.gpu
@pytest.mark.parametrize("page", pages_with("console gpu"), ids=lambda page: page.name)
def test_examples_on_the_gpu(page, tmp_path, toolkit, hopper):
    follow(page, "console gpu", tmp_path, toolkit)


def test_only_numbers_and_dots_are_loose():
    pattern = as_regex("FAIL a.cu:3  sm_90\n...\n  forbid F2I: found 1")
    assert re.fullmatch(pattern, "FAIL a.cu:7 sm_90\nmore\n  forbid F2I: found 2")
    assert not re.fullmatch(pattern, "FAIL a.cu:3  sm_80\n  forbid F2I: found 1")
    assert not re.fullmatch(pattern, "FAIL a.cu:3  sm_90\n  forbid F2F: found 1")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text()))
    assert links
    for file, anchor in links:
        if file.startswith("https:"):
            continue
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_rules_in_the_table_of_tests_parse():
    from sassprobe.rules.grammar import parse_rule

    section = (ROOT / "docs" / "rules.md").read_text().split("\n## Tests\n")[1].split("\n## ")[0]
    examples = re.findall(r"\| `([^`]+)` \|$", section, re.M)
    assert examples
    for example in examples:
        parse_rule(example)


def test_every_class_limit_and_kind_of_regression_is_documented():
    from sassprobe import _limits
    from sassprobe.compare.kinds import KINDS
    from sassprobe.isa.opcodes import classes

    rules, limits = ((ROOT / "docs" / name).read_text() for name in ("rules.md", "limits.md"))
    assert [name for name in classes() if f"`@{name}`" not in rules] == []
    assert [k for k in KINDS if f"`{k}`" not in (ROOT / "docs/compare.md").read_text()] == []
    for limit in vars(_limits).values():
        if isinstance(limit, _limits.Limit):
            assert f"| `{limit.variable}` | `{limit.default}` |" in limits
