"""Shared libraries that are missing, or are not the ones that the wheels brought."""

import os
import re
import shlex
from collections.abc import Iterator

from gpu_validate.judge.causes.declared import applicable, declared_by, installed_version, unmet
from gpu_validate.judge.causes.pip import pip, reinstall
from gpu_validate.judge.causes.rule import Finding, cause, grouped, headline
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate_suites.probes.evidence import ShadowedLibrary

_WRONG_LIBRARY = (
    r"undefined symbol: \w+",
    r"version [`']\S+' not found",
    r"cuDNN version incompatibility",
    r"Loaded runtime CuDNN library: \S+ but source was compiled with",
)
_NOT_FOUND = (
    r"([\w.+-]+\.so[\d.]*): cannot open shared object file",
    r"Error loading shared library ([\w.+-]+\.so[\d.]*)",
    r"(lib[\w+-]+\.so)\S* not found in the system path",
    r"Unable to load any of \{(lib[\w+-]+\.so)",
    r"Could not (?:load|locate) (?:dynamic )?library '?(lib[\w+-]+\.so[\d]*)",
    r"failed to open (lib[\w+-]+\.so[\d.]*\d)",
)
_DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-ml.so")


@cause(
    "library-shadowed",
    "image",
    remedy="Take the other copy off LD_PRELOAD or LD_LIBRARY_PATH.",
    tell="`LD_DEBUG=libs python -c 'import torch'` shows the library coming from outside site-packages.",
    signs=[r"undefined symbol: (?!_ZNK?\d+(c10|at|torch|caffe2)|aoti_torch|torch_)\w+", *_WRONG_LIBRARY[1:]],
)
def library_shadowed(seen: Situation) -> Iterator[Finding]:
    """The loader took another copy of a library than the one that the wheels ship, and it does not fit."""
    shadows = {shadow["loaded"]: shadow for shadow in seen.evidence.get("shadowed_libraries", ())}

    def culprit(failure: Failure) -> str | None:
        too_old = failure.search(r"(/\S+): version [`']\S+' not found")
        if too_old and _variable_for(seen, too_old[1]):
            return too_old[1]
        return next((path for path, shadow in shadows.items() if _is_to_blame(shadow, failure)), None)

    for path, failures in grouped(seen.errors(), culprit).items():
        shadow = shadows.get(path)
        evidence = [
            f"it hides {shadow['hides']} of {shadow['distribution']}" if shadow else None,
            headline(failures[0]),
        ]
        yield Finding(
            f"{path} is loaded in place of the right copy", failures, evidence, _unshadow(seen, path, shadow)
        )


def _is_to_blame(shadow: ShadowedLibrary, failure: Failure) -> bool:
    """Another copy is harmless in itself: the error must be one that this copy can have caused."""
    if any(symbol in failure.text for symbol in shadow["lacks"]) or f"{shadow['loaded']}:" in failure.text:
        return True
    family = re.sub(r"^lib|[_.-].*", "", os.path.basename(shadow["loaded"]))
    return len(family) > 3 and not failure.search(*_NOT_FOUND) and family.lower() in failure.message.lower()


def _variable_for(seen: Situation, path: str) -> tuple[str, str] | None:
    """The variable, and the entry in it, through which the loader came to this file."""
    real_paths = seen.evidence.get("loader_entries", {})
    for variable in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        for entry in filter(None, re.split(r"[: ]", seen.env.get(variable, ""))):
            if {entry.rstrip("/"), real_paths.get(entry)} & {path, os.path.dirname(path)}:
                return variable, entry
    return None


def _unshadow(seen: Situation, path: str, shadow: ShadowedLibrary | None) -> str:
    if found := _variable_for(seen, path):
        variable, entry = found
        rest = [other for other in re.split(r"[: ]", seen.env[variable]) if other and other != entry]
        command = f"export {variable}={shlex.quote(':'.join(rest))}" if rest else f"unset {variable}"
        return f"{command}  # takes {entry} off it"
    folder = os.path.dirname(shadow["hides"]) if shadow else "the wheel's folder"
    return f"Remove the package that installed {path}, or put {folder} first on LD_LIBRARY_PATH."


