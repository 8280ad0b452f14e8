import pytest

from tests.support.cli import run, run_matrix

MATRIX = """
version: 1
defaults: {accelerator: cpu, frameworks: []}
targets:
  a: {expect: {imports: json}}
  b: {expect: {imports: csv}}
  c: {expect: {imports: no_such_module}}
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for name in "abc":
        run_matrix(folder, MATRIX, "--target", name, "--out", name)
    return folder


@pytest.mark.parametrize(
    ("names", "options", "code"),
    [
        ("ab", [], 0),
        ("abc", [], 1),
        ("ab", ["--matrix", "matrix.yaml"], 3),
        ("", ["--matrix", "matrix.yaml"], 3),
    ],
)
def test_merging_exits_as_run_does(jobs, names, options, code):
    result = run(jobs, "report", *(f"{name}/report.json" for name in names), *options)
    assert result.code == code, result
    assert list(result.targets) == list("abc" if options else names)
    assert ("no-report" in result.stdout) == bool(options)


def test_the_same_target_twice_is_refused_and_leaves_no_earlier_green(jobs):
    assert run(jobs, "report", "a/report.json").code == 0
    result = run(jobs, "report", "a/report.json", "a/report.json")
    assert (result.code, list(result.out.iterdir())) == (2, [])


def test_a_report_can_be_written_again_in_place(jobs):
    before = (jobs / "c/junit.xml").read_text()
    assert run(jobs, "report", "c/report.json", "--out", "c").code == 1
    assert (jobs / "c/junit.xml").read_text() == before
