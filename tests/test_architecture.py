"""The levels that docs/architecture.md draws, and what may import what."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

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


MODULES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): file
    for file in sorted(PACKAGE.rglob("*.py"))
}


def imports(node, module):
    """The dotted names in the package that the code imports, other than for annotations."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import | ast.ImportFrom):
        stem = [node.module] if getattr(node, "module", None) else []
        if level := getattr(node, "level", 0):
            stem = ["hqnn_forge", *module.split(".")[:-level], *stem]
        names = [".".join([*stem, alias.name]) for alias in node.names]
        yield from (name.split(".", 1)[1] for name in names if name.startswith("hqnn_forge."))
    for child in ast.iter_child_nodes(node):
        yield from imports(child, module)


IMPORTS = {name: set(imports(ast.parse(file.read_bytes()), name)) for name, file in MODULES.items()}


def part_of(name):
    return name.partition(".")[0]


def test_imports_point_down():
    assert [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if part_of(name) in HEIGHT.keys() - {part_of(module)}
        and HEIGHT[part_of(name)] >= HEIGHT.get(part_of(module), 0)
    ] == []


def test_no_package_reaches_into_what_another_keeps_private():
    def is_private(name):
        part, *within = name.split(".")
        is_behind_a_list = part.startswith("_") and len(within) > 1
        return is_behind_a_list or any(word.startswith("_") for word in within)

    assert [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if part_of(name) != part_of(module) and is_private(name)
    ] == []


def test_no_modules_import_each_other_in_a_cycle():
    def modules_in(names):
        return {m for name in names for m in (name, name.rpartition(".")[0]) if m in MODULES}

    order = TopologicalSorter({module: modules_in(names) for module, names in IMPORTS.items()})
    assert set(order.static_order()) == set(MODULES)
