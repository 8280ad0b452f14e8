"""Python packages that are absent, or at versions that do not fit."""

import re
from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import outage
from gpu_validate.judge.causes.environment.linking import outdated_wheel
from gpu_validate.judge.causes.pip import pip
from gpu_validate.judge.causes.rule import Finding, cause, grouped, headline
from gpu_validate.judge.knowledge.versions import release
from gpu_validate.judge.requirements import applicable, declared_by, installed_version, unmet
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import BROKEN
from gpu_validate_suites.contract.frameworks import FRAMEWORKS
from gpu_validate_suites.contract.requirements import canonical
from gpu_validate_suites.probes.python.packages import provider

_NUMPY_ABI = (
    r"_ARRAY_API not found",
    r"compiled using NumPy 1\.x",
    r"numpy\._?core\.\w*(multiarray|umath) failed to import",
    r"numpy\.\w+ size changed, may indicate binary incompatibility",
    r"module compiled against (API|ABI) version",
    r"Numpy is not available",
)
_PROTOBUF = (
    r"Descriptors cannot (not )?be created directly",
    r"cannot import name '\w+' from 'google\.protobuf",
    r"Detected (mismatched|incompatible) Protobuf Gencode",
    r"'MessageFactory' object has no attribute 'GetPrototype'",
)
# Modules that are not named after their distribution.
_DISTRIBUTIONS = {
    "google": "protobuf",
    "pil": "pillow",
    "yaml": "pyyaml",
    "absl": "absl-py",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "pkg-resources": "setuptools",
}


@cause(
    "package-missing",
    "image",
    remedy="Install the package.",
    tell="Check that pip and python belong to the same environment: use `python -m pip`.",
    signs=[r"ModuleNotFoundError: No module named '\w+'$"],
)
def package_missing(seen: Situation) -> Iterator[Finding]:
    """A package that is expected, or that an expected one needs, is not installed."""
    for failure in seen.failures("absent"):
        dependants = [each for each in seen.errors() if _absent_module(seen, each) == failure.subject]
        fix = pip(seen, "install", failure.data["requirement"])
        evidence = [f"looked with {seen.transcript.python}", _checkout(seen, failure.subject)]
        yield Finding(failure.message, [failure, *dependants], evidence, fix)
    for failure in seen.failures("extra"):
        fix = "Correct the extra's name, or install a release that has it."
        if requirement := failure.data.get("requirement"):
            fix = pip(seen, "install", requirement)
        if rival := failure.data.get("remove"):
            fix = f"{pip(seen, 'uninstall', '--yes', rival)} && {fix}"
        yield Finding(failure.message, [failure], fix=fix)
    for name, failures in grouped(seen.errors(), lambda failure: _absent_module(seen, failure)).items():
        needer = seen.owner_of(failures[0])
        declared = [each for each in applicable(seen, declared_by(seen, needer)) if each.name == name]
        summary = f"{name}, which {needer} needs, is not installed" if needer else f"{name} is not installed"
        yield Finding(
            summary,
            failures,
            [headline(failures[0]), _checkout(seen, name)],
            pip(seen, "install", str(declared[0]) if declared else name),
        )


def _checkout(seen: Situation, name: str) -> str | None:
    path = seen.facts.get("checkouts", {}).get(name)
    return path and f"{path} is only in the working folder, which does not count as installed"


def _absent_module(seen: Situation, failure: Failure) -> str | None:
    match = re.match(r"ModuleNotFoundError: No module named '(\w+|google\.protobuf)'$", failure.message)
    if not match or match[1].startswith("_") or "versions" not in seen.evidence:
        return None
    module = canonical(match[1].partition(".")[0])
    name = _DISTRIBUTIONS.get(module, module)
    return None if installed_version(seen, name) else name


@cause(
    "numpy-abi",
    "image",
    remedy="Upgrade the package that holds the extension, or install `numpy<2`.",
    tell=(
        "The last frame outside NumPy names the extension. torch 2.2 only warns at import, and fails at "
        "`.numpy()`."
    ),
    signs=_NUMPY_ABI,
)
def numpy_abi(seen: Situation) -> Iterator[Finding]:
    """An extension was compiled against another major version of NumPy than the installed one."""

    def extension(failure: Failure) -> str | None:
        # NumPy prints its explanation, and the extension may then raise anything.
        printed = failure.is_import and any(re.search(sign, failure.output) for sign in _NUMPY_ABI)
        if printed or failure.search(*_NUMPY_ABI):
            return seen.owner_of(failure, besides=["numpy"]) or failure.subject
        return None

    numpy = installed_version(seen, "numpy") or "of unknown version"
    for name, failures in grouped(seen.errors(), extension).items():
        if release(numpy) >= (2,):
            fix = f"{pip(seen, 'install', '--upgrade', name)}  # or: {pip(seen, 'install', 'numpy<2')}"
        else:
            fix = pip(seen, "install", "--upgrade", "numpy")
        summary = f"{name} {installed_version(seen, name) or ''} was compiled for another NumPy than {numpy}"
        yield Finding(" ".join(summary.split()), failures, [headline(failures[0])], fix)


