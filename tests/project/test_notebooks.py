"""The notebooks: that they run, and what is stored in them."""

import json
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def check_outputs(notebook):
    """Every cell ran, in order, without a warning, and there is a figure."""
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == [*range(1, len(cells) + 1)]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [o for o in outputs if o["output_type"] == "error"]
    assert not [o for o in outputs if "Warning" in "".join(o.get("text", ""))]
    assert "NOT CONVERGED" not in json.dumps(outputs).upper()
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
@pytest.mark.notebook
@each_notebook
def test_notebook_runs(path, tmp_path):
    # Imported here, as only `make test-notebooks` installs them.
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    check_outputs(notebook)


@each_notebook
def test_stored_notebook_is_complete_and_small(path):
    text = path.read_text(encoding="utf-8")
    check_outputs(json.loads(text))
    assert len(text) < 250_000
    assert not re.search(r"""[\s"'(]/(tmp|home|root|Users)/|site-packages""", text)
    for link in re.findall(r"\]\((\.\./[^)#]+)", text):
        assert (FOLDER / link).exists(), link
