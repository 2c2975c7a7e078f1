"""Named ops with a forward pass and a rule of the user's own."""

import contextlib
import contextvars
import copy
import functools
import inspect
import json
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _native
from tf_plugin._native.host_function import Form, HostFunction
from tf_plugin._native.shape_functions import ShapeFunction
from tf_plugin._tf import graphs, keras_support
from tf_plugin._tf.graphs.own_rules import trusted
from tf_plugin.gradients import _links, _numpy_forward, _override
from tf_plugin.gradients._rule_calls import Rule, composite_op

_READY_MADE = "tf_plugin>"

_registry: dict[str, "CustomOp"] = {}


class _Definition:
    """What an op shares with the copies that `bind` makes."""

    def __init__(self, name: str, forward: Callable[..., Any], shape: Any, surrogate: bool) -> None:
        self.name, self.forward, self.shape, self.surrogate = name, forward, shape, surrogate
        self.rule: Rule | None = None
        self.signature = inspect.signature(forward)
        self.attribute_names = [
            name
            for name, parameter in self.signature.parameters.items()
            if parameter.kind == parameter.KEYWORD_ONLY or isinstance(parameter.default, str)
        ]
        self.host = forward if isinstance(forward, HostFunction) else None
        self.module = getattr(forward, "__module__", None)
        if any(p.kind == p.VAR_KEYWORD for p in self.signature.parameters.values()):
            raise TypeError(f"The forward pass of {name!r} must name its attributes, not take **")

    @property
    def can_be_portable(self) -> bool:
        return self.host.has_portable_form if self.host else self.shape is None

    @property
    def supports_jit(self) -> bool:
        return self.can_be_portable or bool(self.host and not _native.placement.accelerator_type())


_watched: contextvars.ContextVar[list[_Definition] | None] = contextvars.ContextVar(
    "watched_custom_ops", default=None
)


@contextlib.contextmanager
def watching() -> Iterator[list[_Definition]]:
    """Collects the custom ops that this thread runs inside the `with` block."""
    ran: list[_Definition] = []
    token = _watched.set(ran)
    try:
        yield ran
    finally:
        _watched.reset(token)


