"""Pack the pytest of the build environment into the wheel, for targets whose Python runs no newer one.

Doing it here keeps that pytest old enough for Python 3.8 without pinning the one that users install.
"""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DEPENDENCIES = ("pluggy", "iniconfig", "packaging", "exceptiongroup", "tomli")


class PackPytest(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        launch = Path(self.root, "runner/gpu_validate/launch")
        pack = runpy.run_path(str(launch / "own_tests/spare.py"))["pack"]
        (launch / "pytest.zip").write_bytes(pack(DEPENDENCIES))
