"""What `posterior.json` says of a chain's samples (see docs/posterior.md)."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from tf_plugin import _checks, _files

FORMAT, VERSION = "tf_plugin posterior samples", 1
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
    start: str | None = None  # A digest of the weights and step sizes at step 0.


def write(directory: Path, manifest: Manifest) -> None:
    record = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(manifest)}
    with _files.replacing(directory / NAME) as file:
        file.write(json.dumps(record, indent=1).encode())


def read(directory: Path) -> Manifest | None:
    path = directory / NAME
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if record["version"] == VERSION:
            return _parse(record)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} does not describe posterior samples: {error!r}") from error
    raise ValueError(
        f"{path} has format version {record['version']!r}, and this tf_plugin reads version "
        f"{VERSION}. Upgrade tf_plugin."
    )


def _parse(record: dict[str, Any]) -> Manifest:
    names = [field.name for field in dataclasses.fields(Manifest)]
    fields = {name: record[name] for name in names if name in record}
    weights = (Weight(w["name"], tuple(w["shape"]), w["dtype"]) for w in record["weights"])
    manifest = Manifest(**{**fields, "weights": tuple(weights)})
    if manifest.max_samples is not None:
        _checks.integer("max_samples", manifest.max_samples, least=1)
    return manifest
