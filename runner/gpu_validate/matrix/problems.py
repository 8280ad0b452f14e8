"""Everything that is wrong with one file, to be reported at once."""

from typing import NoReturn

from gpu_validate.errors import UsageError
from gpu_validate.matrix import limits

_LONGEST = 500


class Problems:
    """The mistakes found so far, each with its line. Line 0 stands for the command line."""

    def __init__(self, source: str) -> None:
        self._source = source
        # A mistake in `defaults`, or above a matrix, is met once for each target and reported once.
        self._found: dict[tuple[int, str], None] = {}

    def add(self, line: int, message: str) -> None:
        self._found[line, message] = None
        if len(self._found) > limits.ERRORS:
            raise self._error()

    def stop(self, line: int, message: str) -> NoReturn:
        """Report a problem that hides whatever is behind it, with those found so far."""
        self.add(line, message)
        raise self._error()

    def raise_any(self) -> None:
        if self._found:
            raise self._error()

    def _error(self) -> UsageError:
        found = sorted(self._found, key=lambda problem: problem[0])
        lines = [self._format(*problem) for problem in found[: limits.ERRORS]]
        if len(found) > len(lines):
            lines.append(f"and more; stopped after {limits.ERRORS}")
        return UsageError("\n".join(lines))

    def _format(self, line: int, message: str) -> str:
        if len(message) > _LONGEST:
            message = f"{message[: _LONGEST // 2]} ... {message[-_LONGEST // 2 :]}"
        text = f"{self._source}:{line}: {message}" if line else message
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
