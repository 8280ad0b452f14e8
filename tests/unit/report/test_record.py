import json
import math
from dataclasses import asdict
from pathlib import Path

import jsonschema
import pytest

from gpu_validate.errors import UsageError
from gpu_validate.report import files, record
from tests.unit.report import samples
from tests.unit.report.samples import run

# Written by the first release. It is never edited: every later release must open it.
SCHEMA_1 = Path(__file__).with_name("schema-1.json")
MINIMAL = {
    "schema": 1,
    "verdict": "passed",
    "targets": [{"name": "a", "verdict": "passed", "accelerator": "cpu"}],
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "old.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return files.read(path)

    return read


def with_target(**fields):
    return {**MINIMAL, "targets": [MINIMAL["targets"][0] | fields]}


def holds(found, stored):
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(found, stored, strict=True))
    return found == stored


def test_a_stored_report_of_schema_1_opens_whole(tmp_path):
    stored, report = json.loads(SCHEMA_1.read_text()), files.read(SCHEMA_1)
    assert holds(asdict(report), stored)
    jsonschema.validate(stored, files.json_schema())
    files.write(report, tmp_path)
    assert holds(json.loads((tmp_path / "report.json").read_text()), stored)


@pytest.mark.parametrize("indented", [0, 10**6])
@pytest.mark.parametrize("targets", [[], [samples.node(1, gpus=2, burn=True), samples.waived_target()]])
def test_a_report_comes_back_equal(read, monkeypatch, indented, targets):
    monkeypatch.setattr(record, "INDENTED_CHECKS", indented)
    assert read(b"".join(record.dump(run(*targets)))) == run(*targets)


def test_nan_and_undecodable_text_still_make_strict_json_under_the_schema(read):
    data = b"".join(record.dump(run(samples.hostile_target("a\udc80\x1b"))))
    jsonschema.validate(json.loads(data.decode(), parse_constant=pytest.fail), files.json_schema())
    check = read(data).targets[0].checks[0]
    assert check.message == "a?\x1b"
    assert math.isnan(check.metrics[check.message].value)


def test_the_schema_refuses_what_the_reader_refuses():
    validator = jsonschema.Draft202012Validator(files.json_schema())
    validator.check_schema(validator.schema)
    assert validator.is_valid(MINIMAL)
    assert not validator.is_valid(with_target(verdict="fine"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_minimal_report_opens_with_keys_of_a_later_release(read, encoding):
    assert read(json.dumps(with_target(later=1)).encode(encoding)).exit_code == 0


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "it is empty"),
        (b'{"schema": 1, "verd', "not JSON, or was cut short"),
        (b"<testsuites/>", "not JSON"),
        (b"\x1f\x8b\x08\xff\xfe", "not JSON"),
        (b"\xff\xfe\x00\xd8x", "not text"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
        ([], "not a JSON object"),
        ({}, "verdict: Field required"),
        (with_target(verdict="fine"), r"targets\[0\]\.verdict: Input should be 'passed'"),
        ({**MINIMAL, "schema": 2}, "schema 2.*upgrade"),
        ({"schema": 2, "runs": []}, "schema 2.*upgrade"),
        ({**MINIMAL, "schema": 0}, "no schema 0"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(read, content, said):
    with pytest.raises(UsageError, match=rf"old\.json.*{said}"):
        read(content)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.json: No such file"):
        files.read(tmp_path / "gone.json")
    with pytest.raises(UsageError, match=r"is a folder.*report\.json"):
        files.read(tmp_path)


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (with_target(verdict="failed"), "failed"),
        (with_target(verdict="incomplete"), "incomplete"),
        (with_target(causes=[asdict(samples.mismatch())]), "failed"),
        (with_target(checks=[asdict(samples.check("a.b", "error"))]), "failed"),
        ({**MINIMAL, "targets": []}, "incomplete"),
        ({**MINIMAL, "signal": 2}, "incomplete"),
        ({**MINIMAL, "verdict": "failed"}, "failed"),
    ],
)
def test_a_report_that_contradicts_itself_is_not_green(read, content, verdict):
    assert read(content).verdict == verdict
