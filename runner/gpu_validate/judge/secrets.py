"""Keep the values of variables out of a report, wherever a target has echoed them."""

import re
from collections.abc import Mapping
from typing import Any

from gpu_validate.launch.masking import Mask
from gpu_validate.report.model import TargetReport
from gpu_validate_suites.arrays import DTYPES
from gpu_validate_suites.levels import FRAMEWORKS
from gpu_validate_suites.probes.system import RELEVANT_VARIABLES

_LOOKS_SECRET = re.compile(r"^[^=]*(TOKEN|SECRET|PASSW|CREDENTIAL|_KEY=)|://[^/\s]+:[^/\s]+@", re.IGNORECASE)
_OUR_OWN_WORDS = {*FRAMEWORKS, *DTYPES, "native"}
# As `print(os.environ)` and `env` write them.
_DICTIONARY_ITEM = re.compile(r"""(['"])([A-Z_][A-Z0-9_]*)\1: (['"])(?:\\.|(?!\3).)*\3""")
_ASSIGNED_NAME = re.compile(r"\b(\w+)=")


class Redactor:
    """A value under `env`, or one that looks secret, goes wherever it stands. Any other variable that is not
    a relevant one goes where it stands beside its name."""

    def __init__(self, declared: Mapping[str, str], inherited: Mapping[str, str]) -> None:
        self._declared = declared
        self._private = {name: value for name, value in inherited.items() if name not in RELEVANT_VARIABLES}
        self._private |= declared
        self._mask = Mask(
            {
                name: value
                for name, value in self._private.items()
                if (name in declared or _LOOKS_SECRET.search(f"{name}={value}"))
                and value not in _OUR_OWN_WORDS
            }
        )

    def redact(self, report: TargetReport) -> None:
        for name in self._declared.keys() & report.facts.get("env", {}).keys():
            report.facts["env"][name] = f"<{name}>"
        report.facts = self._json(report.facts)
        waived = (cause for waiver in report.waivers for cause in waiver.waived)
        for cause in [*report.causes, *report.warnings, *waived]:
            cause.summary, cause.fix = self._text(cause.summary), self._text(cause.fix)
            cause.evidence = list(map(self._text, cause.evidence))
        for check in report.checks:
            check.message, check.detail = self._text(check.message), self._text(check.detail)
            if check.suite == "pytest":  # a test's parameters are part of its id
                check.id = self._text(check.id)

    def _text(self, text: str) -> str:
        text = self._mask(text)
        for name in self._private.keys() & set(_ASSIGNED_NAME.findall(text)):
            if value := self._private[name]:
                text = re.sub(rf"\b{name}=(['\"]?){re.escape(value)}\1(?![\w/])", f"{name}=<{name}>", text)
        return _DICTIONARY_ITEM.sub(self._item, text)

    def _item(self, match: re.Match[str]) -> str:
        name = match[2]
        return (
            match[0] if name in RELEVANT_VARIABLES and name not in self._declared else f"'{name}': <{name}>"
        )

    def _json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._json(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._json, value))
        return self._mask(value) if isinstance(value, str) else value
