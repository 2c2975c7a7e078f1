"""One valid call of each raw op."""

import inspect

import numpy as np
import tensorflow as tf

from tests.addons import crf_contract
from tests.extend import ops as c_ops
from tests.image import augmenting, filter_contract
from tests.nn import calls as layer_calls
from tf_plugin import raw_ops

_VARIABLES = "var", "mean_square", "velocity"


def ramp(*shape):
    return np.sin(np.arange(1, np.prod(shape) + 1, dtype=np.float32)).reshape(shape)


def _sampler(name):
    known = {
        "var": [tf.Variable(ramp(3, 2))],
        "mean_square": [tf.Variable(ramp(3, 2) ** 2)],
        "velocity": [tf.Variable(ramp(3, 2) / 9)],
        "grad": [ramp(2 if "Sparse" in name else 3, 2)],
        "indices": [np.int32([2, 0])],
        "variable_ids": [0],
        **{"learning_rate": 0.1, "temperature": 1.0, "data_size": 10.0, "prior_stddev": 2.0},
        **{"rho": 0.9, "epsilon": 1e-3, "momentum": 0.9, "friction": 0.1},
        **{"freeze_after": -1, "seed": 5, "step": 3},
    }
    wanted = inspect.signature(getattr(raw_ops, name)).parameters
    return {key: value for key, value in known.items() if key in wanted}


def _update(columns):
    """Adds noise and a sparse gradient to one variable, and normalises another."""
    regions = "region 2\ninput\ninput\ninput\nadd 1 2\nadd 0 3\noutput 4\n"
    regions += "region 2\ninput\nsquare 0\nreduce_sum 3 1\noutput 2\n"
    regions += "region 2\ninput\ninput\ninput\ndivide 1 2\nadd 0 3\noutput 4 2\n"
    job = f"job float32 3 {columns}\n"
    jobs = f"{job}lazy 1\nrun 0 v0 s1 n4.1 > v0\n{job}run 1 g0 > t0\nrun 2 v1 g0 t0 > v1 +\n"
    return {
        "variables": [tf.Variable(ramp(3, columns)) for _ in range(2)],
        "inputs": [ramp(3, columns), ramp(3, columns), np.int32([2, 0, 2])],
        **{"seed": 5, "step": 3, "regions": regions, "jobs": "update 1\n" + jobs},
    }


def valid_calls():
    """Keyword arguments by the op's name. Variables stand for their handles."""
    image = {"images": ramp(2, 4, 5, 3), "fill_value": ramp(3), "interpolation": "bilinear"}
    warp = {**image, "transforms": np.float32([[0.9, 0.1, 0.3, -0.2, 1.1, 0.4, 0.01, 0]])}
    points = {**image, "coordinates": 2 + 3 * ramp(2, 6, 2)}
    sizes = {"sizes": np.int32([[4, 5]]), "output_size": np.int32([3, 4])}
    boxes = {"boxes": np.float32([[[0, 1, 3, 4]]]), "min_visibility": 0.5, "box_format": "xyxy"}
    lstm = {"x": ramp(4, 3), "parents": np.int32([2, 2, -1, 0]), "cell": "nary"}
    lstm |= {"kernel": ramp(3, 8), "recurrent_kernel": ramp(4, 10), "bias": ramp(8)}
    states = dict.fromkeys(["h", "c", "h_gradient", "c_gradient"], ramp(4, 2))
    region = "region 1\ninput\ninput\nadd 0 1\ntanh 2\nsum_to 3 1\nless 3 0\noutput 4 5\n"
    return {
        **{
            name: _sampler(name)
            for name in raw_ops.__all__
            if "Apply" in name and "Fused" not in name
        },
        **layer_calls.valid_calls(ramp),
        **crf_contract.valid_calls(ramp),
        "ApplyFusedUpdate": _update(2),
        "ProjectiveWarp": {**warp, "output_shape": np.int32([3, 4])},
        "ProjectiveWarpGrad": {**warp, "upstream": ramp(2, 3, 4, 3), "with_respect_to": "images"},
        "AugmentImages": {**warp, "output_shape": np.int32([3, 4]), **augmenting.FURTHER_ARGUMENTS},
        "RandomTransforms": {**sizes, "seed": np.int64([1, 2]), "ranges": ramp(8, 2) ** 2},
        "WarpBoxes": {**sizes, **boxes, "transforms": warp["transforms"]},
        **filter_contract.valid_calls(ramp),
        "Resample": points,
        "ResampleGrad": {**points, "upstream": ramp(2, 6, 3), "with_respect_to": "positions"},
        "DecodeTrees": {"strings": np.array([b"(S (NN rain) (VB falls))", b"(NN snow)"], object)},
        "TreeSchedule": {"parents": lstm["parents"]},
        "TreeLSTM": lstm,
        "TreeLSTMGrad": {**lstm, **states, "gates": ramp(4, 8)},
        "CFunction": {
            **{"inputs": [ramp(2, 3), ramp(3)], "scalars": [], "shapes": []},
            **{"T": tf.float32, "Tout": [tf.float32], "function": "forward(x0, x1) -> elements"},
            **{"op_name": c_ops.product.name, "defined_in": c_ops.__name__},
        },
        "FusedElementwise": {
            "inputs": [ramp(2, 3), ramp(3)],
            "T": tf.float32,
            "Tout": [tf.float32, tf.bool],
            "region": region,
        },
    }


