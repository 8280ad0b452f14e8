from dataclasses import replace

import pytest

from gpu_validate.matrix import hostlist
from gpu_validate.report import fleet, html, markdown, terminal
from gpu_validate.report.model import Cause
from tests.unit.report import samples
from tests.unit.report.samples import node, run

COPY = "bandwidth.host_to_device[native,cuda:1]"


def nodes(number=5, **options):
    return [node(n, **{"gpus": 2, **options}) for n in range(number)]


def differences(*targets):
    return {fleet.names(one.targets): one.summary for one in run(*targets).differences}


def scale(target, part, factor):
    for check in target.checks:
        if part in check.id:
            check.metrics["rate"].value *= factor
    return target


def test_a_healthy_fleet_has_nothing_to_say():
    analysis = fleet.analyse(run(*nodes(20)))
    assert (analysis.causes, differences(*nodes(20)), analysis.bad) == ([], {}, {})


@pytest.mark.parametrize("group", ["cluster", None])
@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ({"gpus": 2, "driver": "570.1"}, "driver 570.1, where 5 of 6 have 580.65.06"),
        ({"gpus": 1}, "GPU count 1, where 5 of 6 have 2"),
    ],
)
def test_the_odd_one_is_named(group, odd, said):
    target = node(9, group=group, **odd)
    assert differences(*nodes(group=group), target) == {target.name: said}


def test_a_node_of_another_model_is_named_and_its_rates_are_not_compared():
    found = differences(*nodes(), scale(node(9, gpus=2, model="A100"), "bandwidth.", 0.5))
    assert list(found.values()) == [f"GPU model A100, where 5 of 6 have {samples.MODEL}"]


def test_an_even_split_has_no_majority():
    assert differences(*nodes(2), node(8, gpus=2, driver="1"), node(9, gpus=2, driver="1")) == {}


@pytest.mark.parametrize(("value", "named"), [(90.1, False), (89.9, True), (float("nan"), False)])
def test_slow_means_more_than_a_tenth_under_the_median(value, named):
    targets = nodes()
    for check in (check for target in targets for check in target.checks if "host_to_device" in check.id):
        check.metrics = samples.rate(100)
    samples.find(targets[3], COPY).metrics = samples.rate(value)
    expected = {"cluster-gpu0003": f"{COPY} 89.9 GB/s, 10% under the median of 100"}
    assert differences(*targets) == (expected if named else {})


def test_a_slow_node_is_one_line_a_measure():
    [summary] = differences(*nodes(gpus=4), scale(node(9, gpus=4), "peer", 0.5)).values()
    assert summary.endswith("(the worst of 12 slow readings)")


def test_a_link_that_is_slow_on_every_node_is_how_they_are_wired():
    assert differences(*(scale(one, "cuda:0,cuda:3", 0.1) for one in nodes(gpus=4))) == {}


def test_only_what_is_comparable_is_compared():
    on_cpu = replace(scale(node(6, gpus=1, group=None), "collectives", 0.01), accelerator="cpu")
    other_model = scale(node(7, gpus=1, group=None, model="L4", driver="1"), "bandwidth.", 0.1)
    other_size = scale(node(8, gpus=4, group="large"), "collectives", 0.5)
    assert differences(*nodes(group=None), samples.cpu_target(), on_cpu, other_model, other_size) == {}


def test_causes_are_grouped_with_root_causes_first_and_no_fix_lost():
    targets = nodes(6)
    for target in targets[:3]:
        samples.slow_link(target).causes.append(Cause("consequence", "machine", ""))
    targets[2].causes[0].fix = "replace the riser"
    targets[5].verdict = "failed"
    targets[5].causes = [Cause("node-down", "machine", ""), Cause("consequence", "machine", "")]
    analysis = fleet.analyse(run(*targets))
    assert [(group.cause.id, len(group.targets)) for group in analysis.causes] == [
        ("pcie-degraded", 3),
        ("node-down", 1),
        ("consequence", 4),
    ]
    assert analysis.causes[0].variants()[1].endswith("fix: replace the riser")
    assert hostlist.expand(analysis.bad["bad nodes"]) == ["gpu0000", "gpu0001", "gpu0002", "gpu0005"]


def test_the_list_for_scontrol_holds_only_nodes():
    bad = fleet.analyse(
        run(samples.slow_link(node(1, gpus=2)), node(2, gpus=2), samples.blocked_target())
    ).bad
    assert bad == {"bad nodes": "gpu0001", "bad targets": "cpu"}


@pytest.mark.parametrize("writer", [terminal, markdown, html])
def test_the_analysis_is_shown(writer):
    broken = [samples.slow_link(node(n, gpus=2)) for n in (7, 8)]
    output = writer.render(run(*nodes(), *broken, node(9, gpus=2, driver="570.1")))
    assert "gpu[0007-0008]" in output
    assert "driver 570.1, where 7 of 8 have 580.65.06" in output
    assert "under the median" in output


@pytest.mark.parametrize(
    ("causes", "warnings", "drained"),
    [
        ([("ecc-uncorrectable", "machine"), ("unknown", "image")], [], True),
        ([("too-slow", "machine")], [], True),
        ([("too-slow", "machine")], ["gpu-busy"], False),
        ([("stream-cut", "launch"), ("package-missing", "image")], [], False),
        ([("out-of-memory", "machine"), ("deadline", "machine"), ("gpu-busy", "machine")], [], False),
    ],
)
def test_only_a_fault_of_its_machine_drains_a_node(causes, warnings, drained):
    target = node(1, gpus=2)
    target.verdict, target.causes = "failed", [Cause(id, side, "") for id, side in causes]
    target.warnings = [Cause(id, "machine", "") for id in warnings]
    assert fleet.analyse(run(target)).bad == ({"bad nodes": "gpu0001"} if drained else {})
