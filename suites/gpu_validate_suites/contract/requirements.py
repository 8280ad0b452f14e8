"""The version rules that `expect` and the `requires` marker share.

A bare version matches whole leading components, and anything else is a PEP 440 specifier. A local tag or a
pre-release of what is installed counts only in a clause that names one.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from packaging.version import Version

_RELEASE = r"[0-9]+(?:\.[0-9]+)*"
_CLAUSE = r"(===|~=|==|!=|<=|>=|<|>|)\s*[vV]?([0-9]\S*|(?<====)\S+)"


class Requirement(NamedTuple):
    """A package, and the versions of it that will do: any, when `wanted` is empty."""

    name: str
    wanted: str = ""
    extras: tuple[str, ...] = ()

    def met_by(self, version: str | None) -> bool:
        return version_matches(self.wanted, version)

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return self.name + extras + (" " if self.wanted[:1].isdigit() else "") + self.wanted


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_requirement(text: str) -> Requirement:
    """Read `torch`, `jax[cuda]>=0.6,<1` or `torch 2.4`. Raises ValueError, with what to write instead."""
    from gpu_validate_suites.contract import pep440

    head, _, last = text.strip().rpartition(" ")
    bare = last if re.match(r"[vV]?[0-9]", last) and re.search(r"[\w\]]\s*$", head) else ""
    advice = "write it like torch or torch>=2.4,<3"
    try:
        parsed = pep440.Requirement(head if bare else text.strip())
    except pep440.InvalidRequirement:
        raise ValueError(f"{text!r} is not a package requirement; {advice}") from None
    if (
        parsed.url
        or parsed.marker
        or (bare and parsed.specifier)
        or re.fullmatch(f"[vV]?{_RELEASE}", parsed.name)
    ):
        raise ValueError(f"{text!r} is not a package and its versions alone; {advice}")
    wanted = bare or ",".join(sorted(map(str, parsed.specifier), reverse=True))  # lower bounds first
    return Requirement(
        parsed.name, wanted and parse_wanted(wanted), tuple(sorted(map(canonical, parsed.extras)))
    )


def parse_wanted(text: str) -> str:
    """The plain spelling of a version or a specifier. Raises ValueError, with what to write instead."""
    return ",".join(operator + version for operator, version in _clauses(text))


def version_matches(wanted: str, actual: str | None) -> bool:
    """Whether `actual` is one of the `wanted` versions. What cannot be determined is not met."""
    if not wanted.strip():
        return actual is not None
    clauses = _clauses(wanted)
    return actual is not None and all(_holds(*clause, actual.strip()) for clause in clauses)


def _clauses(text: str) -> list[tuple[str, str]]:
    # 12.x and 12.* are the bare 12.
    spelling = re.sub(rf"^\s*([vV]?{_RELEASE})\.[xX*]\s*$", r"\1", text)
    matches = [re.fullmatch(_CLAUSE, part.strip()) for part in spelling.split(",")]
    clauses = [(match[1], match[2]) for match in matches if match]
    bare_among_others = len(clauses) > 1 and not all(operator for operator, _ in clauses)
    if len(clauses) < len(matches) or bare_among_others or not all(_is_valid(*clause) for clause in clauses):
        raise ValueError(f'{text!r} is not a version; write one like 12.6, or a range like ">=2.4,<3"')
    return clauses


def _is_valid(operator: str, version: str) -> bool:
    if operator != "~=" and re.fullmatch(_RELEASE, version):
        return True  # The usual case, without the cost of importing packaging.
    from gpu_validate_suites.contract.pep440 import InvalidSpecifier, Specifier

    try:
        Specifier((operator or "==") + version)
    except InvalidSpecifier:
        return False
    return True


def _holds(operator: str, version: str, actual: str) -> bool:
    from gpu_validate_suites.contract.pep440 import Specifier, Version

    if operator == "===":
        return version.lower() == actual.lower()
    found = _read(actual)
    if found is None:
        return False
    if version.endswith(".*"):
        return _starts_with(found, Version(version[:-2])) != (operator == "!=")
    named = Version(version)
    if named.local and not operator:
        same_tag = f"{found.local}.".startswith(f"{named.local}.")
        return bool(found.local) and same_tag and _holds("", named.public, actual)
    if not operator and named.public == named.base_version:
        return _starts_with(found, named)
    if not named.local:
        found = Version(found.public)
    if found.is_prerelease and not named.is_prerelease:
        tag = f"+{found.local}" if found.local else ""
        found = Version(found.base_version + tag)
    return Specifier((operator or "==") + str(named)).contains(found, prereleases=True)


def _starts_with(found: Version, prefix: Version) -> bool:
    length = len(prefix.release)
    return found.epoch == prefix.epoch and (found.release + (0,) * length)[:length] == prefix.release


def _read(actual: str) -> Version | None:
    """Vendors append what they like (`6.1.40093-f61212abc`): beyond PEP 440, the leading numbers count."""
    from gpu_validate_suites.contract.pep440 import InvalidVersion, Version

    # A dash is followed by a build number (ROCm's 6.3.4-76), which PEP 440 would take for a post-release.
    try:
        return Version(re.sub(r"^([0-9.]+)-[0-9]+$", r"\1", actual))
    except InvalidVersion:
        release = re.match(f"[vV]?({_RELEASE})", actual)
        return Version(release[1]) if release else None
