"""One declaration for each native op, which ties it to everything else that TensorFlow needs."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin._native import form
from tf_plugin._native.attributes import attribute_names
from tf_plugin._native.loader import libraries
from tf_plugin._native.lowering import register_lowering
from tf_plugin._native.vectorizing import Batched, converter_of
from tf_plugin._tf import graphs, private

DECLARED: dict[str, "NativeOp"] = {}


@dataclasses.dataclass(eq=False)
class NativeOp:
    """Making one registers the op's XLA kernel, gradient and vectoriser. Calling it picks a form.

    `portable` and the two predicates take the op's inputs by position, then its attributes by name.
    """

    name: str  # As in `REGISTER_OP`.
    # The same mathematics in stock ops. An op that updates variables has none here, because its
    # portable form needs the variables and not their handles. It compiles for the CPU alone.
    portable: Callable[..., Any] | None = None
    # As for `tf.RegisterGradient`. None says that the op has no gradient.
    gradient: Callable[..., Any] | None = None
    # Takes this declaration, then what a `Vectorizer` does. Without one, `vectorized_map` loops.
    vectorize: Callable[["NativeOp", Any, Sequence[Batched], tf.Tensor], Any] | None = None
    # The positions of the large inputs. Eagerly, the op runs where they are.
    data: Sequence[int] = (0,)
    # Whether it handles only indices, which TensorFlow keeps on the host anyway.
    on_the_host: bool = False
    # Whether it takes strings. It then has neither a portable form nor an XLA kernel.
    reads_text: bool = False
    # The name of an input whose value XLA must know, because it sets a shape.
    constant_input: str | None = None
    # Whether XLA does better by fusing the portable form, even on the CPU.
    xla_fuses: Callable[..., bool] | None = None
    # Whether a call must take the portable form although there is a kernel.
    must_be_portable: Callable[..., bool] | None = None

    def __post_init__(self) -> None:
        DECLARED[self.name] = self
        # The generated wrapper that takes inputs by position has the name in snake case.
        wrappers = {name.replace("_", ""): value for name, value in vars(libraries.ops).items()}
        self.native: Callable[..., Any] = wrappers[self.name.lower()]
        if not self.reads_text:
            register_lowering(self.name, self.portable, self.constant_input, self.xla_fuses)
        if self.gradient is None:
            tf.no_gradient(self.name)
        else:
            tf.RegisterGradient(self.name)(self.gradient)
        if self.vectorize is not None:
            rule = functools.partial(self.vectorize, self)
            private.pfor.RegisterPFor(self.name)(converter_of(rule))

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """Keywords that are not attributes of the op are hints for the portable form."""
        if self.portable is not None and not self._has_a_kernel_for(inputs, keywords):
            return self.portable(*inputs, **keywords)
        attributes = {name: keywords[name] for name in attribute_names(self.name) & keywords.keys()}
        if not self.on_the_host:
            return self.native(*inputs, **attributes)
        with form.on_the_host():
            return self.native(*inputs, **attributes)

    def _has_a_kernel_for(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> bool:
        if self.on_the_host:
            return form.native_allowed()
        if self.xla_fuses and graphs.tracing_for_xla() and self.xla_fuses(*inputs, **keywords):
            return False
        if self.must_be_portable and self.must_be_portable(*inputs, **keywords):
            return False
        return form.use_native(self.name, data=[inputs[index] for index in self.data])