@keras.saving.register_keras_serializable(package="tf_plugin")
class CustomOp:
    """A named op with its own gradient, as the `custom_op` decorator makes it.

    Call it as you would its forward pass, on tensors or Keras tensors, or give it to a Keras layer
    as an activation.

    Attributes:
        name: The name that it was defined with, such as `"my_project>square"`.

    Examples:
        >>> op = tf_plugin.gradients.binary_threshold
        >>> op.name
        'tf_plugin>binary_threshold'
        >>> dense = keras.layers.Dense(1, activation=op, kernel_initializer="ones")
        >>> dense(tf.constant([[-3.0], [3.0]])).numpy().tolist()
        [[0.0], [1.0]]
    """

    def __init__(self, definition: _Definition) -> None:
        self._definition = definition
        self._bound: dict[str, Any] = {}
        functools.update_wrapper(self, definition.forward, updated=())

    @property
    def name(self) -> str:
        """The name by which saved models and `override` find the op."""
        return self._definition.name

    def gradient(self, rule: Rule) -> Rule:
        """Sets the op's gradient rule. Use it as a decorator.

        Args:
            rule: A function `rule(op, *upstream)`. It gets the gradient of each output, and
                returns a gradient or `None` for each of `op.inputs`.

        Returns:
            `rule`, unchanged.

        Raises:
            ValueError: If this is a ready-made op. Use `override` to change its gradient.
        """
        if not callable(rule):
            raise TypeError(f"The rule of {self.name!r} must be a function; got {rule!r}")
        if self._definition.rule is not None and self.name.startswith(_READY_MADE):
            raise ValueError(
                f"The rule of {self.name!r} is shared by the whole process. Change it for your "
                "own code with `override` or `with_overrides`."
            )
        self._definition.rule = rule
        return rule

    def bind(self, **arguments: Any) -> "CustomOp":
        """Returns a copy of the op with some arguments fixed, for example as an activation.

        Args:
            **arguments: Arguments of the forward pass. They are saved as JSON, so they must be
                numbers, strings, or lists or dicts of those.

        Returns:
            A `CustomOp` with the same name and rule.

        Raises:
            TypeError: If the forward pass has no such parameter, or JSON cannot hold a value.

        Examples:
            >>> above_two = tf_plugin.gradients.binary_threshold.bind(threshold=2.0)
            >>> above_two([1.0, 3.0]).numpy().tolist()
            [0.0, 1.0]
        """
        self._definition.signature.bind_partial(**arguments)
        try:
            json.dumps(arguments)
        except TypeError as error:
            raise TypeError(
                f"What is bound to {self.name!r} must be numbers, strings, or lists or dicts of "
                f"them ({error}). Pass tensors and variables when calling it."
            ) from None
        bound = copy.copy(self)
        bound._bound = {**self._bound, **arguments}
        partial = functools.partial(self._definition.forward, **bound._bound)
        bound.__signature__ = inspect.signature(partial)  # type: ignore[attr-defined]
        return bound

    def layer(self, *, name: str | None = None, **arguments: Any) -> keras.Layer:
        """Makes a Keras layer that applies the op.

        Args:
            name: The layer's name.
            **arguments: Arguments to fix, as for `bind`.

        Returns:
            A layer that is called with the op's one input, or with a list of its inputs.

        Examples:
            >>> layer = tf_plugin.gradients.binary_threshold.layer(threshold=2.0)
            >>> layer(tf.constant([[1.0, 3.0]])).numpy().tolist()
            [[0.0, 1.0]]
        """
        return CustomOpLayer(self.bind(**arguments), name=name)

    def save_library(self, path: str | os.PathLike[str]) -> None:
        """Writes a shared library that defines this `c_op`, for a server without Python.

        The server loads `tf_plugin.library_path()`, then this file, then a SavedModel that has the
        op. docs/deploying.md says what else it needs.

        Args:
            path: The file to write, such as `"libsnake.so"`.

        Raises:
            TypeError: If the op was not made by `extend.c_op`.
            ValueError: If its sources or its library have changed since it was defined.
            extend.BuildError: If there is no C compiler, or a source does not compile.
            OSError: If its library is gone, or `path` cannot be written.

        Examples:
            >>> _ = open("half.c", "w").write(
            ...     "void f(const float* x, float* out, long n) { while (n--) out[n] = x[n] / 2; }"
            ... )
            >>> half = tf_plugin.extend.c_op("docs>half", "half.c", "f(x, out, n)")
            >>> half.save_library("libhalf.so")
        """
        if self._definition.host is None:
            raise TypeError(
                f"The custom op {self.name!r} is written in Python, and only a `c_op` has a "
                "library. A SavedModel needs none for an op that is written in TensorFlow."
            )
        self._definition.host.save_library(path)

    def get_config(self) -> dict[str, Any]:
        # The arguments are one JSON string, so that Keras does not search them for objects.
        arguments = json.dumps(self._bound)
        return {"name": self.name, "arguments": arguments, "defined_in": self._definition.module}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CustomOp":
        if config["name"] not in _registry:
            module = config["defined_in"]
            cure = "run the code that defines it" if module == "__main__" else f"`import {module}`"
            raise ValueError(f"The custom op {config['name']!r} is not defined: {cure} first.")
        return _registry[config["name"]].bind(**json.loads(config["arguments"]))

    def __repr__(self) -> str:
        return f"<custom op {self.name!r}>"

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        definition = self._definition
        if definition.host and not keywords and self._can_skip_recording(arguments):
            return definition.host(*arguments, **self._bound)
        if any(map(keras.backend.is_keras_tensor, [*arguments, *keywords.values()])):
            return self._call_symbolically(arguments, keywords)
        call = definition.signature.bind(*arguments, **{**self._bound, **keywords})
        call.apply_defaults()
        attributes = {name: call.arguments[name] for name in definition.attribute_names}
        if definition.host:
            call.arguments.update(definition.host.convert(call.arguments))
        inputs = _convert_inputs(call, attributes)
        if (ran := _watched.get()) is not None:
            ran.append(definition)

        active = graphs.current_interceptor()
        overridden = active is not None and active.wants(self.name)
        in_tensorflow = definition.shape is None and definition.host is None
        if definition.rule is None and in_tensorflow and not overridden:
            return graphs.autographed(definition.forward)(*call.args, **call.kwargs)
        with graphs.not_intercepting():
            form = definition.host.form_for(inputs) if definition.host else None
            result = self._forward(call, form)
        rule = definition.rule or (form and form.rule) or _missing_rule
        op = composite_op(self.name, inputs, tf.nest.flatten(result), attributes, rule)
        outputs = active.on_op(op) if active and overridden else None
        if outputs is None:
            link = _links.Link(graphs.with_tensors(op, inputs, ()), rule, {}, True)
            outputs = _links.connect(link, op.outputs, custom=True)
        outputs = outputs or op.outputs
        # Packing takes longer than a small op.
        if isinstance(result, tf.Tensor):
            return outputs[0]
        return tf.nest.pack_sequence_as(result, outputs)

    def _can_skip_recording(self, arguments: tuple[Any, ...]) -> bool:
        """Whether this is an eager call on tensors, which nothing will differentiate."""
        definition = self._definition
        return (
            len(arguments) + len(definition.attribute_names) == len(definition.signature.parameters)
            and all(isinstance(argument, tf.Tensor) for argument in arguments)
            and tf.executing_eagerly()
            and not graphs.tape_is_recording()
            and graphs.current_interceptor() is None
            and _watched.get() is None
        )

    def _forward(self, call: inspect.BoundArguments, form: Form | None) -> Any:
        definition = self._definition

        def run() -> Any:
            if form:
                return form.forward(*call.args, **call.kwargs)
            if definition.shape is not None:
                result = _numpy_forward.run(definition.forward, definition.shape, call)
            else:
                result = graphs.autographed(definition.forward)(*call.args, **call.kwargs)
            # Each output must be a new tensor, and the forward pass may have returned an input.
            return tf.nest.map_structure(lambda y: tf.raw_ops.Identity(input=y), result)

        result, variables = graphs.run_unrecorded(run)
        if variables:
            raise ValueError(
                f"The forward pass of {self.name!r} reads the variable {variables[0].name!r}, "
                "which would get no gradient. Pass it as an input."
            )
        return result

    def _call_symbolically(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = self._definition.signature.bind_partial(*arguments, **keywords)
        leading = len(list(filter(keras.backend.is_keras_tensor, call.args)))
        if leading == 0 or not all(map(keras.backend.is_keras_tensor, call.args[:leading])):
            raise TypeError(f"Keras tensors must be the first arguments of {self.name!r}")
        names = list(self._definition.signature.parameters)[leading:]
        fixed = {**dict(zip(names, call.args[leading:], strict=False)), **call.kwargs}
        inputs = call.args[0] if leading == 1 else list(call.args[:leading])
        return CustomOpLayer(self.bind(**fixed))(inputs)


@keras.saving.register_keras_serializable(package="tf_plugin")
class CustomOpLayer(keras_support.CheckedLayer):
    def __init__(self, op: CustomOp, **layer_arguments: Any) -> None:
        super().__init__(**layer_arguments)
        self.op = op
        self.supports_jit = op._definition.supports_jit
        host = op._definition.host
        self.supports_masking = host.keeps_shape if host else op.name.startswith(_READY_MADE)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > 1:
            raise TypeError(
                f"A layer of {self.op.name!r} takes its inputs as one list, as in `layer([a, b])`"
            )
        return super().__call__(*arguments, **keywords)

    def call(self, inputs: Any) -> Any:
        return self.op(*inputs) if isinstance(inputs, list | tuple) else self.op(inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "op": self.op.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CustomOpLayer":
        return cls(**{**config, "op": CustomOp.from_config(config["op"])})


def custom_op(
    name: str,
    *,
    numpy: bool = False,
    shape: Callable[..., Any] | None = None,
    surrogate: bool = False,
) -> Callable[[Callable[..., Any]], CustomOp]:
    """Defines a new op from a Python function. Use it as a decorator.

    The decorated function is the forward pass. Its keyword-only parameters, and those whose
    default is a string, are attributes, which the rule reads with `op.get_attr`. The other
    parameters are inputs. Only inputs get gradients, so pass variables as inputs.

    Give the op a rule with its `gradient` decorator. Without a rule, an op that is written in
    TensorFlow has the gradient of its forward pass.

    Args:
        name: A name of the form `"my_project>square"`. Saved models find the op by this name.
        numpy: Whether the forward pass takes and returns NumPy arrays. If so, give `shape`.
        shape: A function that is called like the forward pass, with a `tf.TensorShape` in place of
            each input. For each output it returns a shape, if the output has the first input's
            dtype, or else a `tf.TensorSpec`.
        surrogate: Whether the rule differs from the true derivative on purpose. If so, `check`
            does not compare it with finite differences.

    Returns:
        A decorator that turns the forward pass into a `CustomOp`.

    Raises:
        ValueError: If `name` has another form or another module has defined it, or if only one of
            `numpy` and `shape` is given.
        TypeError: If the forward pass takes `**kwargs`.

    Examples:
        >>> @tf_plugin.gradients.custom_op("docs>square")
        ... def square(x, *, scale=1.0):
        ...     return scale * x * x
        >>> @square.gradient
        ... def _(op, upstream):
        ...     return 2 * op.get_attr("scale") * op.inputs[0] * upstream
        >>> x = tf.Variable(3.0)
        >>> with tf.GradientTape() as tape:
        ...     y = square(x, scale=2.0)
        >>> float(y), float(tape.gradient(y, x))
        (18.0, 12.0)
    """
    if not isinstance(name, str) or not all(name.partition(">")):
        raise ValueError(f'`name` must have the form "my_project>my_op"; got {name!r}')
    shape_function = None if shape is None else ShapeFunction(name, shape)
    if numpy != (shape is not None):
        raise ValueError("`numpy=True` and a `shape` function go together")

    def define(forward: Callable[..., Any]) -> CustomOp:
        op = CustomOp(_Definition(name, forward, shape_function, surrogate))
        # The same module may define it again, as when a notebook cell is run twice.
        other = _registry.get(name, op)._definition.module
        if other != op._definition.module and "__main__" not in (other, op._definition.module):
            raise ValueError(f"The custom op {name!r} is already defined in {other}")
        _registry[name] = op
        _override.custom_op_types.add(name)
        return op

    return define


def _convert_inputs(call: inspect.BoundArguments, attributes: dict[str, Any]) -> list[tf.Tensor]:
    """Makes tensors of the inputs in `call`. Plain numbers follow the dtype of the first."""
    inputs: list[tf.Tensor] = []

    def convert(value: Any) -> tf.Tensor:
        inputs.append(tf.convert_to_tensor(value, dtype_hint=inputs[0].dtype if inputs else None))
        return inputs[-1]

    for name, value in call.arguments.items():
        if call.signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL:
            call.arguments[name] = tuple(map(convert, value))
        elif name not in attributes:
            if value is None:
                raise TypeError(
                    f"The input `{name}` must be a tensor; got None. To make it an attribute, "
                    "make it keyword-only."
                )
            call.arguments[name] = convert(value)
    return inputs


@trusted
def _missing_rule(op: Any, *upstream: Any) -> Any:
    message = f"The custom op {op.type!r} has no rule. Give it one with `.gradient`."
    definition = _registry[op.type]._definition
    if definition.surrogate and definition.host and definition.host.has_portable_form:
        message += " It is a surrogate, so its `portable` function cannot stand in for `backward`."
    if not graphs.exporting():
        raise LookupError(message)
    # A SavedModel stores every rule, so this one fails only if the loaded model runs it. XLA drops
    # assertions, and gets NaN.
    checks = graphs.require(False, message)
    return [
        x * graphs.after(checks, tf.cast(math.nan, x.dtype))
        if graphs.is_differentiable(x)
        else None
        for x in op.inputs
    ]
