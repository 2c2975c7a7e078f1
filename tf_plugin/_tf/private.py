"""The private modules, classes and functions that the package imports from TensorFlow and Keras.

Each is looked up when it is first used. So if a release moves one, only the features that need it
fail, and the error says which name is missing. private_attributes.txt lists the attributes.
"""

import pkgutil
from typing import Any

import keras
import tensorflow as tf

PRIVATE_NAMES = {
    "keras_activations": "keras.src.activations.activations",
    "keras_backend": "keras.src.backend",
    "stateless_scope": "keras.src.backend.common.stateless_scope",
    "in_symbolic_scope": "keras.src.backend.common.symbolic_scope.in_symbolic_scope",
    "keras_random": "keras.src.backend.tensorflow.random",
    "AutocastScope": "keras.src.backend.common.AutocastScope",
    "keras_function": "keras.src.ops.function",
    "keras_nn": "keras.src.ops.nn",
    "keras_numpy": "keras.src.ops.numpy",
    "get_global_attribute": "keras.src.backend.common.global_state.get_global_attribute",
    "make_default_seed": "keras.src.random.seed_generator.make_default_seed",
    "saving_lib": "keras.src.saving.saving_lib",
    "data_adapters": "keras.src.trainers.data_adapters",
    "data_adapter_utils": "keras.src.trainers.data_adapters.data_adapter_utils",
    "keras_tracking": "keras.src.utils.tracking",
    "to_snake_case": "keras.src.utils.naming.to_snake_case",
    "v1_train": "tensorflow.compat.v1.train",
    "AutoTrackable": "tensorflow.python.trackable.autotrackable.AutoTrackable",
    "tf_convert": "tensorflow.python.autograph.impl.api.tf_convert",
    "op_def_pb2": "tensorflow.core.framework.op_def_pb2",
    "ag_ctx": "tensorflow.python.autograph.core.ag_ctx",
    "pywrap_tf_session": "tensorflow.python.client.pywrap_tf_session",
    "lite_calibrator": "tensorflow.lite.python.optimize.calibrator",
    "structured_function": "tensorflow.python.data.ops.structured_function",
    "mirrored_run": "tensorflow.python.distribute.mirrored_run",
    "backprop": "tensorflow.python.eager.backprop",
    "backprop_util": "tensorflow.python.eager.backprop_util",
    "eager_context": "tensorflow.python.eager.context",
    "eager_core": "tensorflow.python.eager.core",
    "execute": "tensorflow.python.eager.execute",
    "forwardprop_util": "tensorflow.python.eager.forwardprop_util",
    "imperative_grad": "tensorflow.python.eager.imperative_grad",
    "concrete_function": "tensorflow.python.eager.polymorphic_function.concrete_function",
    "function_context": "tensorflow.python.eager.polymorphic_function.function_context",
    "function_type_utils": "tensorflow.python.eager.polymorphic_function.function_type_utils",
    "tracing_compilation": "tensorflow.python.eager.polymorphic_function.tracing_compilation",
    "record": "tensorflow.python.eager.record",
    "tf_config": "tensorflow.python.framework.config",
    "func_graph": "tensorflow.python.framework.func_graph",
    "tf_kernels": "tensorflow.python.framework.kernels",
    "op_def_library": "tensorflow.python.framework.op_def_library",
    "op_def_registry": "tensorflow.python.framework.op_def_registry",
    "tf_ops": "tensorflow.python.framework.ops",
    "array_ops": "tensorflow.python.ops.array_ops",
    "control_flow_util": "tensorflow.python.ops.control_flow_util",
    "custom_gradient": "tensorflow.python.ops.custom_gradient",
    "gen_image_ops": "tensorflow.python.ops.gen_image_ops",
    "gradients_util": "tensorflow.python.ops.gradients_util",
    "handle_data_util": "tensorflow.python.ops.handle_data_util",
    "pfor": "tensorflow.python.ops.parallel_for.pfor",
    "pfor_loop": "tensorflow.python.ops.parallel_for.control_flow_ops._pfor_impl",
    "pywrap_tfe": "tensorflow.python.pywrap_tfe",
    "save_context": "tensorflow.python.saved_model.save_context",
    "var_key": "tensorflow.python.training.optimizer._var_key",
    "xplane_pb2": "tensorflow.tsl.profiler.protobuf.xplane_pb2",
    "tf_decorator": "tensorflow.python.util.tf_decorator",
}


def __getattr__(name: str) -> Any:
    if name not in PRIVATE_NAMES:
        raise AttributeError(f"{name!r} is not listed in {__name__}")
    path = PRIVATE_NAMES[name]
    try:
        globals()[name] = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise missing(path) from error
    return globals()[name]


def missing(path: str) -> ImportError:
    """The error for a private name that the installed TensorFlow and Keras do not have."""
    return ImportError(
        f"This feature of tf_plugin needs the private name `{path}`, which TensorFlow "
        f"{tf.__version__} with Keras {keras.__version__} does not have. Upgrade tf_plugin, or "
        "install an earlier Keras."
    )
