"""The native op of a region, with its gradient, XLA kernel and vectoriser."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._regions import compiler
from tf_plugin._regions.axis_table import AXIS_TABLE, axes_in
from tf_plugin._regions.derivative import differentiate
from tf_plugin._regions.finder import Region
from tf_plugin._regions.program import Claim, Program, decode
from tf_plugin._regions.table import TABLE
from tf_plugin._tf import graphs


def run(
    program: Program,
    outputs: Sequence[int],
    claims: Mapping[int, Claim],
    inputs: Sequence[tf.Tensor],
    dtype: tf.DType,
    output_dtypes: Sequence[tf.DType] | None = None,
) -> list[tf.Tensor]:
    region, dtypes = program.encode(outputs, claims), output_dtypes or [dtype] * len(outputs)
    return list(_OP.native(inputs, T=dtype, Tout=dtypes, region=region))


def replacement(region: Region, claims: Mapping[int, Claim]) -> graphs.Replacement:
    def emit(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        dtypes = [output.dtype for output in region.outputs]
        with tf.device(region.ops[0].device):
            return run(region.program, region.output_nodes, claims, inputs, region.dtype, dtypes)

    return graphs.Replacement(region.ops, region.inputs, region.outputs, emit)


def portable(
    program: Program, outputs: Sequence[int], inputs: Sequence[tf.Tensor], dtype: tf.DType
) -> list[tf.Tensor]:
    """Computes a program's outputs in stock ops, with truth values as 0 and 1."""
    tensors: list[tf.Tensor] = []
    for node in program.nodes:
        if node.op == "input":
            result = inputs[node.detail]
        elif node.op == "constant":
            result = tf.constant(node.constant, dtype)
        elif node.op in AXIS_TABLE:
            result = AXIS_TABLE[node.op].portable(tensors[node.operands[0]], axes_in(node.detail))
        else:
            entry, operands = TABLE[node.op], [tensors[operand] for operand in node.operands]
            truths = [tf.not_equal(operand, 0) for operand in operands[: entry.truth_operands]]
            result = entry.portable(*truths, *operands[entry.truth_operands :])
        tensors.append(tf.cast(result, dtype))
    return [tensors[output] for output in outputs]


def warn_of_unused(backends: Sequence[str]) -> None:
    if backends:
        warnings.warn(
            f"The element-wise backends {list(backends)} are not used off the CPU, where stock "
            "ops run instead. To use them, run on the CPU with jit_compile=False.",
            stacklevel=3,
        )


def _gradient(op: Any, *upstream: Any) -> list[tf.Tensor | None]:
    """Computes the gradient as another region, which recomputes the forward values."""
    program, outputs, _ = decode(tf.compat.as_str(op.get_attr("region")))
    inputs, own_inputs = list(op.inputs), list(program.inputs)
    sources = [
        index
        for number, index in enumerate(own_inputs)
        if inputs[number].dtype.is_floating and graphs.needs_gradient(op, number)
    ]
    seeds = []
    for output, given in zip(outputs, upstream, strict=True):
        if given is not None and given.dtype.is_floating:
            seeds.append((output, program.input()))
            inputs.append(tf.convert_to_tensor(given))
    dtype = tf.as_dtype(op.get_attr("T"))
    gradients = differentiate(program, seeds, set(sources), dtype)
    found = [index for index in sources if index in gradients]
    results = [gradients[index].index for index in found]
    dtypes = [inputs[program.nodes[index].detail].dtype for index in found]
    tensors = run(program, results, {}, inputs, dtype, dtypes) if found else []
    return list(map(dict(zip(found, tensors, strict=True)).get, own_inputs))


def _has_no_backend(*_: tf.Tensor, region: str, **__: Any) -> bool:
    """Whether no backend claims any of the region, so that XLA may fuse it with its neighbours."""
    return not decode(region).backends


def _lower(*inputs: tf.Tensor, **attributes: Any) -> list[tf.Tensor]:
    program, outputs, backends = decode(attributes["region"])
    warn_of_unused(backends)
    results = portable(program, outputs, inputs, attributes["T"])
    return list(map(tf.cast, results, attributes["Tout"]))


def _map_over_rows(
    declared: _native.NativeOp, op: Any, inputs: Sequence[_native.Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    """Vectorises the stock ops, or loops if that would pass over a backend."""
    options = _native.attributes_of(op)

    def row(function: Any, i: tf.Tensor) -> list[tf.Tensor]:
        return list(function([tf.gather(x, i) if varies else x for x, varies in inputs]))

    if _has_no_backend(**options):
        lower = functools.partial(row, lambda values: _lower(*values, **options))
        return tf.vectorized_map(lower, tf.range(iterations))
    call = functools.partial(declared.native, **options)
    dtypes = [output.dtype for output in op.outputs]
    return tf.map_fn(functools.partial(row, call), tf.range(iterations), fn_output_signature=dtypes)


def _vectorize(
    declared: _native.NativeOp, op: Any, inputs: Sequence[_native.Batched], iterations: tf.Tensor
) -> list[tf.Tensor]:
    """Gives every input the same rank, with the loop's axis first."""
    # These ops change a value's rank, which would move the loop's axis.
    if any(name in op.get_attr("region") for name in (b"drop_axes", b"insert_axes")):
        return _map_over_rows(declared, op, inputs, iterations)
    if any(tensor.shape.rank is None for tensor in op.inputs):
        raise ValueError("vectorized_map needs to know the rank of each input of a fused region")
    region, rank = op.get_attr("region"), max(tensor.shape.rank for tensor in op.inputs)
    aligned = []
    for original, (value, varies) in zip(op.inputs, inputs, strict=True):
        value = value if varies else value[None]
        # Repeat the input, or its gradient would be summed over the loop.
        if b"sum_to" in region and not varies:
            value = tf.repeat(value, iterations, 0)
        aligned.append(value[(slice(None), *[None] * (rank - original.shape.rank))])
    options = _native.attributes_of(op)
    outputs = []
    for original, output in zip(op.outputs, declared.native(aligned, **options), strict=True):
        shape = tf.shape(output)[output.shape.rank - original.shape.rank :]
        rows = tf.reshape(
            output, tf.concat([tf.shape(output)[:1] if output.shape.rank else [1], shape], 0)
        )
        outputs.append(tf.broadcast_to(rows, tf.concat([[iterations], shape], 0)))
    return outputs


# `fuse` chooses the form itself, since a region that is not fused keeps its original ops.
_OP = _native.NativeOp("FusedElementwise", _lower, _gradient, _vectorize, xla_fuses=_has_no_backend)
compiler.lend()
