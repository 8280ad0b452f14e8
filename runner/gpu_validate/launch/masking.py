"""Keep the values of `env` and of build arguments out of the progress lines."""

import re
from collections.abc import Mapping

from gpu_validate.launch.order import Watcher

MIN_LENGTH = 6  # replacing every "1" or "true" would leave nothing to read


class Mask:
    """Writes `<NAME>` for the value of each variable, in the forms in which programs echo it."""

    def __init__(self, *variables: Mapping[str, str]) -> None:
        self._names = {
            form: name
            for each in variables
            for name, value in each.items()
            for form in (value, repr(value)[1:-1], " ".join(value.split()), *value.splitlines())
            if len(form) >= MIN_LENGTH
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"<{self._names[match[0]]}>", text) if self._names else text


class MaskedWatcher(Watcher):
    def __init__(self, watcher: Watcher, mask: Mask) -> None:
        self._watcher = watcher
        self._mask = mask

    def stage(self, target: str, text: str) -> None:
        self._watcher.stage(target, self._mask(text))

    def activity(self, target: str, text: str, share: float | None = None) -> None:
        self._watcher.activity(target, self._mask(text), share)

    def finished(self, target: str) -> None:
        self._watcher.finished(target)
