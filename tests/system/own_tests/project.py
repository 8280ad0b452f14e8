"""A user's project, written for one test."""

import json
import textwrap

from tests.support import cli

PASSING = "def test_passes(): pass\n"


class Project:
    def __init__(self, folder, python):
        self.root, self.temporary, self.python = folder / "project", folder / "temporary", python
        self.root.mkdir()
        self.temporary.mkdir()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))
        return self

    def matrix(self, **keys):
        """With no framework, a target takes a second. A key that is None is left out."""
        target = {"accelerator": "cpu", "frameworks": [], "suites": ["pytest"], "pytest": ["tests"]}
        target |= {"python": str(self.python), **keys}
        target = {key: value for key, value in target.items() if value is not None}
        (self.root / "matrix.yaml").write_text(json.dumps({"targets": {"it": target}}))
        return self.root / "matrix.yaml"

    def run(self, environment=None, prefix=(), **keys):
        """From outside the project, which must make no difference."""
        env = {"TMPDIR": str(self.temporary), **(environment or {})}
        run = cli.run(self.root.parent, self.matrix(**keys), env=env, prefix=prefix)
        assert not list(self.temporary.iterdir()), run
        return run


def own_checks(run):
    return {
        id.removeprefix("pytest."): check for id, check in run.checks.items() if check["suite"] == "pytest"
    }


def statuses(run):
    """By the name of each test, without its file."""
    return {id.rpartition("::")[2]: check["status"] for id, check in own_checks(run).items()}
