"""What the package replaces in TensorFlow and Keras, and for how long.

A site is a dotted path from a name in `private`, `tf` or `keras`. It may end in a `[key]`. Patches
reach every thread, so each one acts as the stock value does on whatever is not the package's.
"""

import functools
import inspect
import re
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import private

GEOMETRIC_LAYERS = "Perspective", "Rotation", "Shear", "Translation", "Zoom"

# All of `keras.activations` but `linear`, which runs no op.
ACTIVATIONS = (
    *("celu", "elu", "exponential", "gelu", "glu", "hard_shrink", "hard_sigmoid", "hard_silu"),
    *("hard_tanh", "leaky_relu", "log_sigmoid", "log_softmax", "mish", "relu", "relu6", "selu"),
    *("sigmoid", "silu", "soft_shrink", "softmax", "softplus", "softsign", "sparse_plus"),
    *("sparse_sigmoid", "sparsemax", "squareplus", "tanh", "tanh_shrink", "threshold"),
)


def activation_sites(name: str, backend: str) -> list[str]:
    """The function that computes it, and the operation that a Functional model holds for it."""
    operation = name.title().replace("_", "")
    usual = [f"{backend}.nn.{name}", f"keras_nn.{operation}.call"]
    return {
        "relu": ["keras_activations.ReLU.static_call", *usual],
        "mish": ["keras_activations.Mish.static_call"],
        "tanh": [f"{backend}.numpy.tanh", "keras_numpy.Tanh.call"],
        "exponential": [f"{backend}.numpy.exp", "keras_numpy.Exp.call"],
    }.get(name, usual)


def backend() -> str:
    """The start of the sites in Keras's backend, which differs between its releases."""
    return "keras_backend.ops" if hasattr(private.keras_backend, "ops") else "keras_backend"


BACKENDS = "keras_backend.ops", "keras_backend"

SITES = {
    "from `import tf_plugin` on": [
        # Keeps the traces for the CPU apart from those for an accelerator, if there is one.
        "function_context.make_function_context",
        # `vectorized_map` would drop the gradients of our rules in a loaded SavedModel.
        "pfor._pfor_converter_registry[PartitionedCall]",
        "pfor._pfor_converter_registry[StatefulPartitionedCall]",
    ],
    "from the first gradient rule in a graph on, since graphs outlive scopes": [
        # `vectorized_map` would drop the gradient of our markers.
        "pfor._pfor_converter_registry[IdentityN]",
        "pfor._create_op",
    ],
    "from the first wrapped model on": [
        # They rename a wrapper whose name clashes with its original's.
        "keras_function.map_graph",
        "keras.Sequential._is_layer_name_unique",
        # They store a wrapper's weights where its original's would be.
        "saving_lib._save_container_state",
        "saving_lib._load_container_state",
    ],
    "from the first `trees.dataset` for a strategy on": [
        # Keras would average the replicas' batches to learn their shapes.
        "keras.Model._maybe_symbolic_build",
    ],
    "from the first export of a value that int8 cannot hold on": [
        # It refuses such a model, which would otherwise fail only when it is run.
        "lite_calibrator.Calibrator.__init__",
    ],
    "from the first `accelerate` on": [
        "keras.Model.__call__",
        "keras.Model.compute_loss",
        "keras.Model.export",
        "keras.optimizers.Optimizer.apply",
    ],
    "while an accelerated model is being traced": [
        # These run as they are, and note what their ops compute.
        *(
            f"{backend}.{name}"
            for backend in BACKENDS
            for name in (
                *("numpy.einsum", "numpy.matmul", "nn.batch_normalization", "nn.conv"),
                *("nn.dot_product_attention", "nn.moments"),
            )
        ),
        "tf.nn.experimental.stateless_dropout",
        "tf.nn.sparse_softmax_cross_entropy_with_logits",
        "keras.layers.Softmax.call",
        "keras.layers.MultiHeadAttention._compute_causal_mask",
        "keras.layers.GroupQueryAttention._compute_causal_mask",
        # TensorFlow would not prune a loop that was traced and then replaced.
        "keras.layers.RNN.inner_loop",
        # For `explain`, it notes the name scope of each layer.
        "keras.Operation.__call__",
    ],
    "from `optimizers.v1.export()` on": [
        # TensorFlow's aliases make two module objects of `train`.
        "tf.compat.v1.train.PSGLDOptimizer",
        "v1_train.PSGLDOptimizer",
    ],
    "while a gradient scope is open": [
        # Where ops are run, traced and recorded.
        "pywrap_tfe.TFE_Py_FastPathExecute",
        "execute.execute",
        "op_def_library._apply_op_helper",
        "execute.record_gradient",
        "record.record_operation",
        "array_ops.record",
        # Where ops are not the user's, or belong to another thread or a custom gradient.
        "imperative_grad.imperative_grad",
        "gradients_util._GradientsHelper",
        "pfor.PFor.convert",
        "mirrored_run._MirroredReplicaThread.__init__",
        "custom_gradient._eager_mode_decorator",
        "custom_gradient._graph_mode_decorator",
        # Where functions are cached, traced and called.
        "function_context.make_function_context",
        "tracing_compilation._create_concrete_function",
        "concrete_function.ConcreteFunction._call_flat",
    ],
    "while a gradient scope has a rule for an activation, as that of `guided_backprop` does": [
        "keras.layers.PReLU.call",
        *(
            site
            for backend in BACKENDS
            for name in ACTIVATIONS
            for site in activation_sites(name, backend)
        ),
    ],
    "between `image.patch_tensorflow()` and `unpatch_tensorflow()`": [
        "tf_ops._gradient_registry._registry[ImageProjectiveTransformV3]",
        "pfor._pfor_converter_registry[ImageProjectiveTransformV3]",
        "gen_image_ops.pywrap_tfe",
        "gen_image_ops._execute",
        *(f"keras.layers.Random{name}.supports_jit" for name in GEOMETRIC_LAYERS),
    ],
}

