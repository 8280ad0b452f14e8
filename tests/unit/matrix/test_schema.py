import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from gpu_validate.matrix import limits
from gpu_validate.matrix.keys.schema import json_schema, reference

PAGE = (Path(__file__).parents[3] / "docs/matrix.md").read_text()
EXAMPLES = [
    Path(__file__).with_name("example.yaml").read_text(),
    *re.findall(r"```yaml\n(.*?)```", PAGE, re.S),
]


def schema_errors(text):
    # As an editor reads it, with dates as text.
    document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    jsonschema.Draft7Validator.check_schema(json_schema())
    return list(jsonschema.Draft7Validator(json_schema()).iter_errors(document))


@pytest.mark.parametrize("text", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_load_and_fit_the_schema(project, text):
    assert project.load(text).targets
    assert schema_errors(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "targets: {}",
        "targets: {a: {accelerator: tpu}}",
        "targets: {a: {accelerator: cpu, expect: {gpu: 1}}}",
        "targets: {a: {accelerator: cpu, image: [a]}}",
        "{targets: {a: {accelerator: cpu}}, waivers: [{cause: a}]}",
    ],
)
def test_the_schema_refuses_what_the_loader_does(project, text):
    assert project.errors(text)
    assert schema_errors(text)


def test_the_reference_is_current():
    assert PAGE.split("<!-- generated: keys -->")[1].split("<!-- end -->")[0].strip() == reference()


def test_the_page_states_the_limits():
    section = PAGE.split("## Limits")[1]
    for name in filter(str.isupper, vars(limits)):
        assert re.search(rf"\| {getattr(limits, name):,}\b", section), name
