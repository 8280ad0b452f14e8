"""From a file's bytes to its text, however an editor saved it."""

import json
import re
from pathlib import Path

from gpu_validate.errors import UsageError
from gpu_validate.matrix import limits
from gpu_validate.matrix.problems import Problems

_NOT_YAML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]"


def read_text(path: Path, problems: Problems) -> str:
    """The file's text. Bytes that are not text become U+FFFD, which is harmless in a comment."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name the file, like {path / 'matrix.yaml'}")
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist; `gpu-validate init` writes a matrix.yaml") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        problems.stop(
            1, f"the file is over {limits.FILE_BYTES >> 20} MiB; use `defaults` and `matrix`, or split it"
        )
    text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff").rstrip("\x1a")
    text = re.sub(r"\r{0,2}\n|\r", "\n", text)
    if control := re.search(_NOT_YAML, text):
        line = text.count("\n", 0, control.start()) + 1
        problems.stop(line, f"has the control character U+{ord(control[0]):04X}; save the file as plain text")
    return text
