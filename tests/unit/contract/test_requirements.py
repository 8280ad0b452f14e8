import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_validate_suites.contract.requirements import parse_requirement, version_matches

NVIDIA = "2.13.0a0+gitabc.nv25.10"
AMD = "2.4.0+rocm6.3.4.git7cecbf6d"


@pytest.mark.parametrize(
    ("actual", "met", "unmet"),
    [
        ("3.10.4", ["3", "3.10", "v3.10", "==3.10.*", "~=3.9", "!=3.1.*"], ["3.1", "==3.10", "3.10.4.1"]),
        ("12", ["12.0", "==12.0.0"], ["12.1", "1"]),
        ("580.65.06", ["580", "580.65.6", ">=580.65.06", ">570,<590"], ["58", "580.6", "<=580", "==580"]),
        ("2.13.0+cpu", ["2.13", "==2.13.0", "<=2.13", "==2.13.0+cpu", "2.13+cpu"], ["2.13+cu126", ">2.13"]),
        ("2.13.0", ["!=2.13.0+cpu", ">2.13.0rc1", ""], ["==2.13.0+cpu", "2.13+cpu", "2.13.0a0"]),
        (
            NVIDIA,
            ["2.13", ">=2.13", "==2.13.0", "2.13.0a0", f"=={NVIDIA}"],
            ["<2.13", ">=2.13.0rc1", "!=2.13"],
        ),
        ("2.14.0.dev20260101+cu130", [">=2.14", "==2.14.0+cu130"], [">=2.14.0.dev20260202"]),
        (AMD, ["2.4", "==2.4.0", "2.4+rocm6.3"], ["2.4+rocm6.30", "==2.4.0+rocm6.3"]),
        ("6.1.40093-f61212abc", ["6.1", ">=6.1,<6.2", "===6.1.40093-f61212abc"], ["6.1.4", "===6.1.40093"]),
        ("6.3.4-76", ["==6.3.4", "<=6.3.4"], [">6.3.4"]),
        ("2.9.0.post1", ["2.9", ">=2.9", "2.9.0.post1"], ["2.9.0.post2"]),
        ("unknown", [""], ["1", "!=1", ">=0"]),
        (None, [], ["", "1", "!=1"]),
    ],
)
def test_real_versions(actual, met, unmet):
    assert [wanted for wanted in met + unmet if version_matches(wanted, actual)] == met


@pytest.mark.parametrize(
    ("text", "name", "wanted"),
    [
        ("flash_attn", "flash_attn", ""),
        (" torch >= 2.4, < 3 ", "torch", ">=2.4,<3"),
        ("torch (==v2.4)", "torch", "==2.4"),
        ("tensorflow[and-cuda]==2.20.*", "tensorflow", "==2.20.*"),
        ("nvidia-nccl-cu12 2.27", "nvidia-nccl-cu12", "2.27"),
    ],
)
def test_requirements(text, name, wanted):
    requirement = parse_requirement(text)
    assert (requirement[:2], requirement) == ((name, wanted), parse_requirement(str(requirement)))
    assert requirement.extras == (("and-cuda",) if "[" in text else ())


@pytest.mark.parametrize(
    "text",
    ["", "<3", "2.4", "a=1", "a>=", "a>=x", "a b", "a 1,2", "a~=1", "a>=1.*", "a>1; os_name=='nt'", "a @ b"],
)
def test_what_is_no_requirement(text):
    with pytest.raises(ValueError, match="write"):
        parse_requirement(text)


RELEASES = st.lists(st.sampled_from([0, 1, 2, 10, 12]), min_size=1, max_size=4)
TAILS = st.sampled_from(["", "+cpu", "a0", "rc1+cu126", ".dev3", "a0+gitabc.nv25.10", "-f61212abc"])
SIGNS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def dotted(release):
    return ".".join(map(str, release))


def padded(release):
    return [*release, 0, 0, 0][:4]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(RELEASES, RELEASES, TAILS)
def test_only_the_numbers_count_when_only_numbers_are_asked_for(wanted, actual, tail):
    version = dotted(actual) + tail
    assert version_matches(dotted(wanted), version) == (padded(actual)[: len(wanted)] == wanted)
    for sign, name in SIGNS.items():
        holds = getattr(operator, name)(padded(actual), padded(wanted))
        assert version_matches(sign + dotted(wanted), version) == holds
