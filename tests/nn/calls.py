"""One valid call of each raw op of `nn`, for the contract suite. `n` scales its sizes."""

import inspect

import numpy as np

from tf_plugin import raw_ops


def valid_calls(ramp, n=1):
    rows, width, seed = 2 * n, 3 * n, np.int32([1, 2])
    matrix, vector, image = ramp(rows, width), ramp(width), ramp(2, rows, 4, width)
    finish = {"scale": vector, "bias": vector, "activation": "relu"}
    dense = {"x": matrix, "weights": ramp(width, width) / n, "size": np.int32([])}
    dense |= {**finish, **dict.fromkeys(["residual", "y", "upstream"], matrix)}
    convolution = {**dense, **dict.fromkeys(["x", "residual", "y", "upstream"], image)}
    convolution |= {"weights": ramp(3, 2, width, width) / n, "same": True}
    norm = {**dense, "epsilon": 0.1, "variance": vector**2}
    norm |= dict.fromkeys(["mean", "mean_upstream", "variance_upstream"], vector)
    entropy = {"logits": matrix, "labels": np.arange(rows), "counted": np.arange(rows) != 1}
    entropy |= {"statistics": ramp(rows, 2) + 2, "upstream": ramp(rows)}
    attention = dict.fromkeys(["query", "key", "value", "output", "upstream"], image)
    attention |= {"bias": ramp(1, 4, rows, rows), "mask": ramp(2, 1, 1, rows) > 0, "seed": seed}
    attention |= {"statistics": ramp(2, 4, rows, 2) + 9, "scale": 0.1, "rate": 0.25}
    states = ["first_h", "first_c", "h_upstream", "c_upstream"]
    lstm = {
        "inputs": ramp(rows, 3, 4 * width),
        "kernel": ramp(width, 4 * width) / n,
        "cell": "lstm",
    }
    lstm |= {"bias": ramp(0), "mask": ramp(rows, 3) < 0.9, "kept": ramp(rows, 3, 5 * width)}
    lstm |= dict.fromkeys(["sequence", "sequence_upstream"], ramp(rows, 3, width))
    families = {
        "FastDense": dense,
        "FastConv": convolution,
        "FastPool": {**convolution, "window": [2, 3], "strides": [1, 1]},
        "FastBatchNorm": norm,
        "FastDropout": {"x": image, "seed": seed, "rate": 0.25, "gain": 2.0},
        "FastCrossEntropy": entropy,
        "FastDenseCrossEntropy": {**dense, **entropy},
        "FastAttention": attention,
        "FastRecurrence": {**lstm, **dict.fromkeys(states, matrix)},
    }
    return {
        name: {
            key: value
            for key, value in families[name.removesuffix("Grad")].items()
            if key in inspect.signature(getattr(raw_ops, name)).parameters
        }
        for name in raw_ops.__all__
        if name.startswith("Fast")
    }
