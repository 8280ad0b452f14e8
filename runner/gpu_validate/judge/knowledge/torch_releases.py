"""What PyTorch has published. It only words advice: no verdict rests on it."""

from gpu_validate.judge.knowledge.versions import release

# The CUDA builds of each release, oldest first, and its newest ROCm build.
_BUILDS: dict[tuple[int, ...], tuple[tuple[str, ...], str]] = {
    (2, 4): (("11.8", "12.1", "12.4"), "6.1"),
    (2, 5): (("11.8", "12.1", "12.4"), "6.2"),
    (2, 6): (("11.8", "12.4", "12.6"), "6.2.4"),
    (2, 7): (("11.8", "12.6", "12.8"), "6.3"),
    (2, 8): (("12.6", "12.8", "12.9"), "6.4"),
    (2, 9): (("12.6", "12.8", "13.0"), "6.4"),
    (2, 10): (("12.6", "12.8", "13.0"), "7.1"),
    (2, 11): (("12.6", "12.8", "13.0"), "7.2"),
    (2, 12): (("12.6", "13.0", "13.2"), "7.2"),
    (2, 13): (("12.6", "13.0", "13.2"), "7.2"),
    (2, 14): (("12.6", "13.0", "13.2"), "7.2"),
}
NEWEST = "{}.{}".format(*max(_BUILDS))
_JETSONS = (53, 62, 72, 87, 101, 110)  # their builds come from NVIDIA


def _nearest(torch: str) -> tuple[tuple[str, ...], str]:
    return _BUILDS[min(max(release(torch)[:2], min(_BUILDS)), max(_BUILDS))]


def is_known(torch: str) -> bool:
    return release(torch)[:2] in _BUILDS


def cuda_flavour(torch: str, newest_cuda: str | None = None) -> str:
    """The newest build that a driver for `newest_cuda` runs; with no driver known, the middle one."""
    builds = _nearest(torch)[0]
    fitting = [cuda for cuda in builds if newest_cuda and release(cuda) <= release(newest_cuda)]
    chosen = fitting[-1] if fitting else builds[0 if newest_cuda else 1]
    return "cu" + chosen.replace(".", "")


def flavour_for(capability: int, torch: str, besides: str | None) -> str | None:
    """The oldest CUDA build of a release that has code for a GPU, since it asks the least of the driver."""
    for cuda in _nearest(torch)[0] if is_known(torch) else ():
        version = release(cuda)
        oldest, newest = (50, 90) if version < (12, 8) else (75, 121)
        if cuda != besides and oldest <= capability <= newest and capability not in _JETSONS:
            return "cu" + cuda.replace(".", "")
    return None


def rocm_flavour(torch: str) -> str:
    return "rocm" + _nearest(torch)[1]


def companion_version(name: str, torch: str) -> str | None:
    """The release that was made with this torch, as a specifier. The pairing by number ended with 2.14."""
    major, minor, patch = (*release(torch), 0, 0, 0)[:3]
    if major != 2 or minor < 1:
        return None
    if name == "torchvision":
        return f"==0.{minor + 15}.{patch}" if minor <= 14 else ">=0.29.1"
    if name == "torchaudio":
        return f"==2.{minor}.{patch}" if minor <= 11 else ">=2.11"
    return None
