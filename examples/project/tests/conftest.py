import json
from pathlib import Path

import pytest


@pytest.fixture
def samples():
    return json.loads((Path(__file__).parent / "data/samples.json").read_text())
