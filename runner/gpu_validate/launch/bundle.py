"""The zip file that a target imports the suites from."""

import io
import zipfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import gpu_validate_suites

SUITES_FOLDER = Path(gpu_validate_suites.__file__).parent


@cache
def suites(*, compress: bool) -> bytes:
    """Compressing takes longer than a pipe or a local socket does to carry the whole."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as archive:
        for file in sorted(SUITES_FOLDER.rglob("*.*")):
            if "__pycache__" not in file.parts:
                archive.writestr(file.relative_to(SUITES_FOLDER.parent).as_posix(), file.read_bytes())
        # Off the path: only our own NVML probe may see it, for torch would pick it up too.
        nvml = find_spec("pynvml")
        if nvml and nvml.origin:
            archive.writestr("nvml/pynvml.py", Path(nvml.origin).read_bytes())
    return buffer.getvalue()
