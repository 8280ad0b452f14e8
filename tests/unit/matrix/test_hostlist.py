import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_validate.matrix.hostlist import compress, expand


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("n[01-03,7],x", ["n01", "n02", "n03", "n7", "x"]),
        ("n[9-10], n9 m", ["n9", "n10", "m"]),
        ("n[099-100]-ib", ["n099-ib", "n100-ib"]),
        ("r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
    ],
)
def test_expand(text, names):
    assert expand(text) == names


@pytest.mark.parametrize(
    "text", ["", "n[1", "n]", "n[]", "n[a]", "n[2-1]", "n[1-]", "a;b", "n[0-999][0-999]"]
)
def test_what_is_no_node_list(text):
    with pytest.raises(ValueError, match=r"write it like|more than"):
        expand(text)


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["x", "n03", "n01", "n02", "n07", "n01"], "n[01-03,07],x"),
        (["n10", "n9", "n", "m1"], "m1,n,n[9-10]"),
        (["n1", "n02"], "n[1,02]"),
        ([], ""),
    ],
)
def test_compress(names, text):
    assert compress(names) == text


@settings(derandomize=True, deadline=None)
@given(st.sets(st.from_regex(r"(n|r1-g)[019]{0,3}(-ib)?", fullmatch=True), min_size=1, max_size=30))
def test_a_compressed_list_expands_to_its_names(names):
    assert sorted(expand(compress(names))) == sorted(names)