def large_calls():
    """The same, large enough for the thread pool, and for blocks that the memory cache keeps."""
    calls, nodes, units = valid_calls(), 2047, 24
    images = {"images": ramp(2, 90, 90, 3), "upstream": ramp(2, 90, 90, 3)}
    points = {**images, "coordinates": 45 + 50 * ramp(2, 8100, 2), "upstream": ramp(2, 8100, 3)}
    trees = dict.fromkeys(["x", "h", "c", "h_gradient", "c_gradient"], ramp(nodes, units))
    trees |= {"parents": (np.arange(nodes, dtype=np.int32) - 1) // 2, "bias": ramp(4 * units)}
    trees |= {"kernel": ramp(units, 4 * units) / 9, "gates": ramp(nodes, 4 * units) / 2}
    trees["strings"] = np.tile(calls["DecodeTrees"]["strings"], 500)
    trees |= {"recurrent_kernel": ramp(2 * units, 5 * units) / 9}
    of_layers = layer_calls.valid_calls(ramp, 24) | crf_contract.valid_calls(ramp, 12)
    for name, arguments in calls.items():
        if name in of_layers:
            larger = of_layers[name]
        elif name == "ApplyFusedUpdate":
            larger = _update(40_000)
        elif "Apply" in name:
            larger = {key: [tf.Variable(ramp(3, 40_000) ** 2)] for key in _VARIABLES}
            larger["grad"] = [ramp(len(arguments["grad"][0]), 40_000)]
        elif "pixels" in arguments:
            larger = filter_contract.valid_calls(ramp, 40)[name]
        elif "Tree" in name:
            larger = trees
        else:
            larger = (
                points if "Resample" in name else {**images, "output_shape": np.int32([90, 90])}
            )
            larger |= {"inputs": [ramp(1000, 100), ramp(100)]}
        arguments |= {key: larger[key] for key in arguments if key in larger}
    return calls


def variables_of(arguments):
    return [value for value in tf.nest.flatten(arguments) if isinstance(value, tf.Variable)]


def call(name, arguments):
    """The op's outputs, then its variables' values."""
    handles = tf.nest.map_structure(lambda x: getattr(x, "handle", x), arguments)
    outputs = tf.nest.flatten(getattr(raw_ops, name)(**handles))
    # Strings become numbers, so that every result is compared in the same way.
    numbers = [
        tf.strings.to_hash_bucket_fast(x, 9973) if x.dtype == tf.string else x
        for x in filter(tf.is_tensor, outputs)
    ]
    return [*numbers, *map(tf.identity, variables_of(arguments))]
