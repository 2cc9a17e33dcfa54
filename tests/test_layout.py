import ast
from pathlib import Path

import pytest

from sassprobe import pytest_plugin
from sassprobe.load.targets import SOURCE_SUFFIXES

PACKAGE = Path(__file__).parents[1] / "sassprobe"
LAYERS = [
    *["errors", "_toml", "_limits", "_files"],
    *["sass", "rules", "toolkit", "binary", "probe", "gpu", "gate", "report"],
    *["api", "cli", "pytest_items", "pytest_plugin", "__init__", "__main__"],
]


def imports(layer):
    """The dotted name of everything that a layer imports."""
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/*.py")]:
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
    assert any(name.startswith("pycuda") for name in names) == (layer == "gpu")
    if layer in ("sass", "rules"):
        assert "_files" not in used
        assert not any(name.startswith(("os", "subprocess")) for name in names)


def test_the_plugin_collects_the_sources_that_the_command_line_does():
    """It keeps a list of its own, so that other projects need import nothing more."""
    assert pytest_plugin._SOURCES == SOURCE_SUFFIXES
