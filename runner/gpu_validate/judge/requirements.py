"""Hold what a distribution declares that it requires against what is installed."""

from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement

from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.requirements import canonical, version_matches
from gpu_validate_suites.probes.python.packages import provider


def applicable(seen: Situation, lines: Iterable[str], extra: str = "") -> list[Requirement]:
    """The requirements whose markers hold in the target, under canonical names."""
    system = seen.system
    python, platform = system.get("python", "3"), system.get("platform", "linux")
    environment = {
        "extra": extra,
        "python_full_version": python,
        "python_version": ".".join(python.split(".")[:2]),
        "sys_platform": platform,
        "platform_system": {"win32": "Windows"}.get(platform, platform.capitalize()),
        "platform_machine": system.get("arch", ""),
    }
    requirements = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if not requirement.marker or requirement.marker.evaluate(environment):
            requirement.name, requirement.marker = canonical(requirement.name), None
            requirements.append(requirement)
    return requirements


def installed_version(seen: Situation, name: str) -> str | None:
    versions = {**seen.evidence.get("versions", {}), **seen.packages}
    return versions.get(provider(name, versions) or "")


def unmet(seen: Situation, lines: Iterable[str]) -> list[Requirement]:
    return [
        requirement
        for requirement in applicable(seen, lines)
        if not version_matches(str(requirement.specifier), installed_version(seen, requirement.name))
    ]


def declared_by(seen: Situation, name: str | None) -> list[str]:
    suspect = seen.evidence.get("suspects", {}).get(name or "")
    return (
        suspect["requirements"] if suspect else list(seen.facts.get("requirements", {}).get(name or "", ()))
    )
