"""The examples that users copy, and the demo."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import image, pyplot

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

ROOT = Path(__file__).parents[2]
PAGES = [
    str(page.relative_to(ROOT))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
    pyplot.close("all")


def test_demo_writes_its_figure(tmp_path):
    output = tmp_path / "new" / "demo.png"
    script = ROOT / "scripts" / "demo.py"
    subprocess.run(
        [sys.executable, script, "--orders=8", f"--output={output}"], check=True
    )
    assert image.imread(output).std() > 0.05


@pytest.mark.parametrize(
    ("script", "figures", "printed"),
    [
        ("papers.hopfield", 6, "| 0.84 | P2 | P1 | P1 |"),
        ("papers.cancer_chaos", 2, "stable below the order 0.89192"),
    ],
)
def test_papers_are_reproduced(tmp_path, script, figures, printed):
    command = [sys.executable, "-m", script, "--orders=8", f"--output={tmp_path}"]
    assert printed in subprocess.check_output(command, cwd=ROOT, encoding="utf-8")
    assert len(list(tmp_path.glob("*.png"))) == figures
