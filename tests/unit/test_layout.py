"""The shape of the source, where the import layers in pyproject.toml cannot state it."""

import ast
import graphlib
import importlib.metadata
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "sdk/playhead", ROOT / "addons/playhead_addons", ROOT / "proxy/playhead_proxy"]
PACKAGES = [folder.name for folder in FOLDERS]
MOST_FILES_IN_A_FOLDER = 20
# The product uses these only if the user's own environment has them.
OPTIONAL = {"botocore", "pytest", "_pytest", "pluggy"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def imports_of(graph, package):
    for module in {package} | graph.find_descendants(package):
        for imported in graph.find_modules_directly_imported_by(module):
            yield module, imported


def test_there_is_no_circle_of_imports(graph):
    sorter = graphlib.TopologicalSorter({each: graph.find_modules_directly_imported_by(each) for each in graph.modules})
    assert len(list(sorter.static_order())) == len(graph.modules)


def test_the_product_reaches_the_private_parts_of_the_sdk_through_two_modules(graph):
    private = {imported for _, imported in imports_of(graph, "playhead_proxy") if imported.startswith("playhead._")}
    assert private == {"playhead._embedding", "playhead._kinds"}


def test_every_library_that_is_imported_is_declared(graph):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["dask"]
    declared = {re.match(r"[\w.-]+", each)[0].replace(".", "-") for each in requirements}
    providers = importlib.metadata.packages_distributions()
    imported = {name.partition(".")[0] for package in PACKAGES[1:] for _, name in imports_of(graph, package)}
    libraries = imported - {*PACKAGES, *sys.stdlib_module_names, "compression", *OPTIONAL}
    assert len(libraries) > 10
    for library in libraries:
        assert declared & {re.sub(r"[._]", "-", name.lower()) for name in providers[library]}, library


def test_no_folder_is_a_pile():
    files = [path for folder in (*FOLDERS, ROOT / "tests") for path in folder.rglob("*.py")]
    sizes = Counter(path.parent for path in files if "node_modules" not in path.parts)
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES_IN_A_FOLDER} == {}


def test_every_package_says_what_it_is():
    tops = [path for folder in FOLDERS for path in folder.rglob("__init__.py")]
    assert [path for path in tops if not ast.get_docstring(ast.parse(path.read_text()))] == []
