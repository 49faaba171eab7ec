"""Learn a damped fractional oscillator with a NeuralFDE and with a diffrax neural ODE
that has the same network, and compare them beyond the times they were trained on."""

import argparse
import time
from pathlib import Path

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import fracjax as fj
from papers.figures import save

jax.config.update("jax_enable_x64", True)

ORDER, DT, NOISE = 0.8, 0.05, 0.01
TIMES = np.linspace(0, 30, 301)
SEEN = TIMES[:101]


def oscillator(t: jax.Array, state: jax.Array, args: None) -> list[jax.Array]:
    x, v = state
    return [v, -x - 0.5 * x**3 - 0.1 * v]


def trajectories(count: int, key: jax.Array) -> jax.Array:
    """Runs by the adaptive solver, which shares no grid with either model."""

    def run(y0: jax.Array) -> jax.Array:
        return fj.solve(fj.System(oscillator, y0, ORDER), TIMES[-1], ts=TIMES).ys

    return jax.lax.map(
        run, jax.random.uniform(key, (count, 2), minval=-1.5, maxval=1.5)
    )


class NeuralODE(eqx.Module):
    """Heun's method, which like PECE calls the network twice in a step."""

    network: fj.nn.FractionalMLP

    def __call__(self, starts: jax.Array, ts: np.ndarray) -> jax.Array:
        def run(y0: jax.Array) -> jax.Array:
            steps = round(ts[-1] / DT) + 1
            return diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, y, args: self.network(y)),
                diffrax.Heun(),
                *(0, ts[-1], DT, y0),
                saveat=diffrax.SaveAt(ts=ts),
                adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=steps),
                max_steps=steps,
            ).ys

        return jax.vmap(run)(starts)

    def loss(self, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        starts, ys = batch
        return jnp.mean((self(starts, SEEN) - ys) ** 2)


def figure_of(truth: jax.Array, predictions: dict[str, jax.Array]) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    upper.plot(TIMES, truth[0, :, 0], color="lightgrey", linewidth=5, label="truth")
    for name, ys in predictions.items():
        upper.plot(TIMES, ys[0, :, 0], label=name)
        errors = np.sqrt(np.mean((ys - truth) ** 2, (0, 2)))
        lower.semilogy(TIMES[1:], errors[1:])
    for ax in (upper, lower):
        ax.axvspan(0, SEEN[-1], color="grey", alpha=0.1)
    upper.set(ylabel="x", title="Unseen starts; training covered the shaded times")
    lower.set(xlabel="t", ylabel="RMS error over 16 starts")
    upper.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="figures/neural_fde")
    parser.add_argument("--epochs", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    starts, noise, weights = jax.random.split(jax.random.key(options.seed), 3)
    seen, unseen = np.split(trajectories(32, starts), 2)
    samples = seen[:, : len(SEEN)]
    data = seen[:, 0], samples + NOISE * jax.random.normal(noise, samples.shape)
    network = fj.nn.FractionalMLP(2, 2, (16, 16), activation=jnp.tanh, key=weights)
    models = {
        "NeuralFDE": fj.nn.NeuralFDE(network, 1.0, SEEN, DT),
        "neural ODE": NeuralODE(network),
    }
    rate = optax.cosine_decay_schedule(1e-2, options.epochs)
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adam(rate))
    lines = [
        "| model | order | RMS error to t = 10 | from 10 to 30 | training, s |",
        "|---" * 5 + "|",
    ]
    predictions = {}
    for name, model in models.items():
        began = time.perf_counter()
        model = fj.nn.train(
            model, data, optimiser=optimiser, epochs=options.epochs
        ).model
        seconds = time.perf_counter() - began
        predictions[name] = model(unseen[:, 0], TIMES)
        squares = np.split((predictions[name] - unseen) ** 2, [len(SEEN)], 1)
        errors = " | ".join(f"{np.sqrt(part.mean()):.4f}" for part in squares)
        order = getattr(model, "order", 1)
        lines.append(f"| {name} | {order:.4f} | {errors} | {seconds:.0f} |")
    save(figure_of(unseen, predictions), options.output / "extrapolation.png")
    print(f"The true order is {ORDER}. Errors are from unseen starts.\n")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
