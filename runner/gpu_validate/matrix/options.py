"""What the command line may override, as it was typed."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    """None and an empty tuple leave the file's value alone."""

    targets: tuple[str, ...] = ()
    image: str | None = None
    python: str | None = None
    accelerator: str | None = None
    hardware: bool | None = None
    frameworks: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    level: str | None = None
    duration: str | None = None
    require: tuple[str, ...] = ()
    expect_gpus: str | None = None
    timeout: str | None = None
    check_timeout: str | None = None
    pull: str | None = None
