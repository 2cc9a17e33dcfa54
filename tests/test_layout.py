import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "sassprobe"
LAYERS = [
    *["errors", "_toml", "_globs", "_limits", "_files"],
    *["isa", "sass", "ir", "semantics", "analysis", "lint", "rules", "results", "verdicts"],
    *["toolkit", "binary", "emulator", "probe", "build", "targets", "loading"],
    *["backends", "conformance", "prover", "measure", "verify", "timing"],
    *["compare", "gate", "catalogue"],
    *["commands", "report", "api", "cli"],
    *["pytest_fixtures", "pytest_items", "pytest_plugin", "__init__", "__main__"],
]


def imports(layer):
    """The dotted name of everything that a layer imports."""
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_part_has_a_layer():
    parts = {path.stem for path in PACKAGE.glob("*.py")}
    assert parts | {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    names = set(imports(layer))
    used = {name.split(".")[1] for name in names if name.startswith("sassprobe.")}
    assert used <= {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
    assert any(name.startswith("pycuda") for name in names) == (layer == "backends")
    if layer in ("isa", "sass", "analysis", "rules", "lint", "results", "verdicts"):
        assert "_files" not in used
        assert not any(name.startswith(("os", "subprocess")) for name in names)


def test_reports_run_nothing():
    used = set(imports("report"))
    assert not {name for name in used if name.startswith(("sassprobe.toolkit", "sassprobe.binary"))}
    fetchers = ("with_evidence", "listing_of", "listings_of", "source_text", "read_text")
    assert not {name for name in used if name.endswith(fetchers)}
