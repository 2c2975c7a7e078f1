"""The forward pass and the rule of a `c_op`, in each of its forms."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native.c_calls.parsing import is_real
from tf_plugin._native.host_function import Form, HostFunction
from tf_plugin._native.shape_functions import ShapeFunction
from tf_plugin._tf.graphs.own_rules import sum_to_shape, trusted
from tf_plugin.extend import _c_function_op, _portable_form
from tf_plugin.extend._build import AnyPath
from tf_plugin.extend._interface import Interface, OpCall, numbered

# The dtypes that each dtype of a C function holds exactly.
_HOLDS = {
    tf.float32: {tf.float32, tf.float16, tf.bfloat16},
    tf.float64: {tf.float64, tf.float32, tf.float16, tf.bfloat16},
}


def _as(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Even a `tf.cast` that does nothing takes longer than a small op."""
    return tensor if tensor.dtype is dtype else tf.cast(tensor, dtype)


def _known(sizes: Sequence[Any]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


class ForwardAndBackward(HostFunction):
    def __init__(
        self,
        name: str,
        module: str,
        interface: Interface,
        shape: ShapeFunction | None,
        defaults: Mapping[str, Any],
        portable: Callable[..., Any] | None,
        surrogate: bool,
        save_library: Callable[[AnyPath], None],
    ) -> None:
        self._name, self._interface, self._shape = name, interface, shape
        self._defaults = dict(defaults)
        self._inputs = list(interface.inputs.values())
        # The first input that names no dtype decides that of the function and of the result.
        self._lead = next((i for i, x in enumerate(self._inputs) if x.dtype is None), None)
        self._narrowest = min(interface.forward, key=lambda dtype: dtype.size)
        self._is_plain = not (shape or defaults or any(x.by_value for x in self._inputs))
        self.keeps_shape = shape is None and sum(not x.by_value for x in self._inputs) == 1
        read = {x.name for call in interface.calls for x in call.arrays}
        self._reads_output = not read.isdisjoint(numbered("output"))
        parameter = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [parameter(each, parameter.POSITIONAL_OR_KEYWORD) for each in interface.inputs]
            + [parameter(k, parameter.KEYWORD_ONLY, default=v) for k, v in defaults.items()]
        )
        self.__module__, self.__name__ = module, name.rpartition(">")[2]
        self.__doc__ = f"Calls the C function `{interface.forward[self._narrowest].text}`."
        self.save_library = save_library
        self.has_portable_form = portable is not None
        in_stock_ops, stock_rule = functools.partial(self._forward, portable), None
        # A surrogate's `backward` is not what differentiating would give.
        if self.has_portable_form and not surrogate:
            named = {name for call in interface.calls for name in call.gradient_of}
            places = [i for i, x in enumerate(self._inputs) if x.name in named or not named]
            stock_rule = _portable_form.rule_of(in_stock_ops, list(defaults), places)
        self._in_stock_ops = Form(in_stock_ops, stock_rule)
        self._in_c = Form(self._call_c, self._rule if interface.backward else stock_rule)

    def convert(self, arguments: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        for name, value in arguments.items():
            if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
                raise TypeError(
                    f"The custom op {self._name!r} takes `{name}` as a dense tensor; got a "
                    f"{type(value).__name__}. Call it on the tensor's values."
                )
        own = (arguments[each.name] for each in self._inputs if each.dtype is None)
        first = next((value.dtype for value in own if hasattr(value, "dtype")), None)
        wide = first == "float64" and tf.float64 in self._interface.forward
        hint = tf.float64 if wide else self._narrowest
        return {
            name: tf.convert_to_tensor(arguments[name], dtype_hint=dtype or hint)
            for name, _, dtype in self._inputs
            if arguments[name] is not None
        }

    def form_for(self, inputs: Sequence[tf.Tensor]) -> Form:
        if self.has_portable_form and not _native.use_native("CFunction", data=inputs):
            return self._in_stock_ops
        return self._in_c

    def _call_c(self, /, *inputs: tf.Tensor, **attributes: Any) -> Any:
        if self._is_plain and not attributes:  # Preparing would take as long as a small op.
            dtype = inputs[0].dtype
            call = self._interface.forward.get(dtype)
            if call and all(each.dtype is dtype for each in inputs):
                return self._launch(call, inputs, [], [], [dtype])[0]
        return self._forward(None, *inputs, **attributes)

    def _forward(
        self, portable: Callable[..., Any] | None, /, *inputs: tf.Tensor, **attributes: Any
    ) -> Any:
        """Runs `portable`, or without it the C function."""
        attributes = self._defaults | attributes
        if len(attributes) > len(self._defaults):  # An input is bound, and also given.
            self.__signature__.bind(*inputs, **attributes)
        attributes = self._checked(attributes)
        dtype, values = self._prepare(inputs, attributes if portable is None else {})
        call = self._interface.forward[dtype]

        def run(shapes: list[Any], dtypes: list[tf.DType]) -> list[tf.Tensor]:
            if portable is None:
                return self._run(call, values, shapes, dtypes)
            # Floats are widened as they are for C, and integers keep their own dtype.
            pairs = zip(self._inputs, inputs, strict=True)
            given = [x if variable.dtype else values[variable.name] for variable, x in pairs]
            known = list(map(_known, shapes)) or [
                functools.reduce(tf.broadcast_static_shape, (x.shape for x in inputs))
            ]
            specs = list(map(tf.TensorSpec, known, dtypes))
            return _portable_form.run(self._name, portable, given, attributes, specs)

        own = dtype if self._lead is None else inputs[self._lead].dtype
        if self._shape is None:
            (output,) = run([], [dtype])
            return _as(output, own)
        declared = self._shape.traced(inputs, attributes, len(call.outs))
        plain = inputs[0].dtype if self._lead is None else dtype
        shapes, dtypes = [x.sizes for x in declared], [x.dtype or plain for x in declared]
        results = []
        for output, each in zip(run(shapes, dtypes), declared, strict=True):
            output.set_shape(_known(each.sizes))
            results.append(output if each.dtype or self._lead is None else _as(output, own))
        return results[0] if len(results) == 1 else tuple(results)

    @trusted
    def _rule(self, op: Any, *upstream: Any) -> list[tf.Tensor | None]:
        attributes = self._checked({name: op.get_attr(name) for name in self._defaults})
        dtype, values = self._prepare(op.inputs, attributes)
        outputs = op.outputs
        if self._reads_output and self._lead is not None and op.inputs[self._lead].dtype != dtype:
            # The op's outputs were rounded to a narrower dtype, which could ruin the gradient.
            wide = [_as(x, dtype) if i == self._lead else x for i, x in enumerate(op.inputs)]
            outputs = tf.nest.flatten(self._call_c(*wide, **attributes))
        for index, (output, given) in enumerate(zip(outputs, upstream, strict=True)):
            # A backward function sees every float in its own dtype.
            seen = dtype if output.dtype.is_floating else output.dtype
            values[f"output{index}"] = _as(output, seen)
            values[f"upstream{index}"] = (
                tf.zeros_like(output, dtype) if given is None else _as(given, seen)
            )
        gradients: dict[str, tf.Tensor] = {}
        for call in (calls[dtype] for calls in self._interface.backward):
            gradients.update(zip(call.gradient_of, self._gradients(call, values), strict=True))
        return [gradients.get(each.name) for each in self._inputs]

    def _gradients(self, call: OpCall, values: dict[str, Any]) -> list[tf.Tensor]:
        inputs = [values[name] for name in call.gradient_of]
        if self._shape is not None:
            shapes = [
                x.shape.as_list() if x.shape.is_fully_defined() else tf.shape(x, tf.int32)
                for x in inputs
            ]
            gradients = self._run(call, values, shapes, [x.dtype for x in inputs])
            for gradient, x in zip(gradients, inputs, strict=True):
                gradient.set_shape(x.shape)
            return gradients
        gradients = self._run(call, values, [], [call.dtype] * len(inputs))
        arrays = [each.name for each in self._interface.forward[call.dtype].arrays]
        return [
            gradient if arrays == [name] else sum_to_shape(gradient, values[name])
            for name, gradient in zip(call.gradient_of, gradients, strict=True)
        ]

    def _checked(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        declared = self._interface.attributes
        return {name: declared[name].checked(x, self._name) for name, x in attributes.items()}

    def _prepare(
        self, inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any]
    ) -> tuple[tf.DType, dict[str, Any]]:
        """Chooses the function's dtype, and gives each variable as the kernel takes it."""
        dtype = self._narrowest
        if self._lead is not None and inputs[self._lead].dtype in self._interface.forward:
            dtype = inputs[self._lead].dtype
        values: dict[str, Any] = {}
        for name, value in attributes.items():
            values |= self._interface.attributes[name].tensors(value, dtype)
        for variable, value in zip(self._inputs, inputs, strict=True):
            wanted = variable.dtype or dtype
            if value.dtype is not wanted and value.dtype != wanted:
                if variable.dtype is not None or value.dtype not in _HOLDS[dtype]:
                    raise TypeError(
                        f"The custom op {self._name!r} takes `{variable.name}` as {wanted.name}; "
                        f"got {value.dtype.name}"
                    )
                value = tf.cast(value, wanted)
            if variable.by_value:
                if value.shape.rank:
                    raise ValueError(
                        f"The custom op {self._name!r} takes `{variable.name}` by value, so it "
                        f"must be a scalar; got shape {value.shape}"
                    )
                value = value if is_real(variable) else _as(value, tf.int64)
            values[variable.name] = value
        return dtype, values

    def _run(
        self, call: OpCall, values: dict[str, Any], shapes: list[Any], dtypes: list[tf.DType]
    ) -> list[tf.Tensor]:
        arrays = [values[each.name] for each in call.arrays]
        scalars = [values[each.name] for each in call.scalars]
        if call.pointees:
            given = [x.dtype for x in arrays] + dtypes
            for each, dtype in zip([*call.arrays, *call.outs], given, strict=True):
                call.check_pointer(each.name, dtype)
        shapes = [tf.convert_to_tensor(sizes, tf.int32) for sizes in shapes]
        return self._launch(call, arrays, scalars, shapes, dtypes)

    def _launch(
        self, call: OpCall, arrays: Any, scalars: Any, shapes: Any, dtypes: list[tf.DType]
    ) -> list[tf.Tensor]:
        return _c_function_op.run(
            arrays,
            scalars,
            shapes,
            T=call.dtype,
            Tout=dtypes,
            op_name=self._name,
            function=call.key,
            defined_in=self.__module__,
        )
