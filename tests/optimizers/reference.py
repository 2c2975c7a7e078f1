"""The noise stream and the updates by NumPy, from the definitions in docs/optimizers.md."""

import functools

import numpy as np

LOW = np.uint64(0xFFFFFFFF)


def philox(words, key):
    x0, x1, x2, x3 = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in words))
    for round_ in range(10):
        key0 = np.uint64((key + round_ * 0x9E3779B9) % 2**32)
        key1 = np.uint64(((key >> 32) + round_ * 0xBB67AE85) % 2**32)
        a, b = x0 * np.uint64(0xD2511F53), x2 * np.uint64(0xCD9E8D57)
        x0, x1, x2, x3 = (b >> 32) ^ x1 ^ key0, b & LOW, (a >> 32) ^ x3 ^ key1, a & LOW
    return np.stack([x0, x1, x2, x3], axis=-1)


def noise(seed, step, variable, size):
    low = np.arange(size // 4 + 1, dtype=np.uint64) + np.uint64(variable << 40)
    pairs = philox([low & LOW, low >> 32, step % 2**32, step >> 32], seed % 2**64).reshape(-1, 2)
    uniform = ((pairs[:, 0] >> 1).astype(np.float32) + np.float32(0.5)) / 2**31
    turned = np.sqrt(-2 * np.log(np.float64(uniform))) * np.exp(2j * np.pi * pairs[:, 1] / 2**32)
    return turned.view(np.float64)[:size]


def steps(
    sampler,
    weights,
    gradients,
    *,
    learning_rate,
    data_size,
    seed,
    variable=0,
    temperature=1.0,
    prior_stddev=None,
    rho=None,
    epsilon=1e-5,
    freeze_after=None,
    momentum=0.9,
    touched=None,
    stored_as=np.float64,
):
    """The weights after one step for each gradient. Rate and temperature may vary by step.

    `touched` lists the rows that each step of a lazy sampler updates.
    """
    w = np.asarray(weights).astype(np.float64)
    slot = np.zeros_like(w)
    rates, temperatures = (np.broadcast_to(x, len(gradients)) for x in (learning_rate, temperature))
    for step, gradient in enumerate(gradients):
        g = np.asarray(gradient).astype(np.float64)
        if prior_stddev is not None:
            g = g + w / (data_size * prior_stddev**2)
        rate, v = rates[step], slot
        z = noise(seed, step, variable, w.size).reshape(w.shape)
        z = z * np.sqrt(2 * temperatures[step] / data_size)
        if sampler == "PSGLD":
            if freeze_after is None or step < freeze_after:
                kept = 1 - 1 / max(100, step + 1) if rho is None else rho
                v = kept * v + (1 - kept) * g**2 if step else g**2
            guess = temperatures[0] / data_size if rho is None and step == 0 else 0
            rate = rate / (epsilon + guess + np.sqrt(v))
            v = np.maximum(v, guess**2)
            if rho is None and step % 256 == 0 and 0 < step < (freeze_after or np.inf):
                size = np.abs(np.asarray(gradient).astype(np.float64))
                bound = step / 256 * (size + epsilon + 1 / data_size / (prior_stddev or np.inf))
                v = np.where(size > 0, np.minimum(v, np.sqrt(v) * bound), v)
        if sampler == "SGHMC":
            change = v = momentum * v - rate * g + np.sqrt((1 - momentum) * rate) * z
        else:
            change = -rate * g + np.sqrt(rate) * z
        rows = ... if touched is None else touched[step]
        w[rows], slot[rows] = (w + change).astype(stored_as)[rows], v[rows]
    return w


psgld = functools.partial(steps, "PSGLD")


def densified(shape, values, indices):
    dense = np.zeros(shape)
    np.add.at(dense, indices, np.asarray(values).astype(np.float64))
    return dense
