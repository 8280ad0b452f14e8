import textwrap

import pytest

from gpu_validate.errors import UsageError
from gpu_validate.matrix.load import load
from gpu_validate.matrix.options import Options


class Project:
    """A folder with a matrix.yaml."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "matrix.yaml"

    def load(self, content, environ=None, **options):
        self.path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return load(self.path, Options(**options), environ)

    def targets(self, content, environ=None, **options):
        return {target.name: target for target in self.load(content, environ, **options).targets}

    def errors(self, content, environ=None, **options):
        """One message a line, with the folder left out."""
        with pytest.raises(UsageError) as raised:
            self.load(content, environ, **options)
        return str(raised.value).replace(f"{self.folder}/", "").splitlines()

    def target(self, keys, environ=None, **options):
        return self.targets(self._around(keys), environ, **options)["t"]

    def error(self, keys, environ=None, **options):
        (message,) = self.errors(self._around(keys), environ, **options)
        return message

    @staticmethod
    def _around(keys):
        """A file in which `keys` start on line 4."""
        return "defaults: {accelerator: cuda}\ntargets:\n  t:\n" + textwrap.indent(keys, "    ") + "\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
