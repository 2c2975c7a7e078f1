"""Usage: python -m tests.stored.write FOLDER. Writes what users store, and the values it gives.

A release that changes a format adds a folder. A folder that exists is never written again.
"""

import functools
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tests.contract.calls import call, ramp, valid_calls, variables_of
from tests.extend import ops as c_ops
from tf_plugin import addons, bayes, elementwise, gradients, image, optimizers, raw_ops, trees

INPUTS = [
    tf.constant([["a", "b", "new"], ["b", "", ""]]),
    tf.constant([[-1, 0, 0], [-1, -2, -2]]),
    tf.constant(ramp(2, 4, 4, 1)),
]
IMAGE_INPUTS = [INPUTS[2], tf.constant([[[0.2, 0.2, 0.5, 0.6]]] * 2)]
PHOTOS = np.linspace(0, 1, 32, dtype=np.float32).reshape(2, 4, 4, 1) ** 2
TARGETS, LINE = ramp(2, 1), ramp(4, 2)
TEXTS = ["(sum left: (a) right: (b))", "(c)"]


def model_of_every_layer():
    words, parents = keras.Input((3,), dtype="string"), keras.Input((3,), dtype="int32")
    pictures = keras.Input((4, 4, 1))
    h = keras.layers.Embedding(4, 2)(trees.Vocabulary(["a", "b"])(words))
    for layer in (trees.ChildSumTreeLSTM(2), trees.NaryTreeLSTM(2), trees.TopDownTreeLSTM(2)):
        h = layer(h, parents)
    h = trees.TreeRNN(keras.layers.SimpleRNNCell(2))(h, parents)
    transforms = keras.layers.Dense(8, kernel_initializer="zeros")(keras.layers.Flatten()(pictures))
    transforms += np.float32([0.9, 0.1, 0, 0, 1, 0.2, 0, 0])
    warped = image.SpatialTransformer()(
        [image.RandomWarp(rotation=0.1, seed=1)(pictures), transforms]
    )
    features = [trees.RootState()(h, parents), trees.TreePooling("max")(h, parents)]
    features.append(gradients.BinaryThreshold()(keras.layers.Flatten()(warped)))
    head = keras.Sequential([keras.Input((20,)), keras.layers.Dense(1, "gelu")])
    outputs = elementwise.fuse(head)(keras.layers.Concatenate()(features))
    model = keras.Model([words, parents, pictures], outputs)
    model.compile(optimizers.PSGLD(0.01, data_size=2, prior_stddev=1.0, seed=1), "mse")
    return model


@keras.saving.register_keras_serializable("stored")
def doubled(op, upstream):
    return 2 * gradients.original(op, upstream)


def model_of_own_ops():
    inputs = keras.Input((2,))
    h = keras.layers.Dense(3, "silu")(keras.layers.Dense(3, c_ops.cube)(inputs))
    outputs = c_ops.repeat(c_ops.term.layer(scale=0.5, power=3)(h), times=3)
    return gradients.with_overrides(keras.Model(inputs, outputs), {keras.activations.silu: doubled})


def value_and_slope(model):
    x = tf.constant(LINE)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    return np.concatenate([y, tape.gradient(y, x)], 1)


def model_of_images():
    pictures, boxes = keras.Input((4, 4, 1)), keras.Input((1, 4))
    augment = image.RandomWarp(
        output_size=(2, 3),
        crop_area=(0.5, 1),
        crop_ratio=(0.75, 1.5),
        rotation=(0.1, 0.3),
        antialias=True,
        bounding_box_format="rel_xywh",
        min_visibility=0.2,
    )
    warped = augment({"images": pictures, "boxes": boxes}, training=True, seed=3)
    turned = image.rotate(warped["images"], 0.2, "bicubic")
    flat = [keras.layers.Flatten()(x) for x in (turned, warped["boxes"])]
    return keras.Model([pictures, boxes], keras.layers.Concatenate()(flat))


def model_of_addons():
    pictures = keras.Input((4, 4, 1))
    h = image.RandomWarp(output_size=(4, 6), letterbox=True, normalize=(0.5, 0.25))(pictures)
    h = addons.layers.WeightNormalization(keras.layers.Conv2D(2, 1), data_init=False)(h)
    h = addons.layers.AdaptiveAveragePooling2D(2)(addons.layers.InstanceNormalization()(h))
    h = keras.layers.Reshape((4, 2))(h)
    potentials = keras.layers.Flatten()(addons.layers.CRF(2)(h)[1])
    model = keras.Model(pictures, keras.layers.Dense(1, addons.activations.mish)(potentials))
    model.compile(addons.optimizers.AdamW(0.01, 0.1), addons.losses.PinballLoss(0.3))
    return model


def save_model_of_text(path):
    """Saves a model that parses its input. Returns what its `serve` gives for `TEXTS`."""
    edges, parents = keras.Input((), dtype="string"), keras.Input((), dtype="int32")
    x = keras.layers.Embedding(4, 2)(trees.Vocabulary(["left", "right"])(edges))
    h = trees.ChildSumTreeLSTM(2)(x, parents)
    model = keras.Model([edges, parents], trees.RootState()(h, parents))

    def serve(texts):
        batch = trees.decode(texts, "tree-sitter", edges=True)
        return model([batch["edges"].flat_values, trees.flat_parents(batch["parents"])])

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(path), verbose=False)
    return serve(TEXTS)


