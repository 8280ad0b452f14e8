"""The listed frameworks and `expect.packages`: each is there, with the version and the extras asked for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpu_validate.judge.inspections.results import failed, passed, unanswered
from gpu_validate.judge.knowledge.versions import public
from gpu_validate.judge.requirements import applicable
from gpu_validate.judge.situation import Situation
from gpu_validate.report import words
from gpu_validate_suites.contract.facts.python import Declared
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result
from gpu_validate_suites.contract.requirements import Requirement, canonical, version_matches
from gpu_validate_suites.probes.python.packages import provider

EXTRA = "versions.extra"


def inspect(seen: Situation) -> Iterator[Result]:
    wanted: dict[str, list[Requirement]] = defaultdict(list)
    for requirement in [*map(Requirement, seen.target.frameworks or ()), *seen.target.expect.packages]:
        wanted[canonical(requirement.name)].append(requirement)
    for name, requirements in wanted.items():
        id, state = CheckId("versions.package", name), seen.state_of(name)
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
            extras = dict.fromkeys(extra for each in requirements for extra in each.extras)
            yield from (_extra(seen, name, extra) for extra in extras)


def _extra(seen: Situation, name: str, extra: str) -> Result:
    id, known = CheckId(EXTRA, name, extra), seen.facts.get("extras")
    if known is None:
        return unanswered(id)
    owner = provider(name, known)
    if owner and owner != name and "-cpu" in owner:
        message = f"{name}[{extra}] is expected, and {owner} is installed"
        return failed(id, "extra", message, requirement=f"{name}[{extra}]", remove=owner)
    if not owner or extra not in known[owner]["extras"]:
        offered = ", ".join(known[owner]["extras"]) if owner else ""
        return failed(id, "extra", f"{name} has no extra {extra}; it has {offered or 'none'}")
    if unmet := list(_unmet_by(seen, known, owner, extra, set())):
        message = f"{name}[{extra}] needs {'; '.join(words.some(unmet, 4))}"
        return failed(id, "extra", message, requirement=f"{name}[{extra}]=={public(known[owner]['version'])}")
    return passed(id)


def _unmet_by(
    seen: Situation, known: Mapping[str, Declared], name: str, extra: str, visited: set[tuple[str, str]]
) -> Iterator[str]:
    """What the extra adds to the package's requirements, and is not there. It may name extras in turn."""
    visited.add((name, extra))
    anyway = applicable(seen, known[name]["requirements"])
    for each in (each for each in applicable(seen, known[name]["requirements"], extra) if each not in anyway):
        owner = provider(each.name, known)
        if not owner:
            yield f"{each}, which is not installed"
        elif not version_matches(str(each.specifier), known[owner]["version"]):
            yield f"{each}, and {known[owner]['version']} is installed"
        else:
            for inner in map(canonical, each.extras):
                if (owner, inner) not in visited:
                    yield from _unmet_by(seen, known, owner, inner, visited)


def _for_pip(requirement: Requirement) -> str:
    name, wanted = str(requirement._replace(wanted="")), requirement.wanted
    if not wanted[:1].isdigit():
        return name + wanted
    return f"{name}=={wanted}" + (".*" if wanted.replace(".", "").isdigit() else "")
