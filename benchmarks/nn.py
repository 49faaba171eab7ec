"""Time the training of the RLFσ network, and a NeuralFDE's step beside FDEint's."""

import functools
import platform
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from FDEint import FDEint

import fracjax as fj
from benchmarks.timing import Timing, measure, on_cores
from papers import chua_forecast

jax.config.update("jax_platforms", "cpu")

STEPS, DT, BATCH, HIDDEN, ORDER, RATE = 1000, 1 / 128, 32, (32, 32), 0.8, 1e-3
TIMES = DT * np.arange(STEPS + 1)  # Exact in float32, so that FDEint keeps the grid.
COMPARED = 3  # Steps of Adam over which the two programs' losses must agree.


def time_rlf() -> Timing:
    jax.config.update("jax_enable_x64", True)
    setting = chua_forecast.task(), (16, 16), fj.nn.RLFSigmoid(0.3), 25
    return measure(lambda: chua_forecast.fit(*setting, jax.random.key(0)), 5)


def fdeint_step(network: fj.nn.FractionalMLP, ys: np.ndarray) -> Callable[[], float]:
    """A step of Adam on a copy of the network, and on the order."""
    torch.set_num_threads(1)
    targets = torch.tensor(ys)
    dtype, layers = targets.dtype, []
    for weight, bias in zip(network.weights, network.biases, strict=True):
        layer = torch.nn.Linear(*weight.shape)
        layer.weight.data = torch.tensor(np.array(weight.T))
        layer.bias.data = torch.tensor(np.array(bias))
        layers += [layer, torch.nn.Tanh()]
    copy = torch.nn.Sequential(*layers[:-1])
    order = torch.tensor(ORDER, dtype=dtype, requires_grad=True)
    optimiser = torch.optim.Adam([*copy.parameters(), order], RATE)
    ts = torch.tensor(TIMES, dtype=dtype)

    def step() -> float:
        optimiser.zero_grad()
        found = FDEint(lambda t, y: copy(y), ts, targets[:, 0], order, DT, dtype)
        loss = (found - targets).square().mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def time_steps(precision: str) -> tuple[Timing, float]:
    """Our whole call of `train` for one step, and the seconds of FDEint's."""
    jax.config.update("jax_enable_x64", precision == "float64")
    starts = np.random.default_rng(0).normal(size=(BATCH, 1, 2))
    ys = (starts * np.exp(-TIMES)[None, :, None]).astype(precision)
    key = jax.random.key(0)
    network = fj.nn.FractionalMLP(2, 2, HIDDEN, activation=jnp.tanh, key=key)
    model = fj.nn.NeuralFDE(network, ORDER, TIMES, DT)
    ours = functools.partial(
        fj.nn.train, model, ys, optimiser=optax.adam(RATE), epochs=1, progress=False
    )
    theirs = fdeint_step(network, ys)
    first = measure(ours, 0).first
    expected = [theirs() for _ in range(COMPARED)]
    # FDEint's weights are differences of large powers, which float32 rounds badly.
    tolerance = 1e-8 if precision == "float64" else 2e-2
    np.testing.assert_allclose(ours(epochs=COMPARED).losses, expected, rtol=tolerance)
    # In turns, so that a busy moment of the machine slows both.
    rounds = [(measure(ours, 5), measure(theirs, 0)) for _ in range(8)]
    mine, other = (
        min(timing.warm for timing in side) for side in zip(*rounds, strict=True)
    )
    return Timing(first, mine), other


def main() -> None:
    print(
        f"Python {platform.python_version()}, JAX {jax.__version__}, PyTorch "
        f"{torch.__version__}, one core\n"
    )
    first, warm = on_cores(1, time_rlf)
    print(f"RLFσ, 25 epochs of case 1: {warm:.2f} s (first call {first:.1f} s)\n")
    print(f"A training step: {STEPS:,} steps, batch {BATCH}, hidden layers {HIDDEN}\n")
    print(
        "| | NeuralFDE, ms (first call, s) | FDEint, ms | ratio |\n" + "|---" * 4 + "|"
    )
    for precision in ("float32", "float64"):
        ours, theirs = on_cores(1, functools.partial(time_steps, precision))
        print(
            f"| {precision} | {1e3 * ours.warm:.1f} ({ours.first:.1f}) | "
            f"{1e3 * theirs:.0f} | {theirs / ours.warm:.0f} |"
        )


if __name__ == "__main__":
    main()
