"""A Keras model that stands for another, shares its weights and calls it in some special way."""

from typing import Any

import keras


class WrapperModel(keras.Model):
    original: keras.Layer

    def __init__(self, original: keras.Layer, **arguments: Any) -> None:
        # The original casts its own inputs.
        super().__init__(**{**arguments, "autocast": False})
        self.original = original
        self.built = inputs_of(original) is not None

    def build(self, input_shape: Any) -> None:
        self.built = True  # The original builds itself when it is called.

    def get_build_config(self) -> Any:
        # Keras restores the optimizer of a built model only, and may build the original late.
        return super().get_build_config() or ({"input_shape": None} if self.built else None)

    def compute_output_spec(self, inputs: Any, *others: Any, **keywords: Any) -> Any:
        return self.original(inputs, *others, **keywords)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """The original has set the masks of the outputs."""

    def save(self, *arguments: Any, **keywords: Any) -> None:
        self.get_config()  # Keras empties the file before it asks, and this may refuse.
        super().save(*arguments, **keywords)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **keywords: Any,
    ) -> None:
        """As Keras's, with the original's inputs as the default signature."""
        if input_signature is None and (inputs := inputs_of(self.original)) is not None:
            input_signature = [inputs]
        super().export(filepath, format, verbose, input_signature, **keywords)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "original": keras.saving.serialize_keras_object(self.original)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        original = keras.saving.deserialize_keras_object(config["original"])
        return cls(**{**config, "original": original})


def inputs_of(layer: keras.Layer) -> Any:
    if isinstance(layer, keras.Sequential):
        return getattr(layer, "inputs", [None])[0]
    return layer.input if isinstance(layer, keras.Function) else None
