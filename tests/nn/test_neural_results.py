"""What the neural models achieve, on the tasks of their scripts."""

import importlib
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from fracjax import nn

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def printed_rows(script, *options):
    """The cells of a script's tables, by the first in their row."""
    text = subprocess.check_output(
        [sys.executable, "-m", script, *options], cwd=ROOT, encoding="utf-8"
    )
    rows = [line.split("|")[1:-1] for line in text.splitlines() if "|" in line]
    return {row[0].strip(): row[1:] for row in rows}


@pytest.mark.parametrize(
    ("every", "hidden", "paper"),
    [(1, (16, 16), 69.4e-3), (2, (16, 16), 137.3e-3), (1, (4, 5), 83.8e-3)],
)
def test_rlf_sigmoid_does_as_well_as_in_the_paper(monkeypatch, every, hidden, paper):
    monkeypatch.syspath_prepend(ROOT)
    chua = importlib.import_module("papers.chua_forecast")
    data = chua.task(every)
    found = chua.fit(data, hidden, nn.RLFSigmoid(0.3), 50, jax.random.key(0))
    assert found.validation_losses[24] <= paper
    if (every, hidden) == (1, (16, 16)):
        assert 1 - found.validation_losses[49] / data.test[1].var() >= 0.99


def test_the_papers_tables_and_figures_are_made(tmp_path):
    options = "--epochs=2", "--seeds=2", "--orders=2", f"--output={tmp_path}"
    rows = printed_rows("papers.chua_mlp", *options)
    assert {"RLFσ", "linear fit", "persistence", "odd", "even"} <= set(rows)
    assert len(list(tmp_path.glob("*.png"))) == 10


def test_an_oscillator_is_learned_better_than_by_a_neural_ode(tmp_path):
    rows = printed_rows("benchmarks.neural_ode", f"--output={tmp_path}")
    order, _, beyond, _ = map(float, rows["NeuralFDE"])
    assert order == pytest.approx(0.8, abs=0.02)
    assert beyond < float(rows["neural ODE"][2])
