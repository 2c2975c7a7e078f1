"""Usage: python -m benchmarks.demo_settings. Scores settings for the demo, without its test set."""

import contextlib
import dataclasses
import functools
import io
import itertools

import numpy as np

from tf_plugin._cli.demo import data, figure, scores, training

_RATES, _TEMPERATURES, _SEEDS = (1e-3, 3e-3, 1e-2), (0.01, 0.1), range(3)


def main() -> None:
    digits = data.load_digits()
    cut = 3 * len(digits.y_train) // 4
    x, y = digits.x_train, digits.y_train
    digits = dataclasses.replace(
        digits, x_train=x[:cut], y_train=y[:cut], x_test=x[cut:], y_test=y[cut:]
    )
    rotated = figure.rotated_digits(digits)
    trials = {f"RMSprop at {r}": functools.partial(training.train_baseline, rate=r) for r in _RATES}
    for rate, temperature in itertools.product(_RATES, _TEMPERATURES):
        trials[f"pSGLD at {rate}, temperature {temperature}"] = functools.partial(
            training.sample_posterior, rate=rate, temperature=temperature, chains=1
        )
    trials["The demo's chains of pSGLD"] = functools.partial(training.sample_posterior)
    print("Mean validation log loss, upright and rotated")
    for name, train in trials.items():
        losses = []
        for seed in _SEEDS:
            with contextlib.redirect_stdout(io.StringIO()):
                predict = train(digits, digits.default_epochs, seed)
            upright = scores.score(predict(digits.x_test), digits.y_test).log_loss
            turned = predict(np.concatenate(rotated.images))
            losses.append([upright, scores.rotated_log_loss(turned, rotated.labels)])
        print(f"{name:<36}{np.mean(losses, axis=0).round(3)}", flush=True)


if __name__ == "__main__":
    main()
