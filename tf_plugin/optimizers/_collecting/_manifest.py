"""What `posterior.json` says of a chain's samples (see docs/posterior.md)."""

import dataclasses
from pathlib import Path
from typing import Any

from tf_plugin import _checks
from tf_plugin._posterior import directory as files

FORMAT = "tf_plugin posterior samples"
NAME = "posterior.json"


@dataclasses.dataclass(frozen=True)
class Weight:
    name: str = dataclasses.field(compare=False)  # Keras numbers layers anew for each model.
    shape: tuple[int, ...]
    dtype: str


@dataclasses.dataclass(frozen=True)
class Manifest:
    burn_in: int
    thin: int
    weights: tuple[Weight, ...]
    chain: int | None  # The noise key of a sampler on its own.
    non_finite_step: int | None = None
    # The rest may be absent from a file, and is then unknown.
    max_samples: int | None = None
    earlier: list[dict[str, int]] | None = None  # Former values of `burn_in` and `thin`.
    optimizers: list[dict[str, Any]] | None = None
    layers: list[str] | None = None
    response: dict[str, Any] | None = None
    start: str | None = None  # A digest of the weights and step sizes at step 0.


def write(directory: Path, manifest: Manifest) -> None:
    files.write_manifest(directory / NAME, {"format": FORMAT, **dataclasses.asdict(manifest)})


def read(directory: Path) -> Manifest | None:
    record = files.read_manifest(directory / NAME)
    try:
        return None if record is None else _parse(record)
    except (ValueError, KeyError, TypeError) as error:
        raise files.damaged_manifest(directory / NAME, error) from error


def _parse(record: dict[str, Any]) -> Manifest:
    if record["format"] != FORMAT:
        raise ValueError(f"its format is {record['format']!r}")
    names = [field.name for field in dataclasses.fields(Manifest)]
    fields = {name: record[name] for name in names if name in record}
    weights = (Weight(w["name"], tuple(w["shape"]), w["dtype"]) for w in record["weights"])
    manifest = Manifest(**{**fields, "weights": tuple(weights)})
    if manifest.max_samples is not None:
        _checks.integer("max_samples", manifest.max_samples, least=1)
    return manifest
