"""Released names and signatures never change, so public_api.txt may only be added to."""

import difflib
import functools
import inspect
from pathlib import Path

import tf_plugin
from tf_plugin.elementwise import _explanation, _fused_function, _fused_keras, _verify
from tf_plugin.gradients import _check, _override, _scoped_model
from tf_plugin.nn import _explain

# Their constructors are not public.
ONLY_RETURNED = {
    "BackendError",
    "BuildError",
    "ConvergenceWarning",
    "CustomOp",
    "Explanation",
    "Posterior",
    "Report",
    "Stream",
    "Verification",
}
UNNAMED_RESULTS = {
    "scope of override": _override.Scope,
    "model of with_overrides": _scoped_model.OverriddenModel,
    "row of Report": _check.ContextRow,
    "function of fuse": _fused_function.FusedFunction,
    "model of fuse": _fused_keras.FusedModel,
    "row of Explanation": _explanation.Row,
    "row of Verification": _verify.Result,
    "result of explain": _explain.Report,
    "row of explain": _explain.Row,
}


def signature(function):
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        # Python 3.10 would describe Keras's `__new__` instead.
        function = functools.partial(function.__init__, None)
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def members(cls):
    """Those that the package gives it, as methods, properties or annotated fields."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("tf_plugin")]
    found = {}
    for base in reversed(own):
        found |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    return {name: value for name, value in found.items() if not name.startswith("_")}


def describe(path, value, made_by_users=True):
    yield f"{path}{signature(value) if made_by_users else ''}"
    for member, attribute in members(value).items() if inspect.isclass(value) else ():
        attribute = getattr(attribute, "__func__", attribute)
        yield f"{path}.{member}{signature(attribute) if callable(attribute) else ''}"


def listing(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from listing(value)
        else:
            yield from describe(f"{module.__name__}.{name}", value, name not in ONLY_RETURNED)
    for name, cls in UNNAMED_RESULTS.items() if module is tf_plugin else ():
        yield from describe(f"<{name}>", cls, made_by_users=False)


def test_signatures_are_as_listed():
    listed = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    changes = list(difflib.unified_diff(listed, list(listing(tf_plugin)), n=0, lineterm=""))
    assert not changes, "\n".join(changes)


def test_nothing_is_exported_by_accident():
    areas = list(filter(inspect.ismodule, (getattr(tf_plugin, x) for x in tf_plugin.__all__)))
    for module in (tf_plugin, *areas, tf_plugin.optimizers.v1):
        assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)
