"""Property tests that try the same examples every time."""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st


def seeded(check, *strategies, examples=300):
    """Run `check` on examples of the strategies. EXAMPLES in the environment asks for more."""
    options = settings(
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # no shrinking, which a planted break would spend long on
        max_examples=int(os.environ.get("EXAMPLES", examples)),
        suppress_health_check=list(HealthCheck),
    )
    options(given(st.tuples(*strategies))(lambda arguments: check(*arguments)))()