# From the stock value, or None where there is none, to the value that replaces it.
Replace = Callable[[Any], Any]
_ABSENT = object()


@functools.cache
def locate(site: str) -> tuple[Any, str]:
    """The module, class or table that holds the site, and the site's name in it."""
    if not any(site in sites for sites in SITES.values()):
        raise ValueError(f"{site} is not listed in {__name__}")
    root, *between, name = re.findall(r"\w+", site)
    try:
        start = {"keras": keras, "tf": tf}.get(root) or getattr(private, root)
        return functools.reduce(getattr, between, start), name
    except AttributeError as error:
        raise private.missing(site) from error


def _inherited(cls: type, name: str) -> Callable[..., Any]:
    """The method that follows the class's, which a subclass's other bases may come before."""

    @functools.wraps(getattr(cls, name))
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(super(cls, self), name)(*arguments, **keywords)

    return method


class Patch:
    """One change, which can be applied and undone any number of times."""

    def __init__(self, site: str, replace: Replace, adds: bool = False) -> None:
        """`adds` says that the site need not exist yet."""
        self._owner, self._name = locate(site)
        is_table = isinstance(self._owner, dict)
        own = self._owner if is_table else vars(self._owner)
        self._stock = own.get(self._name, _ABSENT)
        # A class gives a static method as a plain function, and may inherit the name.
        stock = self._stock if is_table else getattr(self._owner, self._name, _ABSENT)
        if stock is _ABSENT and not adds:
            raise private.missing(site)
        if self._stock is _ABSENT and isinstance(self._owner, type) and inspect.isfunction(stock):
            stock = _inherited(self._owner, self._name)
        self._ours = replace(None if stock is _ABSENT else stock)

    def apply(self) -> None:
        self._set(self._ours)

    def undo(self) -> None:
        self._set(self._stock)

    def _set(self, value: Any) -> None:
        if isinstance(self._owner, dict):
            if value is _ABSENT:
                self._owner.pop(self._name, None)
            else:
                self._owner[self._name] = value
        elif value is not _ABSENT:
            setattr(self._owner, self._name, value)
        elif self._name in vars(self._owner):
            delattr(self._owner, self._name)


def unconverted(function: Any) -> Callable[..., Any]:
    """Has AutoGraph call it as it calls Keras: as it is, and with conversion still on inside."""
    function.autograph_info__ = None
    return function


def wrap_for_good(site: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function by `wrapper`, which gets the stock function as its first argument."""

    def replace(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(stock, *arguments, **keywords)

        return unconverted(wrapped)

    Patch(site, replace).apply()


class SharedPatches:
    """Patches that are in place for as long as anything holds them.

    If an interrupt cuts `hold` or `release` short, the next call of either finishes its work.
    """

    def __init__(self, replacements: Callable[[], Mapping[str, Replace]]) -> None:
        self._replacements = replacements
        self._lock = threading.RLock()
        self._holders: weakref.WeakSet[Any] = weakref.WeakSet()
        self._patches: list[Patch] = []
        self._complete = False

    def hold(self, holder: Any) -> None:
        with self._lock:
            self._holders.add(holder)
            if self._complete:
                return
            # They are made again each time, since another library may have patched a site since.
            self._patches = self._patches or [Patch(*x) for x in self._replacements().items()]
            for patch in self._patches:
                patch.apply()
            self._complete = True

    def release(self, holder: Any) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self._holders:
                return
            self._complete = False
            for patch in self._patches:
                patch.undo()
            self._patches = []


class Overlay:
    """A module with some of its names replaced."""

    def __init__(self, module: Any, **replacements: Any) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
