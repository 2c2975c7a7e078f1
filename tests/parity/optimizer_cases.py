"""Steps that both libraries take. It runs in both environments.

As a program it records what tensorflow-addons gives. `addons_steps.npz` holds such a record, so
that the tests need no second environment.
"""

import inspect
import sys

import numpy as np
import tensorflow as tf

STEPS = 9
WARM = {"total_steps": 7, "warmup_proportion": 0.4, "min_lr": 0.01}
CASES = [
    ("RectifiedAdam", {"learning_rate": 0.1}),
    (
        "RectifiedAdam",
        {"learning_rate": 0.1, "beta_2": 0.9, "weight_decay": 0.3, "amsgrad": True, **WARM},
    ),
    ("RectifiedAdam", {"learning_rate": "schedule", "weight_decay": "schedule", "beta_2": 0.9}),
    ("AdaBelief", {"learning_rate": 0.1, "beta_2": 0.9}),
    (
        "AdaBelief",
        {"rectify": False, "epsilon": 1e-2, "weight_decay": 0.3, "amsgrad": True, **WARM},
    ),
    ("Yogi", {"beta2": 0.9}),
    ("Yogi", {"beta1": 0.0, "activation": "tanh", "l2_regularization_strength": 0.5}),
    ("Yogi", {"l1_regularization_strength": 3.0, "l2_regularization_strength": 0.5}),
    ("NovoGrad", {"learning_rate": 0.1}),
    ("NovoGrad", {"learning_rate": 0.1, "weight_decay": 0.3, "grad_averaging": True}),
    ("NovoGrad", {"learning_rate": 0.1, "beta_2": 0.5, "amsgrad": True}),
    ("LazyAdam", {"learning_rate": 0.1}),
    ("LazyAdam", {"learning_rate": 0.1, "beta_2": 0.5, "amsgrad": True}),
    ("Lookahead", {"optimizer": "Yogi", "sync_period": 4, "slow_step_size": 0.3}),
    ("SWA", {"optimizer": "LazyAdam", "start_averaging": 2, "average_period": 3}),
]
RATES = {
    "CyclicalLearningRate": {"scale_fn": lambda cycle: 1 / cycle},
    "TriangularCyclicalLearningRate": {},
    "Triangular2CyclicalLearningRate": {},
    "ExponentialCyclicalLearningRate": {"gamma": 0.9},
}
NAMES = sorted({*(name for name, _ in CASES), *RATES})


def final_weights(library, name, options):
    """Of a variable with dense gradients, and of one whose sparse gradients repeat rows."""
    options = {
        key: tf.keras.optimizers.schedules.ExponentialDecay(0.2, 1, 0.8) if x == "schedule" else x
        for key, x in options.items()
    }
    if "optimizer" in options:
        options["optimizer"] = getattr(library, options["optimizer"])(0.1)
    optimizer, rng = getattr(library, name)(**options), np.random.RandomState(0)
    weights = [tf.Variable(rng.normal(size=(6, 3)), dtype=tf.float32) for _ in range(2)]
    for _ in range(STEPS):
        dense, rows = tf.constant(rng.normal(size=(2, 6, 3)), tf.float32)
        sparse = tf.IndexedSlices(rows[:4], tf.constant(rng.randint(0, 5, 4)), tf.constant([6, 3]))
        if name == "NovoGrad" and "amsgrad" in options:  # Addons fails on a sparse gradient there.
            sparse = tf.convert_to_tensor(sparse)
        optimizer.apply_gradients([(dense, weights[0]), (sparse, weights[1])])
    if name == "SWA":
        optimizer.assign_average_vars(weights)
    return np.stack([variable.numpy() for variable in weights])


def rates(library, name):
    schedule = getattr(library, name)(0.1, 0.5, 3, **RATES[name])
    return np.array([schedule(float(step)) for step in range(20)])


def signature(library, name):
    parameters = inspect.signature(getattr(library, name).__init__).parameters.values()
    return np.array([f"{p.name}={p.default!r}" for p in parameters])


def record(library):
    return {
        **{f"{i} {case[0]}": final_weights(library, *case) for i, case in enumerate(CASES)},
        **{name: rates(library, name) for name in RATES},
        **{f"signature of {name}": signature(library, name) for name in NAMES},
    }


if __name__ == "__main__":
    from tensorflow_addons import optimizers

    names = [name for name, x in vars(optimizers).items() if callable(x) and name[0] != "_"]
    np.savez_compressed(sys.argv[1], names=names, **record(optimizers))