@cause(
    "protobuf-mismatch",
    "image",
    remedy="Install a protobuf in the range that the failing package declares.",
    tell="The traceback ends in a _pb2.py file or inside google/protobuf.",
    signs=_PROTOBUF,
)
def protobuf_mismatch(seen: Situation) -> Iterator[Finding]:
    """Generated protocol buffer code does not fit the installed protobuf."""

    def user(failure: Failure) -> str | None:
        innermost = "".join(failure.files[:1])
        if innermost.endswith("_pb2.py") or "/google/protobuf/" in innermost or failure.search(*_PROTOBUF):
            return seen.owner_of(failure, besides=["protobuf"]) or failure.subject
        return None

    version = installed_version(seen, "protobuf")
    for name, failures in grouped(seen.errors(), user).items():
        wanted = [each for each in unmet(seen, declared_by(seen, name)) if each.name == "protobuf"]
        evidence = [f"{name} requires {wanted[0]}" if wanted else None, headline(failures[0])]
        fix = pip(seen, "install", str(wanted[0])) if wanted else pip(seen, "install", "--upgrade", name)
        yield Finding(f"{name} does not work with protobuf {version}", failures, evidence, fix)


@cause(
    "dependency-conflict",
    "image",
    remedy="Install the range that the framework declares.",
    tell="`pip check` lists it.",
    signs=[r"requires \S+, but you have \S+ \S+ which is incompatible", r"has requirement \S+, but you have"],
)
def dependency_conflict(seen: Situation) -> Iterator[Finding]:
    """A requirement that a framework declares is not met. A warning while everything works."""
    for name, lines in seen.facts.get("requirements", {}).items():
        framework = _framework_behind(name)
        if seen.state_of(framework) is None:
            continue  # it is not among the frameworks, so it is left alone
        for requirement in unmet(seen, lines):
            if version := installed_version(seen, requirement.name):
                failures = [
                    each
                    for each in seen.errors()
                    if _runs_into(seen, each, requirement.name)
                    or outdated_wheel(seen, each) == requirement.name
                ]
                if failures or not _is_explained(seen, framework):
                    summary = f"{name} requires {requirement}, and {version} is installed"
                    yield Finding(
                        summary,
                        failures,
                        [*map(headline, failures[:1])],
                        pip(seen, "install", str(requirement)),
                    )


def _framework_behind(distribution: str) -> str:
    """The framework that this distribution provides, or is a companion of."""
    parts = ((name, part) for name, each in FRAMEWORKS.items() for part in (name, *each.companions))
    return next((name for name, part in parts if provider(part, [distribution])), distribution)


def _runs_into(seen: Situation, failure: Failure, name: str) -> bool:
    return failure.is_import and (
        seen.owner_of(failure) == name or f"'{name.replace('-', '_')}" in failure.message
    )


def _is_explained(seen: Situation, framework: str) -> bool:
    """Whether the framework is broken for a reason that has been named, which a warning would only repeat."""
    failed = {
        id
        for id, result in seen.results.items()
        if result["backend"] == framework and result.get("status") in BROKEN
    }
    return bool(failed - {failure.id for failure in seen.failures()})


@cause("version-mismatch", "image", remedy="Install the expected version, or change `expect`.")
def version_mismatch(seen: Situation) -> Iterator[Finding]:
    """A version is not the one that `expect` or --require asks for."""
    for failure in seen.failures("version"):
        requirement = failure.data.get("requirement")
        fix = (
            pip(seen, "install", requirement)
            if requirement
            else "Use a build with that version, or change `expect`."
        )
        yield Finding(failure.message, [failure], fix=fix)
    for failure in seen.failures("driver-version") if seen.driver_version or not outage(seen) else ():
        yield Finding(
            failure.message, [failure], fix="Install that driver, or change `expect`.", side="machine"
        )
    for failure in seen.failures("no-gpu-build"):
        yield Finding(failure.message, [failure], fix="Install a GPU build, or change `expect`.")
