"""Lets a wrapper have its original's name, unless both are in one model."""

import functools
from collections.abc import Iterable
from typing import Any

from tf_plugin._tf import patches, private


@functools.cache
def rename_where_names_clash(renamable: Any) -> None:
    """Patches Keras to rename a wrapper whose name clashes with another in a model.

    The patches are permanent, but act only where Keras would otherwise raise an error.
    """

    def renamed_any(operations: Iterable[Any]) -> bool:
        members = list(dict.fromkeys(operations))
        taken = {each.name for each in members if not isinstance(each, renamable)}
        wrappers = [each for each in members if isinstance(each, renamable)]
        before = [each.name for each in wrappers]
        for wrapper in wrappers:
            while wrapper.name in taken:
                wrapper.name += "_wrapped"
            taken.add(wrapper.name)
        return before != [each.name for each in wrappers]

    def map_graph_again(map_graph: Any, inputs: Any, outputs: Any) -> Any:
        try:
            return map_graph(inputs, outputs)
        except ValueError:
            if not renamed_any(
                node.operation for node in private.keras_function._build_map(inputs, outputs)[0]
            ):
                raise
        return map_graph(inputs, outputs)

    def is_unique_now(is_unique: Any, model: Any, layer: Any) -> bool:
        return is_unique(model, layer) or (
            renamed_any([*model._layers, layer]) and is_unique(model, layer)
        )

    patches.wrap_for_good("keras_function.map_graph", map_graph_again)
    patches.wrap_for_good("keras.Sequential._is_layer_name_unique", is_unique_now)
