"""Loops that XLA's CPU back end compiles into one kernel.

XLA runs a loop operation by operation unless it judges the loop small, and for a small
state that dispatch is most of the time. JAX 0.12 judges our loops small by itself.
JAX 0.10, the last release for Python 3.11, needs the `xla_cpu_small_call` attribute,
and fails to compile if the marked code holds an operation that its kernel emitter
lacks. `vmap` and `grad` create such operations after we have traced, so the loop is
wrapped in a call primitive that decides when it is lowered.

An `Operation` would not do, as it is dissolved by differentiation, and the loops of a
gradient need the mark too. The primitive borrows JAX's private rules for calls. That is
safe because it is used on that one finished release series only.
"""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.core import eval_jaxpr
from jax.extend import core, linear_util
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir
from jaxtyping import Array, Bool, PyTree

from .jaxprs import Jaxpr, Site, sites
from .platform import NEEDS_HINT

Carry = TypeVar("Carry")
Stacked = TypeVar("Stacked")

# From this many elements XLA hands reductions to a library that a kernel cannot call.
_LARGE = 4096

# Operations that only hold others or move no data, and those the emitter knows.
_STRUCTURAL = frozenset(
    """
    closed_call cond custom_jvp_call custom_linear_solve dynamic_update_slice
    fracjax_kernel jit name remat2 reshape scan stop_gradient while
    """.split()
)
_EMITTABLE = frozenset(
    """
    abs acos acosh add add_any and argmax argmin asin asinh atan atan2 atanh
    bitcast_convert_type broadcast_in_dim cbrt ceil clamp complex concatenate conj
    convert_element_type copy cos cosh cumsum digamma div dynamic_slice eq eq_to erf
    erfc exp exp2 expm1 floor gather ge gt imag integer_pow iota is_finite le le_to
    lgamma log log1p logistic lt lt_to max min mul ne neg not or pad pow real reduce_and
    reduce_max reduce_min reduce_or reduce_precision reduce_prod reduce_sum rem rev
    round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin
    sinh slice split sqrt square squeeze stack sub tan tanh tile transpose unstack xor
    """.split()
)


def scan(
    body: Callable[[Carry, PyTree], tuple[Carry, Stacked]],
    init: Carry,
    xs: PyTree = None,
    length: int | None = None,
) -> tuple[Carry, Stacked]:
    """`lax.scan`, with the same results."""
    return _as_kernel(lambda: lax.scan(body, init, xs, length))


def while_loop(
    goes_on: Callable[[Carry], Bool[Array, ""]],
    body: Callable[[Carry], Carry],
    init: Carry,
) -> Carry:
    """`lax.while_loop`, with the same results."""
    return _as_kernel(lambda: lax.while_loop(goes_on, body, init))


def _as_kernel(loop: Callable[[], Carry]) -> Carry:
    if not NEEDS_HINT:
        return loop()
    closed, shapes = jax.make_jaxpr(loop, return_shape=True)()
    run = linear_util.wrap_init(
        lambda *consts: eval_jaxpr(closed.jaxpr, consts),
        debug_info=closed.jaxpr.debug_info.with_unknown_names(),
    )
    outputs = _kernel_primitive().bind(*closed.consts, subfuns=(run,))
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


@functools.cache
def _kernel_primitive() -> core.Primitive:
    jax_core, ad, partial_eval = (
        importlib.import_module(f"jax._src.{name}")
        for name in ("core", "interpreters.ad", "interpreters.partial_eval")
    )
    primitive = jax_core.CallPrimitive("fracjax_kernel")
    primitive.def_impl(jax_core.call_impl)
    for rules in (partial_eval.dce_rules, partial_eval.partial_eval_jaxpr_custom_rules):
        rules[primitive] = rules[jax_core.call_p]
    transpose = functools.partial(ad.call_transpose_fancy, primitive)
    ad.fancy_transposes[primitive] = transpose
    mlir.register_lowering(primitive, _lower)
    return primitive


