"""The levels that docs/architecture.md draws."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "python/hqnn_forge"
LEVELS = [  # from the bottom; whatever is not named lies below them all
    ["_engine"],
    ["_training"],
    ["initializers", "noise"],
    ["encoding"],
    ["models"],
    ["diagnostics", "kernels", "rydberg"],
    ["report", "study", "_tables"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LEVELS, 1) for name in names}


def imported_parts(node):
    """The package's top-level modules that the code imports, other than for annotations."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        names = [prefix + alias.name for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("hqnn_forge."))
    for child in ast.iter_child_nodes(node):
        yield from imported_parts(child)


@pytest.mark.parametrize("part", sorted({path.stem for path in PACKAGE.iterdir()}))
def test_imports_point_down(part):
    for file in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        others = set(imported_parts(ast.parse(file.read_bytes()))) & HEIGHT.keys() - {part}
        assert not [other for other in others if HEIGHT[other] >= HEIGHT.get(part, 0)], file
