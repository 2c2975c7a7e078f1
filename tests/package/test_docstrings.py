"""Every public name has a docstring that is enough by itself. Pytest runs the examples."""

import inspect
import re

import pytest

import tf_plugin
from tests.package.test_public_api import ONLY_RETURNED

AREAS = [
    value
    for name, value in vars(tf_plugin).items()
    if inspect.ismodule(value) and name in tf_plugin.__all__ and name != "raw_ops"
]
ADDONS = [getattr(tf_plugin.addons, name) for name in tf_plugin.addons.__all__]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (tf_plugin, *AREAS, tf_plugin.optimizers.v1, *ADDONS)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def undocumented(function, doc):
    parameters = inspect.signature(function).parameters
    arguments = doc.partition("Args:")[2]
    described = set(re.findall(r"(?m)^\s+\**(\w+):", arguments))
    return [name for name in parameters if name not in {"self", "cls", *described}]


def returns_nothing(function):
    return inspect.signature(function).return_annotation in (None, "None")


def own_methods(cls):
    """Those that the package adds to what Keras, TensorFlow or Python already describe."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tf_plugin")]
    inherited = {name for base in cls.__mro__ if base not in ours for name in vars(base)}
    names = {name for base in ours for name in vars(base) if name[0] != "_"} - inherited
    methods = {name: getattr(cls, name) for name in sorted(names - {"get_config", "from_config"})}
    return {name: method for name, method in methods.items() if inspect.isroutine(method)}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_summary_its_arguments_its_result_and_an_example(name):
    value = PUBLIC[name]
    doc = inspect.cleandoc(value.__doc__)
    assert re.match(r".+\.\n\n", doc), "The summary is one line"
    assert re.search(r"(?s)Examples:\n.*>>> ", doc)
    if not inspect.isclass(value):
        assert undocumented(value, doc) == []
        assert "Returns:" in doc or returns_nothing(value)
        return
    made_by_users = value.__name__ not in ONLY_RETURNED and not issubclass(value, tuple | Exception)
    if made_by_users:
        assert undocumented(value.__init__, doc) == []
    for method_name, method in own_methods(value).items():
        doc = inspect.getdoc(method) or ""
        assert doc, method_name
        assert undocumented(method, doc) == [], method_name
        assert "Returns:" in doc or returns_nothing(method), method_name
