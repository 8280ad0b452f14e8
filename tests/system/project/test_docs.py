import re
import runpy
import shlex

import pytest

from gpu_validate import UsageError
from gpu_validate.cli.program import program
from gpu_validate.matrix.load import load
from gpu_validate.matrix.options import Options
from tests.support import cli
from tests.support.tiers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES += [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "suites/README.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_what_is_generated_is_current():
    generated = runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]()
    assert not [name for name, text in generated.items() if (ROOT / name).read_text() != text], (
        "run `make generate`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_the_readme_lists_every_page():
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert not [name for name in names if f"({name})" not in PAGES[0].read_text()]


MATRICES = [
    (page.name, text) for page in PAGES for text in blocks(page, "yaml") if re.search("^targets:", text, re.M)
]


@pytest.mark.parametrize(("page", "text"), MATRICES, ids=[page for page, _ in MATRICES])
def test_every_matrix_in_the_docs_loads(tmp_path, page, text):
    (tmp_path / "matrix.yaml").write_text(text)
    assert load(tmp_path / "matrix.yaml", environ=None).targets


def commands(page):
    """Those in a block of shell, and those in the running text that have an argument."""
    shell = "\n".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ")
    found = re.findall(r"(?m)(?:^|\$ |\| |&& )gpu-validate\b([^|>\n]*?)(?: [|>] .*)?$", shell)
    return found + re.findall(r"`gpu-validate( [^`A-Z\n]* [^`A-Z\n]*)`", page.read_text())


def check_command(command):
    """It parses, and each value is one that its key takes."""
    words = shlex.split(command, comments=True)
    name = words.pop(0) if words and words[0] in program.commands else "run"
    given = program.commands[name].make_context(name, words).params
    load(None, Options(**{key: given[key] for key in (given.keys() & vars(Options())) - {"targets"}}))


COMMANDS = [(page.name, command) for page in PAGES for command in commands(page)]


@pytest.mark.parametrize(("page", "command"), COMMANDS)
def test_every_command_in_the_docs_is_accepted(page, command):
    check_command(command)


def test_that_check_can_fail():
    assert {page for page, _ in COMMANDS} >= {"README.md", "tutorial.md", "gating.md", "own-tests.md"}
    with pytest.raises(UsageError, match="nonsense"):
        check_command("--level nonsense")


@pytest.mark.tier("frameworks")
def test_the_tutorial_goes_as_it_says(tmp_path):
    """Each command exits with the code beside it, or else with 0."""
    text = (ROOT / "docs/tutorial.md").read_text()
    steps = re.findall(r"(?ms)(?:`([\w./]+)`:\n\n)?^```(sh|yaml|python)\n(.*?)^```", text)
    for file, language, content in steps:
        if language != "sh":
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_text(content)
        for line in (line for line in content.splitlines() if line.startswith("gpu-validate")):
            run = cli.run(tmp_path, *shlex.split(line, comments=True)[1:])
            assert run.code == int(line.partition("# exit ")[2] or 0), run
    assert (tmp_path / "release/report.json").exists()
