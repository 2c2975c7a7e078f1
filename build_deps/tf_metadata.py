"""A scikit-build-core hook that pins a wheel to its TensorFlow, and names that in its version."""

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
    ) -> dict[str, str | list[str]]:
        version, tensorflow = settings["release"], settings["sdist-requirement"]
        if self._state != "sdist":
            probe = runpy.run_path(str(Path(__file__).with_name("probe.py")))
            # Naming the distribution that is there keeps pip from installing the other over it.
            distribution, minor = probe["installed_tensorflow"]()
            version, tensorflow = f"{version}+tf{minor}", f"{distribution}=={minor}.*"
        return {"version": version, "dependencies": [tensorflow, *settings["others"]]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