def _lower(
    context: mlir.LoweringRuleContext,
    *operands: ir.Value,
    call_jaxpr: Jaxpr,
    **_: object,
) -> Sequence[ir.Value]:
    def plain_call(*operands: ir.Value) -> Any:
        return mlir.core_call_lowering(
            context, *operands, name="fracjax_loop", call_jaxpr=call_jaxpr
        )

    if call_jaxpr.outvars and _can_mark(context) and _emittable(call_jaxpr):
        return _marked_call(context, plain_call, operands)
    return plain_call(*operands)


def _can_mark(context: mlir.LoweringRuleContext) -> bool:
    """Whether this is code for one CPU, and needs nothing beyond its operands."""
    module = context.module_context
    implicit = context.const_lowering or context.dim_var_values
    on_cpu = tuple(module.platforms) == ("cpu",)
    return on_cpu and _per_device(module.axis_context) and not implicit


def _per_device(axes: Any) -> bool:
    """Whether XLA has nothing to partition: one device, or a full `shard_map`."""
    if hasattr(axes, "manual_axes"):
        return axes.manual_axes == set(axes.mesh.axis_names)
    return getattr(axes, "num_devices", None) == 1


def _marked_call(
    context: mlir.LoweringRuleContext,
    emit_body: Callable[..., Sequence[ir.Value]],
    operands: Sequence[ir.Value],
) -> list[ir.Value]:
    """Emit a function and a marked call of it.

    XLA aborts the process if a kernel has a parameter that nothing reads. So the
    operands travel as one tuple, with a spare member that is handed straight back.
    """
    module = context.module_context
    spare: Any = mlir.ir_constant(np.int32(0))
    packed = stablehlo.tuple([spare, *operands])
    results = [mlir.aval_to_ir_type(module, aval) for aval in context.avals_out]
    signature = ir.FunctionType.get([packed.type], [spare.type, *results])
    kernel = func.FuncOp(
        "fracjax_kernel", signature, visibility="private", ip=module.ip
    )
    module.symbol_table.insert(kernel)
    with ir.InsertionPoint(kernel.add_entry_block()):
        (argument,) = kernel.arguments
        members = range(1 + len(operands))
        echo, *parts = (stablehlo.get_tuple_element(argument, i) for i in members)
        func.ReturnOp([echo, *emit_body(*parts)])
    call = func.CallOp(kernel, [packed])
    hints = {"xla_cpu_small_call": "true", "inlineable": "false"}
    call.attributes["mhlo.frontend_attributes"] = mlir.ir_attribute(hints)
    return list(call.results)[1:]


def _emittable(jaxpr: Jaxpr) -> bool:
    return all(map(_emittable_site, sites(jaxpr)))


def _emittable_site(site: Site) -> bool:
    equation, name = site.equation, site.name
    if "operation" in equation.params:
        return equation.params["operation"].fits_kernel
    if name in _STRUCTURAL:
        return True
    inputs, outputs = (
        [getattr(variable.aval, "shape", ()) for variable in variables]
        for variables in (equation.invars, equation.outvars)
    )
    if name == "dot_general":
        return _is_simple_product(*inputs, *outputs)
    if name.startswith("scatter"):
        # XLA turns one at a single place, as in `y.at[0].set(1)`, into a plain write.
        return math.prod(inputs[1][:-1]) == 1 and math.prod(outputs[0]) < _LARGE
    if name.startswith(("reduce_", "arg", "cum")):
        return name in _EMITTABLE and math.prod(inputs[0]) < _LARGE
    in_loop = not {"scan", "while"}.isdisjoint(site.within)
    return name in _EMITTABLE and not (in_loop and math.prod(outputs[0]) >= _LARGE)


def _is_simple_product(*shapes: tuple[int, ...]) -> bool:
    """Whether it is small, and at most a matrix and two vectors take part."""
    return sum(map(len, shapes)) <= 4 and max(map(math.prod, shapes)) < _LARGE
