"""Calls `ApplyPSGLD` with little to say."""

import numpy as np

from tf_plugin import raw_ops

# With these, a zero gradient and a zero mean square, a step adds exactly the noise.
UNIT_NOISE = {
    "learning_rate": 0.5,
    "temperature": 1.0,
    "data_size": 1.0,
    "prior_stddev": np.inf,
    "rho": 0.99,
    "epsilon": 1.0,
    "freeze_after": -1,
    "seed": 0,
    "step": 0,
}


def apply(variables, mean_squares, gradients, **changes):
    arguments = {
        "var": [variable.handle for variable in variables],
        "mean_square": [variable.handle for variable in mean_squares],
        "grad": gradients,
        "variable_ids": list(range(len(variables))),
    }
    raw_ops.ApplyPSGLD(**{**arguments, **UNIT_NOISE, **changes})
