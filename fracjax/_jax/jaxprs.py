"""Reading a traced function. `walk` is the one pass over a jaxpr; the rest use it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Literal
from jaxtyping import PyTree, Shaped

from .tracers import is_traced

Numbers = Shaped[np.ndarray, "..."]
# Open or closed. Whether those are one class or two depends on the release of JAX.
Jaxpr = Any

_SWITCHES = frozenset(
    "argmax argmin atan2 ceil floor ge gt le le_to lt lt_to rem round sign".split()
)


def walk[T](
    jaxpr: Jaxpr,
    inputs: Sequence[T],
    rule: Callable[[JaxprEqn, list[T]], Sequence[T]],
    constant: Callable[[object], T],
) -> list[T]:
    """Run a jaxpr on values of any kind, and return those of its outputs.

    Args:
        jaxpr: the function.
        inputs: a value for each of its inputs.
        rule: gives the values of an equation's results from those of its operands.
        constant: gives the value of a number or an array that the function holds.
    """
    body, held = opened(jaxpr), getattr(jaxpr, "consts", ())
    values = dict(zip(body.constvars, map(constant, held), strict=True))
    values.update(zip(body.invars, inputs, strict=True))

    def read(atom: object) -> T:
        return constant(atom.val) if isinstance(atom, Literal) else values[atom]

    for equation in body.eqns:
        results = rule(equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, body.outvars))


def opened(jaxpr: Jaxpr) -> Jaxpr:
    return getattr(jaxpr, "jaxpr", jaxpr)


def is_jaxpr(value: object) -> bool:
    return hasattr(value, "eqns")


def bodies(equation: JaxprEqn) -> Iterator[Jaxpr]:
    """The functions that a call, a loop or a branch holds."""
    for parameter in equation.params.values():
        parts = parameter if isinstance(parameter, tuple) else (parameter,)
        yield from filter(is_jaxpr, parts)


class Site(NamedTuple):
    """An equation at any depth of a jaxpr.

    Attributes:
        depends: for each operand, whether it depends on the chosen inputs.
    """

    equation: JaxprEqn
    depends: list[bool]

    @property
    def name(self) -> str:
        return self.equation.primitive.name


def sites(jaxpr: Jaxpr, chosen: Sequence[bool] | None = None) -> list[Site]:
    """Every equation, in order. `chosen` marks the inputs to follow: by default all."""
    found: list[Site] = []

    def visit(equation: JaxprEqn, depends: list[bool]) -> list[bool]:
        found.append(site := Site(equation, depends))
        for body in bodies(equation):
            # A loop passes values among its inputs, so there any of them may depend.
            spread = [any(depends)] * len(opened(body).invars)
            inner = depends if site.name == "jit" else spread
            found.extend(sites(body, inner))
        return [any(depends)] * len(equation.outvars)

    every = [True] * len(opened(jaxpr).invars)
    walk(jaxpr, every if chosen is None else chosen, visit, lambda _: False)
    return found


def trace(function: Callable[..., PyTree], *inputs: PyTree) -> Jaxpr:
    """A new trace of `function`, for which JAX's caches are not asked."""
    return jax.make_jaxpr(lambda *inputs: function(*inputs))(*inputs)


def may_jump(function: Callable[..., PyTree], *inputs: PyTree) -> bool:
    """Whether the code of `function` switches on anything that its inputs move."""

    def is_switch(site: Site) -> bool:
        if site.name == "convert_element_type":
            return not jnp.issubdtype(site.equation.params["new_dtype"], jnp.inexact)
        return site.name in _SWITCHES

    found = sites(trace(function, *inputs))
    return any(any(site.depends) and is_switch(site) for site in found)


def constants_of(jaxpr: Jaxpr) -> list[Numbers]:
    """The arrays that a traced function closes over, and the numbers in its code."""
    inner = (body for site in sites(jaxpr) for body in bodies(site.equation))
    atoms = (atom for part in (jaxpr, *inner) for atom in _operands(part))
    held = *jaxpr.consts, *(atom.val for atom in atoms if isinstance(atom, Literal))
    return [as_numbers(x) for x in held if not is_traced(x)]


def as_numbers(value: Any) -> Numbers:
    """A NumPy array, even of a random key."""
    if eqx.is_array(value) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    array = np.asarray(value)
    # A .npz file cannot name JAX's narrow types, such as bfloat16.
    return array if array.dtype.kind in "biufc" else array.astype(float)


def whole_powers(jaxpr: Jaxpr) -> int:
    """How many powers have an array of integers for their exponent."""
    powers = (site.equation for site in sites(jaxpr) if site.name == "pow")
    exponents = (cast(ShapedArray, power.invars[1].aval) for power in powers)
    return sum(jnp.issubdtype(x.dtype, jnp.integer) for x in exponents)


def reads_input(jaxpr: Jaxpr, index: int) -> bool:
    """Whether a traced function makes any use of one of its inputs."""
    return any(atom is opened(jaxpr).invars[index] for atom in _operands(jaxpr))


def _operands(jaxpr: Jaxpr) -> list[object]:
    body = opened(jaxpr)
    return [
        *(atom for equation in body.eqns for atom in equation.invars),
        *body.outvars,
    ]
