"""The layers' ops in NumPy and float64, straight from their definitions."""

import numpy as np
import tensorflow as tf
from scipy import special

ACTIVATIONS = {"none": lambda x: x, "relu": lambda x: x.clip(0), "relu6": lambda x: x.clip(0, 6)}


def given(array):
    return array.shape != (0,)


def _finish(y, scale, bias, residual, activation):
    y = y * scale if given(scale) else y
    return ACTIVATIONS[activation](sum(filter(given, (bias, residual)), y))


def dense(x, weights, *finish, transposed=False, activation="none"):
    return [_finish(x @ (weights.T if transposed else weights), *finish, activation)]


def _selection(inputs, taps, stride, dilation, padding, same):
    """[outputs, taps, inputs], with a one where an output's tap reads an input."""
    span = (taps - 1) * dilation + 1
    outputs = -(-inputs // stride) if same else (inputs + sum(padding) - span) // stride + 1
    before = max((outputs - 1) * stride + span - inputs, 0) // 2 if same else padding[0]
    places = np.arange(outputs)[:, None] * stride + np.arange(taps) * dilation - before
    return np.float64(places[..., None] == np.arange(inputs))


def selections(size, taps, strides, dilations=(1, 1), padding=(0, 0, 0, 0), same=False):
    pads = padding[:2], padding[2:]
    return [
        _selection(*own, same) for own in zip(size, taps, strides, dilations, pads, strict=True)
    ]


def convolution(x, weights, *others, transposed=False, activation="none", groups=1, **movement):
    *finish, size = others
    down, across = selections(size if transposed else x.shape[1:3], weights.shape[:2], **movement)
    weights = weights.reshape(*weights.shape[:3], groups, -1)
    x = x.reshape(*x.shape[:3], groups, x.shape[3] // groups)
    path = ["einsum_path", (0, 1), (0, 2), (0, 1)]
    if transposed:
        y = np.einsum("nyxgo,ijcgo,yih,xjw->nhwgc", x, weights, down, across, optimize=path)
    else:
        y = np.einsum("nhwgc,yih,xjw,ijcgo->nyxgo", x, down, across, weights, optimize=path)
    return [_finish(y.reshape(*y.shape[:3], groups * y.shape[4]), *finish, activation)]


def pooling(x, window, largest=True, **movement):
    down, across = selections(x.shape[1:3], window, **movement)
    windows = np.einsum("nhwc,yih,xjw->nyxcij", x, down, across, optimize=True)
    inside = np.einsum("yih,xjw->yxij", down, across)[:, :, None] > 0
    if largest:
        return [np.where(inside, windows, -np.inf).max((-2, -1))]
    return [windows.sum((-2, -1)) / inside.sum((-2, -1))]


def batch_norm(x, scale, bias, residual, epsilon, activation="none"):
    axes = tuple(range(x.ndim - 1))
    mean, variance = x.mean(axes), x.var(axes)
    y = _finish((x - mean) / np.sqrt(variance + epsilon), scale, bias, residual, activation)
    return [y, mean, variance]


def dropout(x, seed, rate, gain):
    kept = tf.nn.experimental.stateless_dropout(tf.ones(x.shape), rate, seed).numpy() != 0
    return [x * kept * gain]


def cross_entropy(logits, labels, counted):
    logits = logits * counted[..., None] if given(counted) else logits
    return [-np.take_along_axis(special.log_softmax(logits, -1), labels[..., None], -1)[..., 0]]


def attention(*inputs, scale, is_causal=False, blind_queries_average=True, rate=0.0, gain=1.0):
    query, key, value, bias, mask, seed = inputs
    scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1) * scale
    seen = np.broadcast_to(mask if given(mask) else True, scores.shape)
    seen = np.tril(seen) if is_causal else seen
    weights = special.softmax(np.where(seen, scores + bias if given(bias) else scores, -1e300), -1)
    dropped = dropout(weights, seed, rate, gain)[0] if given(seed) else weights
    weights = np.where(seen.any(-1, keepdims=True), dropped, weights * blind_queries_average)
    return [(weights @ value.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)]


def recurrence(inputs, kernel, bias, h, c, mask, cell, backwards=False):
    n, sequence = len(kernel), []
    for t in range(inputs.shape[1])[:: -1 if backwards else 1]:
        x, product = inputs[:, t], h @ kernel + (bias if given(bias) else 0)
        gates = special.expit(x + product)
        first, second = gates[:, :n], gates[:, n : 2 * n]
        counts = mask[:, t, None] if given(mask) else True
        if cell == "lstm":
            new_c = second * c + first * np.tanh(x + product)[:, 2 * n : 3 * n]
            new_h, c = gates[:, 3 * n :] * np.tanh(new_c), np.where(counts, new_c, c)
        else:
            after = cell == "gru_reset_after"
            reset = second * product[:, 2 * n :] if after else (second * h) @ kernel[:, 2 * n :]
            new_h = first * h + (1 - first) * np.tanh(x[:, 2 * n :] + reset)
        h = np.where(counts, new_h, h)
        sequence.append(h)
    return [np.stack(sequence, 1), h, c]


def slope(function, inputs, upstream, place, direction, step=1e-7):
    """The derivative of sum(outputs * upstream) along a direction of one input."""

    def total(sign):
        moved = [x + sign * step * direction if i == place else x for i, x in enumerate(inputs)]
        return sum(np.sum(y * u) for y, u in zip(function(*moved), upstream, strict=True))

    return (total(1) - total(-1)) / (2 * step)


def widened(inputs):
    return [np.float64(x) if x.dtype == np.float32 else x for x in inputs]
