import re
import runpy
import shlex

import pytest

from gpu_validate.cli.program import program
from gpu_validate.matrix.load import load
from tests.support.tiers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_what_is_generated_is_current():
    generated = runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]()
    assert not [name for name, text in generated.items() if (ROOT / name).read_text() != text], (
        "run `make generate`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_readme_lists_every_page():
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()]


MATRICES = [
    (page.name, text) for page in PAGES for text in blocks(page, "yaml") if re.search("^targets:", text, re.M)
]


@pytest.mark.parametrize(("page", "text"), MATRICES, ids=[page for page, _ in MATRICES])
def test_every_matrix_in_the_docs_loads(tmp_path, page, text):
    (tmp_path / "matrix.yaml").write_text(text)
    assert load(tmp_path / "matrix.yaml", environ=None).targets


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_docs_parses(page):
    lines = (
        line for text in blocks(page, "(?:sh|console)") for line in text.replace("\\\n", " ").splitlines()
    )
    commands = [
        match[1]
        for line in lines
        if (match := re.search(r"(?:^|\$ |\| )gpu-validate\b([^|>]*?)(?: [|>] .*)?$", line))
    ]
    for command in commands:
        words = shlex.split(command, comments=True)
        name = words.pop(0) if words and words[0] in program.commands else "run"
        assert program.commands[name].make_context(name, words).params
