"""A scikit-build-core hook that pins a wheel to the TensorFlow it was compiled against."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Provider:
    _state = "wheel"

    def build_state(self, state: str) -> None:
        self._state = state

    def dynamic_metadata(
        self, settings: Mapping[str, Any], project: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        if self._state == "sdist":
            return {"dependencies": [settings["sdist-requirement"], *settings["others"]]}
        probe = runpy.run_path(str(Path(__file__).with_name("probe.py")))
        # Naming the distribution that is there keeps pip from installing the other over it.
        distribution, minor = probe["installed_tensorflow"]()
        return {"dependencies": [f"{distribution}=={minor}.*", *settings["others"]]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
