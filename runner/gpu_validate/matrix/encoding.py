"""From a file's bytes to its text, however an editor saved it."""

import codecs
import re
from pathlib import Path

from gpu_validate.errors import UsageError
from gpu_validate.matrix import limits
from gpu_validate.matrix.problems import Problems

# UTF-32 goes first, since its little-endian mark starts with UTF-16's.
_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_NOT_YAML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]"


def read_text(path: Path, problems: Problems) -> str:
    """Bytes that are not text become U+FFFD: in a comment they do no harm."""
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
    text = codecs.decode(data, _encoding_of(data), "replace").lstrip("\ufeff").rstrip("\x1a")
    text = re.sub(r"\r{0,2}\n|\r", "\n", text)
    if control := re.search(_NOT_YAML, text):
        line = text.count("\n", 0, control.start()) + 1
        problems.stop(line, f"has the control character U+{ord(control[0]):04X}; save the file as plain text")
    return text


def _encoding_of(data: bytes) -> str:
    """By the byte order mark, or else by the zeros around the first letter, as YAML has it."""
    for encoding in _ENCODINGS:
        first = data[: len("a".encode(encoding))].decode(encoding, "replace")
        if data.startswith("\ufeff".encode(encoding)) or "\0" < first < "\x7f":
            return encoding
    return "utf-8"
