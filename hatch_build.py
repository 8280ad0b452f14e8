"""Pack the pytest of the build environment into the wheel, for targets that have none.

Doing it here keeps that pytest old enough for Python 3.8 without pinning the one that users install.
"""

import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# pytest needs its own pluggy ahead of the target's packages; the rest must not shadow the target's.
PATH_ENTRIES = {
    "first": ["pytest", "pluggy", "iniconfig"],
    "last": ["packaging", "exceptiongroup", "tomli"],
}


class PackPytest(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        destination = Path(self.root, "runner/gpu_validate/launch/pytest.zip")
        with zipfile.ZipFile(destination, "w") as archive:
            for entry, names in PATH_ENTRIES.items():
                for name in names:
                    for file in sorted(distribution(name).files or ()):
                        if file.suffix == ".py" or file.name.startswith("LICENSE"):
                            # Half a dist-info folder on the path would pass for an installed package.
                            place = (
                                f"{entry}/{file}" if file.suffix == ".py" else f"licenses/{name}/{file.name}"
                            )
                            member = zipfile.ZipInfo(place)
                            archive.writestr(member, file.read_binary(), zipfile.ZIP_DEFLATED)
