"""Pack an environment's pytest for a target that has none. The build runs this file too, by its path.

What pytest depends on is renamed, so that the target's own code cannot import it and pass by our help.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

PUBLIC = ("pytest", "_pytest")
PRIVATE = ("pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli")
_PREFIX = b"_gpu_validate_"
_PRIVATE_NAME = re.compile(rf"\b(?=(?:{'|'.join(PRIVATE)})\b)".encode())
_UNUSED = re.compile(r"pygments/(lexers|styles)/(?!(__init__|_mapping|python|diff|default)\.py).*")
_PY = b"from _pytest._py import error, path\n"  # all that pytest takes from the old library `py`


def pack(names: tuple[str, ...]) -> bytes:
    """A zip file to unpack onto the path, with pytest and these of its dependencies."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _files(names):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def oldest_python(names: tuple[str, ...]) -> int:
    """The minor version of the oldest Python 3 that runs this pytest with these dependencies."""
    ranges = (metadata.metadata(name)["Requires-Python"] or "" for name in ("pytest", *names))
    return max(int(minor) for text in ranges for minor in re.findall(r">=\s*3\.(\d+)", text) or [0])


def _files(names: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    pluggy = metadata.version("pluggy")
    yield f"{_PREFIX.decode()}py.py", _PY
    for name in (*PUBLIC, *names):
        spec = find_spec(name)
        if not (spec and spec.origin):
            raise metadata.PackageNotFoundError(name)
        folder = Path(spec.origin).parent
        for file in sorted(folder.rglob("*.py")):
            inside = file.relative_to(folder.parent).as_posix()
            if not _UNUSED.fullmatch(inside):
                yield (
                    ("" if name in PUBLIC else _PREFIX.decode()) + inside,
                    _renamed(file.read_bytes(), pluggy),
                )
    for name in ("pytest", *names):
        for licence in (each for each in metadata.files(name) or () if each.name.startswith("LICENSE")):
            yield f"licenses/{name}/{licence.name}", licence.read_binary()


def _renamed(source: bytes, pluggy: str) -> bytes:
    source = re.sub(rb"(?m)^import py$", b"import %spy as py" % _PREFIX, source)
    # pluggy looks its version up in metadata, which is not sent.
    source = source.replace(b'version("pluggy")', b"%r" % pluggy)
    return _PRIVATE_NAME.sub(_PREFIX, source)