def save_further_attributes(path):
    """Saves what `valid_calls` leaves at its default. Returns what its `run` gives."""

    @tf.function(input_signature=[])
    def run():
        record = ['{"id": 7, "ast": {"type": "sum", "children": [{"type": "a"}, {"type": "b"}]}}']
        parents = trees.decode(record, "json", tree_key="ast", label_key="type")["parents"]
        angles = elementwise.fuse(lambda y, x: -tf.atan2(y, x))(tf.constant(LINE), LINE[::-1])
        totals = raw_ops.ApplyFusedUpdate(
            **{"variables": [], "inputs": [LINE[0]], "seed": 0, "step": 0, "totals": 1},
            regions="region 2\ninput\nreduce_sum 1 0\noutput 1\n",
            jobs="update 1\njob float32\nrun 0 x0 > +\n",
        )
        results = parents.flat_values, angles, totals
        return tf.concat([tf.cast(tf.reshape(x, [-1]), tf.float32) for x in results], 0)

    root = tf.Module()
    root.run = run
    tf.saved_model.save(root, path)
    return run()


def line(sampler=None):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(sampler, "mse")
    if sampler:
        sampler.build(model.trainable_weights)
    return model


def weighted_run(directory):
    """With the default prior on raw units, learned parameters and a likelihood function."""
    inputs = keras.Input((2,))
    hidden = keras.layers.Dense(3, "tanh")(inputs)
    model = keras.Model(inputs, [keras.layers.Dense(1)(hidden), keras.layers.Dense(1)(hidden)])
    data = 100 * LINE + 7, [50 * LINE[:, :1] ** 2, LINE[:, 1:]]
    likelihoods = ["student_t", lambda y, output: -abs(y - output)]
    options = {"warmup": 100, "steps": 20, "draws": 4, "chains": 2, "jit_compile": False}
    posterior = bayes.sample(
        model, *data, likelihoods, sample_weight=np.arange(1, 5), directory=directory, **options
    )
    mean, stddev = posterior.predict(data[0])
    return [*mean, stddev[0]]


def chains():
    samplers = optimizers.SGLD, optimizers.PSGLD, optimizers.SGHMC
    return [line(sampler(0.01, data_size=4, seed=2)) for sampler in samplers]


def checkpoint_of(models):
    return tf.train.Checkpoint(models=models, samplers=[model.optimizer for model in models])


def after_a_step(model, x, y):
    model.train_on_batch(x, y)
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()])


def main(folder):
    folder.mkdir()
    keras.utils.set_random_seed(0)
    expected = {}

    model = model_of_every_layer()
    after_a_step(model, INPUTS, TARGETS)
    model.save(folder / "model.keras")
    expected["keras"] = model(INPUTS)
    expected["keras state"] = np.concatenate([np.ravel(v) for v in model.optimizer.variables])

    model = model_of_images()
    model.save(folder / "images.keras")
    expected["images"] = model(IMAGE_INPUTS)

    models = chains()
    for each in models:
        after_a_step(each, LINE, LINE[:, :1])
    checkpoint_of(models).write(folder / "checkpoint")
    expected["checkpoint"] = [after_a_step(each, LINE, LINE[:, :1]) for each in models]

    samples = optimizers.PosteriorSamples(burn_in=0, thin=1, directory=folder / "posterior")
    models[0].fit(LINE, LINE[:, :1], epochs=2, callbacks=[samples], verbose=0)
    expected["posterior"] = samples.predict(LINE).mean

    model = model_of_own_ops()
    model.save(folder / "own_ops.keras")
    expected["own ops"] = value_and_slope(model)

    model = line(optimizers.fuse(keras.optimizers.AdamW(0.01, clipnorm=1.0)))
    after_a_step(model, LINE, LINE[:, :1])
    model.save(folder / "fused.keras")
    expected["fused"] = after_a_step(model, LINE, LINE[:, :1])

    model = model_of_addons()
    after_a_step(model, PHOTOS, TARGETS)
    model.save(folder / "addons.keras")
    expected["addons"] = after_a_step(model, PHOTOS, TARGETS)

    options = {"warmup": 100, "steps": 20, "draws": 4, "chains": 2, "directory": folder / "bayes"}
    expected["bayes"] = bayes.sample(line(), LINE, LINE[:, :1] ** 2, **options).predict(LINE)

    expected["weighted"] = weighted_run(folder / "weighted")

    expected["text"] = save_model_of_text(folder / "text")

    expected["attributes"] = save_further_attributes(folder / "attributes")

    root, calls = tf.Module(), valid_calls()
    root.state = [variable for arguments in calls.values() for variable in variables_of(arguments)]
    root.calls = {
        name: tf.function(functools.partial(call, name, arguments), input_signature=[])
        for name, arguments in calls.items()
    }
    tf.saved_model.save(root, folder / "saved_model")
    for name, function in root.calls.items():
        expected[name] = np.concatenate([np.ravel(result) for result in function()])
    np.savez(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
