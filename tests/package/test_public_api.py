"""Released names and signatures never change, so public_api.txt may only be added to."""

import inspect
from pathlib import Path

import tf_plugin


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def listing(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from listing(value)
            continue
        plain_error = inspect.isclass(value) and value.__init__ is ValueError.__init__
        yield f"{path}{'' if plain_error else signature(value)}"
        for member, attribute in vars(value).items() if inspect.isclass(value) else ():
            attribute = getattr(attribute, "__func__", attribute)
            if not member.startswith("_"):
                yield f"{path}.{member}{signature(attribute) if callable(attribute) else ''}"


def test_signatures_are_as_listed():
    assert (
        list(listing(tf_plugin))
        == Path(__file__).with_name("public_api.txt").read_text().splitlines()
    )


def test_nothing_is_exported_by_accident():
    areas = [
        value for value in map(vars(tf_plugin).get, tf_plugin.__all__) if inspect.ismodule(value)
    ]
    for module in (tf_plugin, *areas, tf_plugin.optimizers.v1):
        assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)
