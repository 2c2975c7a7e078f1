"""A Keras model that stands for another, shares its weights and calls it in some special way."""

import inspect
from typing import Any

import keras

from tf_plugin._tf.keras_support.files import store_wrappers_as_originals
from tf_plugin._tf.keras_support.names import rename_where_names_clash
from tf_plugin._tf.keras_support.proxy import ProxyModel, innermost


class WrapperModel(ProxyModel):
    def __init__(self, original: keras.Layer, **arguments: Any) -> None:
        super().__init__(original, **arguments)
        rename_where_names_clash(WrapperModel)
        store_wrappers_as_originals()

    def _call_original(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def call(self, inputs: Any, *others: Any, training: bool | None = None, **keywords: Any) -> Any:
        with self._lending_training_state():
            outputs = self._call_original((inputs, *others), with_training(keywords, training))
        self._restore_late_weights()
        return outputs

    def save(self, filepath: Any, *arguments: Any, **keywords: Any) -> None:
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(
                "Keras cannot load a wrapper from its legacy HDF5 format. Save it as a `.keras` "
                "file, or save its `original`."
            )
        # `get_config` may raise, and Keras would call it only after emptying the file.
        self.get_config()
        super().save(filepath, *arguments, **keywords)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **keywords: Any,
    ) -> None:
        """Exports as `keras.Model.export` does, with the original's inputs as default signature."""
        if input_signature is None and (inputs := inputs_of(self)) is not None:
            input_signature = [inputs]
        super().export(filepath, format, verbose, input_signature, **keywords)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "original": keras.saving.serialize_keras_object(self.original)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        own = {"name", *inspect.signature(cls.__init__).parameters}
        # `Bidirectional` copies a layer by changing its config, and means the original's.
        changes = {name: value for name, value in config.items() if name not in own}
        stored = config["original"]
        if changes:
            stored = {**stored, "config": {**stored["config"], **changes}}
            stored.pop("shared_object_id", None)
        arguments = {name: value for name, value in config.items() if name in own}
        return cls(**{**arguments, "original": keras.saving.deserialize_keras_object(stored)})


def with_training(keywords: dict[str, Any], training: bool | None) -> dict[str, Any]:
    """Adds `training` unless it is None, which would displace a layer's default of True."""
    return keywords if training is None else {**keywords, "training": training}


def inputs_of(layer: keras.Layer) -> Any:
    layer = innermost(layer)
    if isinstance(layer, keras.Sequential):
        return getattr(layer, "inputs", [None])[0]
    return layer.input if isinstance(layer, keras.Function) else None
