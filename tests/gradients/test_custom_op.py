import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.gradients.contexts import every_run, gradient
from tests.gradients.user_ops import polar, square
from tests.processes import run_python
from tf_plugin import portable
from tf_plugin.gradients import CustomOp, custom_op, original, override

X = tf.constant([-1.0, 2.0])


@every_run
def test_attributes_and_binding(run):
    assert square(X, scale=2.0).numpy().tolist() == [2, 8]
    assert run(square, X).numpy().tolist() == [-7, 14]
    assert run(square.bind(scale=2.0), X).numpy().tolist() == [-14, 28]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize("make", [tf.Variable, keras.Variable])
def test_a_variable_is_an_input_and_never_a_silent_constant(make, wrap):
    variable = make(np.float32([-1, 2]))
    with tf.GradientTape() as tape:
        output = wrap(lambda: square(variable))()
    assert tape.gradient(output, variable).numpy().tolist() == [-7, 14]

    closed = custom_op("tests>closed")(lambda x: x * variable)
    closed.gradient(lambda op, upstream: upstream)
    with pytest.raises(ValueError, match=r"would get no gradient. Pass it as an input"):
        wrap(closed)(X)


@every_run
def test_lists_of_inputs_structures_of_outputs_and_python_control_flow(run):
    @custom_op("tests>spread")
    def spread(*values):
        total = tf.add_n(values)
        if total[0] < 0:
            total = -total
        return {"sign": tf.cast(total > 0, tf.int32), "total": total, "unused": values[0]}

    spread.gradient(lambda op, sign, total, unused: [total + unused] * len(op.inputs))
    assert spread(X, X)["total"].numpy().tolist() == [2, -4]
    assert run(lambda x: spread(x, x, x)["total"], X).numpy().tolist() == [3, 3]


@every_run
def test_without_a_rule_it_has_its_own_gradient_and_can_be_overridden(run):
    cube = custom_op("tests>cube")(lambda x: x**3)
    assert run(cube, X).numpy().tolist() == [3, 12]
    with override({"tests>cube": lambda op, g: g, "user>square": lambda op, g: -original(op, g)}):
        assert run(lambda x: cube(x) + square(x), X).numpy().tolist() == [8, -13]


@every_run
def test_numpy_with_two_outputs(run):
    x, y = tf.constant([3.0]), tf.constant([4.0])
    np.testing.assert_allclose(polar(x, y), [[5], [np.arctan(4 / 3)]])
    np.testing.assert_allclose(run(lambda x: sum(polar(x, y)), x), [3 / 5 - 4 / 25], rtol=1e-6)
    traced = tf.function(polar).get_concrete_function(*[tf.TensorSpec([None, 3])] * 2)
    assert traced.outputs[1].shape.as_list() == [None, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_numpy_mistakes_are_named_and_inputs_are_safe(wrap):
    @custom_op("tests>careless", numpy=True, shape=lambda x, *, keep: x)
    def careless(x, *, keep):
        x *= 2
        return x[:keep]

    x = tf.constant([1.0, 2.0])
    assert wrap(careless)(x, keep=2).numpy().tolist() == [2, 4]
    assert x.numpy().tolist() == [1, 2]
    with pytest.raises(Exception, match=r"careless' returned shapes \[\(1,\)\]"):
        wrap(careless)(x, keep=1)
    with pytest.raises(LookupError, match="careless' has no rule"):
        gradient(wrap(careless.bind(keep=2)), x)
    with pytest.raises(ValueError, match="cannot be made portable"), portable():
        careless(x, keep=2)


def test_a_shape_function_may_mix_shapes_and_specs_of_unknown_size():
    @custom_op("tests>found", numpy=True, shape=lambda x, _: (x, tf.TensorSpec([None], tf.int64)))
    def found(x, test="signbit"):
        return -x, np.flatnonzero(getattr(np, test)(x))

    for function in (found, tf.function(found)):
        assert [y.numpy().tolist() for y in function(X)] == [[1, -2], [0]]


def test_a_shape_function_that_gets_the_wrong_rank_is_named():
    columns = custom_op("tests>columns", numpy=True, shape=lambda x: [x[1]])(lambda x: x.sum(0))
    with pytest.raises(ValueError, match=r"'tests>columns' failed on inputs of shape \(3,\)"):
        columns(tf.ones(3))


def test_a_layer_of_several_inputs_takes_a_list():
    layer, x = custom_op("tests>times")(lambda a, b: a * b).layer(), tf.constant([[3.0]])
    assert layer([x, x]) == 9
    with pytest.raises(TypeError, match=r"as one list, as in `layer\(\[a, b\]\)`"):
        layer(x, x)


@pytest.mark.slow
def test_reloads_with_its_gradient_in_a_new_process(tmp_path):
    inputs = keras.Input([1])
    hidden = keras.layers.Dense(1, square.bind(scale=2.0), kernel_initializer="ones")(inputs)
    model = keras.Model(inputs, square(square.layer(scale=0.5)(hidden), scale=3.0))
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "exported", verbose=False)
    numpy_model = keras.Model(inputs, polar(inputs, inputs)[0])
    numpy_model.save(tmp_path / "numpy.keras")
    with pytest.raises(ValueError, match="'user>polar' runs in NumPy, so it cannot be exported"):
        numpy_model.export(tmp_path / "refused", verbose=False)
    script = """
import sys, numpy as np, pytest, tensorflow as tf
from tests.gradients.contexts import gradient
x, expected = np.float32([[1]]), 14 * (3.5 * 2) * (21 * 2)
exported = tf.saved_model.load("exported")
assert gradient(exported.serve, x) == expected and "tf_plugin" not in sys.modules

import keras, tf_plugin
with pytest.raises(Exception, match="'user>square' is not defined: `import tests.gradients.user_"):
    keras.saving.load_model("model.keras")
assert "tests.gradients.user_ops" not in sys.modules
import tests.gradients.user_ops
model = keras.saving.load_model("model.keras")
assert model(x) == 12 and gradient(model, x) == expected
assert keras.saving.load_model("numpy.keras").predict(x) == np.float32(2**0.5)
"""
    run_python("-c", script, cwd=tmp_path)


def test_bad_definitions_and_bindings():
    with pytest.raises(ValueError, match="my_project>my_op"):
        custom_op("Relu")
    with pytest.raises(ValueError, match="go together"):
        custom_op("tests>a", numpy=True)
    with pytest.raises(ValueError, match=r"already defined in tests.gradients.user_ops"):
        custom_op("user>square")(lambda x: x)
    with pytest.raises(TypeError, match="size"):
        square.bind(size=2)
    with pytest.raises(TypeError, match="Pass tensors and variables when calling"):
        square.bind(scale=X)
    with pytest.raises(ValueError, match="run the code that defines it"):
        CustomOp.from_config({"name": "a>b", "arguments": "{}", "defined_in": "__main__"})
