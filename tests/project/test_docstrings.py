"""Every public function and class is documented in full, and its example is true."""

import dataclasses
import doctest
import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot

import fracjax as fj

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fj, fj.measures, fj.nn, fj.systems)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def docstring(thing):
    """The docstring of `thing` itself, never one that it inherits."""
    return inspect.cleandoc(thing.__doc__ or "")


def section(thing, title):
    """The indented text under a heading such as `Args:`, or an empty string."""
    found = re.search(rf"^{title}:\n((?: +.*\n|\n)+)", docstring(thing) + "\n", re.M)
    return found[1] if found else ""


def undocumented_arguments(function):
    """The arguments without an entry under `Args:`. An entry may name several."""
    entries = re.findall(
        r"^ {4}([\w*, ]+)(?: \(.*\))?:", section(function, "Args"), re.M
    )
    documented = set(re.findall(r"\w+", " ".join(entries)))
    return set(inspect.signature(function).parameters) - documented


def has_fields(cls):
    if dataclasses.is_dataclass(cls):
        return any(not field.name.startswith("_") for field in dataclasses.fields(cls))
    return bool(getattr(cls, "_fields", ()))


def examples(thing):
    """The doctests of a function, or of a class and then of its public members."""
    members = vars(thing) if inspect.isclass(thing) else {}
    parts = [thing] + [
        getattr(thing, name)
        for name, member in members.items()
        if not name.startswith("_") and hasattr(member, "__get__")
    ]
    text = "\n\n".join(map(docstring, parts))
    # A blank line in place of each fence, which doctest would take for output.
    return re.sub(r"^ *```\w*$", "", text, flags=re.M)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_is_complete(name):
    thing = PUBLIC[name]
    assert re.search(r"```pycon\n +>>> ", section(thing, "Example"))
    if not inspect.isclass(thing):
        assert not undocumented_arguments(thing)
        assert section(thing, "Returns")
    elif has_fields(thing):
        assert section(thing, "Args") or section(thing, "Attributes")


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in PUBLIC if ">>>" in examples(PUBLIC[n])])
def test_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__", "fj": fj, "np": np, "jax": jax, "jnp": jnp}
    parser, report = doctest.DocTestParser(), []
    test = parser.get_doctest(examples(PUBLIC[name]), namespace, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    outcome = runner.run(test, out=report.append)
    pyplot.close("all")
    assert not outcome.failed, "".join(report)
