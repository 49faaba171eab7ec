"""Imports point down the table of layers in docs/internals.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = sorted({*ROOT.glob("fracjax/**/*.py")} - {ROOT / "fracjax" / "__init__.py"})


def depths():
    text = (ROOT / "docs" / "internals.md").read_text(encoding="utf-8")
    layout = text.split("## Layout")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", layout, re.MULTILINE)
    return {name: i for i, row in enumerate(rows) for name in re.findall(r"\w+", row)}


def owner(path):
    return path.relative_to(ROOT).with_suffix("").parts[1]


def imported(path):
    """The package's top-level modules that a file imports, at any place in it."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("fracjax.")}


def test_the_table_lists_every_module():
    assert set(depths()) == set(map(owner, SOURCES))


def test_no_import_points_up():
    depth = depths()
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in SOURCES
        for name in imported(path)
        if depth[name] < depth[owner(path)]
    ]
    assert upward == []


def test_only_one_folder_knows_the_internals_of_jax():
    internal = r"jax\.(_src|core|extend|interpreters|__version_info)|\.eqns\b|xla_"
    knowing = {
        owner(path)
        for path in SOURCES
        if re.search(internal, path.read_text(encoding="utf-8"))
    }
    assert knowing == {"_jax"}
