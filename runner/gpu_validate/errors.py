"""The errors that end a run without a verdict."""


class UsageError(Exception):
    """A bad option or file. Nothing ran; the message says what to change. Exit code 2."""


class Unwritable(Exception):
    """The reports or the output could not be written, or old reports could not be removed. Exit code 3."""


class Interrupted(BaseException):
    """A signal came while there was nothing to clean up. Exit code 128 + its number."""

    def __init__(self, signal: int) -> None:
        self.signal = signal
