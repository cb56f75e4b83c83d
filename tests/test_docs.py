"""Runs the examples in the README, the manual and the docstrings."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import hqnn_forge

ROOT = Path(__file__).parents[1]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if ">>>" in page.read_text()
]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(hqnn_forge.__path__, "hqnn_forge.")
    if not module.name.endswith("__main__")
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_page(page):
    examples = re.sub(r"^```.*$", "", page.read_text(), flags=re.MULTILINE)
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=FLAGS).run(test).failed == 0


def test_docstrings():
    results = [
        doctest.testmod(importlib.import_module(name), optionflags=FLAGS) for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_reference_lists_every_public_name():
    reference = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    stubs = ROOT.glob("python/hqnn_forge/[a-z]*/__init__.pyi")
    exported = re.findall(r"from \.[\w.]+ import (\w+)", "".join(map(Path.read_text, stubs)))
    assert exported
    assert set(exported) <= set(re.findall(r"^::: .*\.(\w+)$", reference, flags=re.MULTILINE))


def test_every_public_function_is_timed():
    page = (ROOT / "docs/performance.md").read_text().partition("<!-- tables -->")[2]
    packages = [name for name in hqnn_forge.__all__ if name.islower() and name != "plots"]
    owners = [hqnn_forge, *filter(inspect.ismodule, (getattr(hqnn_forge, n) for n in packages))]
    functions = {n for o in owners for n in o.__all__ if inspect.isfunction(getattr(o, n))}
    assert len(functions) > 40
    assert functions <= set(re.findall(r"`(\w+)", page))
