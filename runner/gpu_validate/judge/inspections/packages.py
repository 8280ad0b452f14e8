"""The listed frameworks and `expect.packages`: each is there, and at the version asked for."""

from collections import defaultdict
from collections.abc import Iterator

from gpu_validate.judge.inspections.results import failed, passed, unanswered
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.messages import Result
from gpu_validate_suites.requirements import Requirement, canonical


def inspect(seen: Situation) -> Iterator[Result]:
    wanted: dict[str, list[Requirement]] = defaultdict(list)
    for requirement in [*map(Requirement, seen.target.frameworks or ()), *seen.target.expect.packages]:
        wanted[canonical(requirement.name)].append(requirement)
    for name, requirements in wanted.items():
        id, state = f"versions.package[{name}]", seen.state_of(name)
        if state == "absent":
            yield failed(id, "absent", f"{name} is not installed", requirement=_for_pip(requirements[-1]))
        elif state != "imported":
            yield unanswered(id)
        else:
            version = seen.facts["required"][name]["version"]
            unmet = [each for each in requirements if each.wanted and not each.met_by(version)]
            if unmet:
                message = f"{name} is {version or 'of unknown version'}, and {unmet[0].wanted} is expected"
                yield failed(id, "version", message, requirement=_for_pip(unmet[0]))
            else:
                yield passed(id, version or "")


def _for_pip(requirement: Requirement) -> str:
    name, wanted = requirement
    if not wanted[:1].isdigit():
        return name + wanted
    return f"{name}=={wanted}" + (".*" if wanted.replace(".", "").isdigit() else "")
