"""Keep the values of variables out of a report, wherever a target has echoed them."""

import re
from collections.abc import Mapping
from typing import Any

from gpu_validate.report.model import TargetReport
from gpu_validate_suites.arrays import DTYPES
from gpu_validate_suites.levels import FRAMEWORKS

MIN_LENGTH = 6  # replacing every "1" or "true" would leave nothing to read
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY$", re.IGNORECASE)
_OUR_OWN_WORDS = {*FRAMEWORKS, *DTYPES, "native"}


class Redactor:
    def __init__(self, declared: Mapping[str, str], inherited: Mapping[str, str]) -> None:
        """`declared` is the target's `env`. Of the runner's own variables, those that look secret count."""
        self._declared = declared
        hidden = {name: value for name, value in inherited.items() if _SECRET_NAME.search(name)} | dict(
            declared
        )
        self._names = {
            form: name
            for name, value in hidden.items()
            for form in (value, repr(value)[1:-1], " ".join(value.split()), *value.splitlines())
            if len(form) >= MIN_LENGTH and form not in _OUR_OWN_WORDS
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"<{self._names[match[0]]}>", text) if self._names else text

    def redact(self, report: TargetReport) -> None:
        for name in self._declared.keys() & report.facts.get("env", {}).keys():
            report.facts["env"][name] = f"<{name}>"
        if not self._names:
            return
        report.facts = self._json(report.facts)
        for cause in [
            *report.causes,
            *report.warnings,
            *(each for waiver in report.waivers for each in waiver.waived),
        ]:
            cause.summary, cause.fix = self.text(cause.summary), self.text(cause.fix)
            cause.evidence = list(map(self.text, cause.evidence))
        for check in report.checks:
            check.message, check.detail = self.text(check.message), self.text(check.detail)
            if check.suite == "pytest":  # a test's parameters are part of its id
                check.id = self.text(check.id)

    def _json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._json(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._json, value))
        return self.text(value) if isinstance(value, str) else value