@cause(
    "mixed-nvidia-wheels",
    "image",
    remedy=(
        "Keep one CUDA family per environment: uninstall the other's nvidia-* wheels and reinstall your own."
    ),
    tell="`pip list | grep nvidia` shows the same library with two of -cu11, -cu12 and -cu13.",
    signs=[r"(?s)(nvidia-(?:nccl|cudnn|cusparselt|nvshmem))-cu(1\d)\b.*\1-cu(?!\2)1\d"],
)
def mixed_nvidia_wheels(seen: Situation) -> Iterator[Finding]:
    """Wheels of two CUDA families own the same file, and the one installed last has won. A warning while
    everything works."""
    contested: dict[str, list[str]] = seen.facts.get("contested_files", {})
    if not contested:
        return
    wheels = sorted({wheel for owners in contested.values() for wheel in owners})
    families = {re.sub(r"^lib|[_.-].*", "", os.path.basename(file)) for file in contested}
    failures = [each for each in seen.errors() if any(family in each.message.lower() for family in families)]
    kept = [each for each in applicable(seen, declared_by(seen, "torch")) if each.name in wheels]
    fix = None
    if kept:
        install = pip(seen, "install", "--no-deps", *map(str, kept))
        fix = (
            f"{pip(seen, 'uninstall', '-y', *wheels)} && {install}  # and keep other CUDA families in "
            "another environment"
        )
    evidence = [f"{file} belongs to {' and '.join(owners)}" for file, owners in list(contested.items())[:3]]
    yield Finding(
        f"{', '.join(wheels)} overwrite each other's files",
        failures,
        [*evidence, *map(headline, failures[:1])],
        fix,
    )


@cause(
    "library-missing",
    "image",
    remedy="Reinstall the wheel that owns the library, or install the system package that has it.",
    tell=(
        "The package's metadata is intact, so pip sees nothing wrong. libcuda.so.1 comes from the "
        "driver, not a wheel."
    ),
    signs=[
        r"(?<![\w.-])(?!libcuda\.so|libnvidia-ml|lib(torch|c10))" + _NOT_FOUND[0],
        *_NOT_FOUND[2:4],
    ],
)
def library_missing(seen: Situation) -> Iterator[Finding]:
    """A shared library that a package needs is not there."""
    missing = [
        damage
        for damage in seen.evidence.get("damaged", ())
        if damage["size"] is None and ".so" in damage["path"]
    ]

    def library(failure: Failure) -> str | None:
        if failure.backend == "native":
            return None
        if match := failure.search(*_NOT_FOUND):
            return match[1].rstrip(".")
        # Whatever the wording: a library that RECORD lists is gone, and the error names it or its module.
        names = (os.path.basename(damage["path"]) for damage in missing)
        text = f"{failure.message}\n{failure.output}"
        return next(
            (name for name in names if re.search(rf"\b{re.escape(name.partition('.')[0])}\b", text)), None
        )

    for name, failures in grouped(seen.errors(), library).items():
        lost = next((damage for damage in missing if os.path.basename(damage["path"]).startswith(name)), None)
        needer = seen.owner_of(failures[0]) or failures[0].subject
        if lost:
            summary = f"{name} of {lost['distribution']} is missing"
            evidence = [f"{lost['path']} is in that wheel's RECORD, and not on disk", headline(failures[0])]
            yield Finding(summary, failures, evidence, reinstall(seen, lost["distribution"]))
        else:
            yield Finding(
                f"{name}, which {needer} needs, is missing",
                failures,
                [headline(failures[0])],
                _supply(seen, name, needer),
            )


def _supply(seen: Situation, library: str, needer: str) -> str:
    """For a library that no installed wheel owns."""
    if library.startswith(_DRIVER_LIBRARIES):
        return f"{needer} needs the NVIDIA driver even to import: validate it on a machine with a GPU."
    family = re.sub(r"^lib|(Lt)?[_.].*", "", library).lower().replace("cudart", "cuda-runtime")
    absent = [
        each for each in unmet(seen, declared_by(seen, needer)) if not installed_version(seen, each.name)
    ]
    wheels = [each for each in absent if family in each.name] or [
        each for each in absent if each.name == "cuda-toolkit"
    ]
    if wheels:
        return pip(seen, "install", str(wheels[0]))
    toolkit = [each for each in applicable(seen, declared_by(seen, needer)) if each.name == "cuda-toolkit"]
    if toolkit and any(extra in family or family in extra for extra in toolkit[0].extras):
        return pip(seen, "install", str(toolkit[0]))
    return f"Install the package that provides {library}, or put its folder on LD_LIBRARY_PATH."
