"""Lets a run add to a store only if it is the first there, or carries the stored chain on."""

import dataclasses
import itertools
import warnings

import keras

from tf_plugin.optimizers._collecting import _chain_identity
from tf_plugin.optimizers._collecting._manifest import Manifest
from tf_plugin.optimizers._collecting._store import Store

_NONE: dict[str, object] = {}


def admit(
    store: Store, place: str, model: keras.Model, own: Manifest, step: int, finite: bool
) -> None:
    """Records the run that `own` describes, which is now at `step`, or raises and changes nothing.

    `finite` tells whether its weights are.
    """
    with store.claiming() as alone:
        stored = store.manifest
        if stored is not None and (store.steps or not alone):
            _chain_identity.check_model(place, stored, model, training=True)
            if difference := _difference(stored, own, step, finite):
                raise ValueError(
                    f"{place} belongs to a chain {difference}. To resume it, restore the model and "
                    "its optimizer first; to start anew, use a new `PosteriorSamples` and "
                    "directory."
                )
            own = _continued(store, place, stored, own, step, finite)
        elif stored is not None and step > 0 and stored.chain == own.chain:
            own = dataclasses.replace(own, start=stored.start)  # Resumed during the burn-in.
        store.describe(own)


def _difference(stored: Manifest, own: Manifest, step: int, finite: bool) -> str | None:
    if stored.chain != own.chain:
        return "with another seed"
    known = [] if stored.optimizers is None else own.optimizers or []
    for theirs, ours in itertools.zip_longest(stored.optimizers or [], known, fillvalue=_NONE):
        for name in {**theirs, **ours}:
            if theirs.get(name) != ours.get(name):
                return f"with another {name}: {theirs.get(name)}, not {ours.get(name)}"
    # Only a checkpoint from before a blow-up tells which of the samples are sound.
    if stored.non_finite_step is not None and finite and not 0 < step < stored.non_finite_step:
        return f"whose weights were not finite at step {stored.non_finite_step}"
    if stored.start and own.start and stored.start != own.start:
        return "that started from other weights, or with another learning rate"
    return None


def _continued(
    store: Store, place: str, stored: Manifest, own: Manifest, step: int, finite: bool
) -> Manifest:
    later = [each for each in store.steps if each > step]
    if not finite:
        own = dataclasses.replace(own, non_finite_step=stored.non_finite_step)
    elif stored.non_finite_step is not None and later:
        warnings.warn(
            f"The chain goes on from step {step}. Its {len(later)} later samples led to weights "
            f"that were not finite at step {stored.non_finite_step}, so they are set aside.",
            RuntimeWarning,
            stacklevel=2,
        )
        store.set_aside(later)
    elif step == 0 and max(later, default=0) > 1:  # Another worker may be one step ahead.
        warnings.warn(
            f"{place} holds samples up to step {later[-1]}, and this run starts at step 0. They "
            "are kept, and none is added until the run passes that step.",
            stacklevel=2,
        )
    earlier = _earlier(stored, own, last_step=max(store.steps, default=0))
    return dataclasses.replace(own, earlier=earlier, start=stored.start)


def _earlier(stored: Manifest, own: Manifest, last_step: int) -> list[dict[str, int]]:
    """The other values of `burn_in` and `thin` with which the samples so far were taken."""
    latest = {"burn_in": stored.burn_in, "thin": stored.thin, "last_step": last_step}
    spans, covered = [], 0
    for span in [*(stored.earlier or ()), latest]:
        if covered < last_step:
            covered = min(span["last_step"], last_step)
            spans.append({**span, "last_step": covered})
    if spans and (spans[-1]["burn_in"], spans[-1]["thin"]) == (own.burn_in, own.thin):
        spans.pop()
    return spans
