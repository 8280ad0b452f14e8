import json
from itertools import product

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st


def rows(project, matrix, keys):
    """Each row's values, as its target sees them."""
    env = {key: f"${{{{ matrix.{key} }}}}" for key in keys}
    content = json.dumps({"targets": {"t": {"accelerator": "cpu", "matrix": matrix, "env": env}}})
    return {name: target.env for name, target in project.targets(content).items()}


def test_include_extends_the_rows_that_it_fits_and_else_adds_one(project):
    matrix = {
        "os": ["jammy", "noble"],
        "cuda": [12, 13],
        "include": [
            {"tag": "base"},
            {"tag": "new", "cuda": 13},
            {"os": "jammy", "user": "old"},
            {"os": "rocky"},
            {"cuda": 12, "os": "rocky"},
        ],
    }
    assert rows(project, matrix, ["tag", "user"]) == {
        "t-jammy-12": {"tag": "base", "user": "old"},
        "t-jammy-13": {"tag": "new", "user": "old"},
        "t-noble-12": {"tag": "base"},
        "t-noble-13": {"tag": "new"},
        "t-rocky": {},
        "t-rocky-12": {},
    }


def test_include_alone_and_after_exclude(project):
    assert list(rows(project, {"include": [{"a": "x/y:1"}, {"a": 2, "b": 3}]}, [])) == ["t-x-y-1", "t-2-3"]
    matrix = {"a": [1, 2], "exclude": [{"a": 1}], "include": [{"a": 1}]}
    assert list(rows(project, matrix, [])) == ["t-2", "t-1"]


def test_a_row_may_hold_lists_and_mappings(project):
    targets = project.targets("""
        defaults: {accelerator: cuda, timeout: 5}
        targets:
          t:
            matrix:
              pool:
                - {name: big, labels: [a, b], wants: {GPUs: 8}, time: 9}
                - {name: small, labels: c}
                - {name: gone, labels: d}
              exclude: {pool: {name: gone}}
            runs-on: ${{ matrix.pool.labels }}
            expect: ${{ matrix.pool.wants }}
            timeout: ${{ matrix.pool.time }}
            duration: ${{ matrix.pool.time || '7' }}m
    """)
    seen = {name: (t.runs_on, str(t.expect.gpus), t.timeout, t.duration) for name, t in targets.items()}
    assert seen == {"t-big": (("a", "b"), "8", 9, 540), "t-small": (("c",), "None", 5, 420)}


def test_a_name_does_not_depend_on_the_environment(project):
    content = """
        defaults: {accelerator: cpu, image: "a:${{ matrix.tag }}"}
        targets: {t: {matrix: {tag: [old, "${{ env.TAG }}"]}}}
    """
    targets = project.targets(content, {"TAG": "new"})
    assert list(targets) == list(project.targets(content)) == ["t-old", "t-env.TAG"]
    assert targets["t-env.TAG"].image == "a:new"


VALUES = st.sampled_from(["3.1", "3.10", "no", "007"])
AXES = st.dictionaries(st.sampled_from("abc"), st.lists(VALUES, min_size=1, unique=True), min_size=1)
SEEDED = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))


@SEEDED
@given(AXES, st.data())
def test_rows_are_the_product_less_what_is_excluded(project, axes, data):
    exclude = data.draw(
        st.lists(st.dictionaries(st.sampled_from(list(axes)), VALUES, min_size=1), max_size=3)
    )
    everything = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    kept = [row for row in everything if not any(rule.items() <= row.items() for rule in exclude)]
    assume(kept)
    found = rows(project, axes | {"exclude": exclude}, axes)
    assert list(found.items()) == [("-".join(["t", *row.values()]), row) for row in kept]


@SEEDED
@given(AXES, st.data())
def test_an_include_lands_somewhere_and_changes_no_axis(project, axes, data):
    where = data.draw(st.dictionaries(st.sampled_from(list(axes)), VALUES))
    before = rows(project, axes, axes)
    after = rows(project, axes | {"include": [where | {"z": "new"}]}, [*axes, "z"])
    fitting = {name for name, row in before.items() if where.items() <= row.items()}
    for name, row in before.items():
        assert after.pop(name) == (row | {"z": "new"} if name in fitting else row)
    assert list(after.values()) == ([] if fitting else [where | {"z": "new"}])
