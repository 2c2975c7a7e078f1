"""A scikit-build-core hook that says which TensorFlow a build needs, and which its wheel does."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_probe = runpy.run_path(str(Path(__file__).with_name("probe.py")))


class Provider:
    _state = "wheel"

    def build_state(self, state: str) -> None:
        self._state = state

    def get_requires_for_dynamic_metadata(self, settings: Mapping[str, Any]) -> list[str]:
        return [] if _probe["installed"]() else [settings["tensorflow"]]

    def dynamic_metadata(
        self, settings: Mapping[str, Any], project: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        targets = [] if self._state == "sdist" else _probe["tensorflows"]()
        # A build for one minor names the distribution that is there. A wheel for all names none,
        # since pip would install `tensorflow` over `tensorflow-cpu`.
        pins = [f"{x.distribution}=={x.minor}.*" for x in targets] if len(targets) == 1 else []
        return {"dependencies": [*pins, *settings["others"]]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
