"""Write the JSON Schemas, and the parts of the docs that come from the source."""

import inspect
import json
import re
from pathlib import Path

from gpu_validate.judge import explain
from gpu_validate.matrix import schema
from gpu_validate.report import files
from gpu_validate_suites import registry

ROOT = Path(__file__).parents[1]
CHECKS = ROOT / "suites/gpu_validate_suites/checks"


def checks_table(suite: str) -> str:
    rows = [
        (
            f"| `{check.name}` | {', '.join(check.backends)} | "
            f"{' '.join((inspect.getdoc(check.function) or '').split())} |"
        )
        for check in registry.checks_of(suite)
    ]
    return "\n".join(["| check | back ends | what it shows |", "| --- | --- | --- |", *rows])


def filled(page: str, parts: dict[str, str]) -> str:
    text = (ROOT / page).read_text()
    for name, part in parts.items():
        start, end = re.search(rf"<!-- generated: {name} -->\n(.*?)<!-- end -->", text, re.DOTALL).span(1)
        text = f"{text[:start]}{part}\n{text[end:]}"
    return text


def generated() -> dict[str, str]:
    suites = [file.stem for file in CHECKS.glob("[a-z]*.py")]
    return {
        "schemas/matrix.schema.json": json.dumps(schema.json_schema(), indent=2) + "\n",
        "schemas/report.schema.json": json.dumps(files.json_schema(), indent=2) + "\n",
        "docs/matrix.md": filled("docs/matrix.md", {"keys": schema.reference()}),
        "docs/causes.md": filled("docs/causes.md", {"causes": explain.reference()}),
        "docs/suites.md": filled("docs/suites.md", {suite: checks_table(suite) for suite in suites}),
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text)
