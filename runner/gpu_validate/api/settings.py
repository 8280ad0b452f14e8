"""What a run is told beside the keys of its targets."""

from dataclasses import dataclass
from pathlib import Path

from gpu_validate.errors import UsageError


@dataclass(frozen=True)
class Settings:
    out: Path | None
    jobs: int | None = None
    strict: bool = False
    baseline: Path | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (type(self.jobs) is not int or self.jobs < 1):
            raise UsageError(
                f"jobs: {self.jobs!r} is not a number of targets to run at once; write 1 or more"
            )
        if not isinstance(self.strict, bool):
            raise UsageError(f"strict: {self.strict!r} is neither True nor False")
