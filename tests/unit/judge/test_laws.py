"""The laws of docs/gating.md, each over generated cases, and each seen to fail on a planted break."""

import copy
import os
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import pytest
from hypothesis import strategies as st

import gpu_validate
from gpu_validate.judge.gating import baseline, diff, proof, stored, waivers
from gpu_validate.launch.order import Order
from gpu_validate.matrix.expand import flags
from gpu_validate.matrix.load import load
from gpu_validate.matrix.options import Options
from gpu_validate.report.merge import merge
from tests.support.envs import Env
from tests.support.properties import seeded
from tests.unit.judge import worlds as w


def exit_0_needs_proof():
    def check(world, troubles):
        transcript = world.transcript()
        assert w.judged(world, transcript).exit_code == 0, "a false alarm"
        troubled = any([w.make_trouble(transcript, each) for each in troubles])  # noqa: C419
        assert not troubled or w.judged(world, transcript).exit_code != 0, "green with no proof"

    seeded(check, w.worlds, st.lists(w.troubles, min_size=1, max_size=2))


def empty_is_not_absent():
    def check(name, blank):
        repeated = isinstance(getattr(Options(), name), tuple)
        try:
            load(None, Options(**{name: (blank,) if repeated else blank}))
        except gpu_validate.UsageError:
            return
        raise AssertionError(f"green with no proof: an empty {name}")

    seeded(check, st.sampled_from(list(vars(Options()))), st.sampled_from(["", " ", "\t", "\n"]), examples=80)


def the_target_is_judged():
    """Whatever the working folder holds of a declared package, the verdict is that of an empty folder."""

    def check(installed, checkout, metadata, declared):
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
            env, work = Env(folder, layered=False), Path(folder, "work")
            sources = {"good": "", "broken": "raise ImportError('broken')"}
            if installed:
                env.add_distribution(
                    "mypkg", "2.0", {"mypkg/__init__.py": sources[installed], "mypkg/_C.py": ""}
                )
            files = {"mypkg/__init__.py": sources[checkout]}
            files |= {"mypkg.egg-info/PKG-INFO": "Name: mypkg\nVersion: 3.0\n"} if metadata else {}
            files["matrix.yaml"] = (
                f"targets: {{it: {{accelerator: cpu, frameworks: [], expect: {declared}}}}}"
            )
            for name, text in files.items():
                (work / name).parent.mkdir(parents=True, exist_ok=True)
                (work / name).write_text(text)
            patch.chdir(work)
            code = gpu_validate.validate("matrix.yaml", python=env.python).exit_code
        assert code == (0 if installed == "good" else 1), "the folder changed the verdict"

    declarations = st.sampled_from(["{packages: mypkg>=2}", "{imports: mypkg}", "{imports: mypkg._C}"])
    states = st.sampled_from(["good", "broken"])
    seeded(check, st.none() | states, states, st.booleans(), declarations, examples=20)


def held_to(report, world, listed=(), today=w.TODAY):
    merged = merge([(Path("report.json"), w.stored(report))])
    stored.hold_to(merged, world.matrix(listed), "matrix.yaml", today)
    return w.stored(merged)


def a_report_proves_what_it_holds():
    def check(world, field, trouble, listed):
        less = w.with_less(world, field)
        merged = held_to(w.judged(less, less.transcript()), world)
        assert (merged.exit_code != 0) == bool(w.declares_more(world, less)), "the report was trusted"
        assert held_to(merged, world).exit_code == merged.exit_code, "a second merge changed it"

        transcript = world.transcript()
        w.make_trouble(transcript, trouble)
        report = w.judged(world, transcript, listed)
        if any(check.status == "waived" for check in report.targets[0].checks):
            assert held_to(report, world, listed, date(2028, 1, 1)).exit_code == 1, "the report was trusted"
            assert held_to(report, world).exit_code == 1, "the report was trusted"

    seeded(check, w.worlds, w.fields, w.troubles, w.waivers)


def a_waiver_excuses_only_a_failure():
    def check(world, troubles, listed):
        transcript = world.transcript()
        losses = [each for each in troubles if w.make_trouble(transcript, each) and each[0] in w.LOSSES]
        if losses:
            assert w.judged(world, transcript, listed).exit_code != 0, "a waiver stood in for a proof"

    seeded(check, w.worlds, st.lists(w.troubles, min_size=1, max_size=2), w.waivers, examples=600)


def more_trouble_is_never_better():
    def check(world, field, troubles, listed):
        before = w.stored(w.judged(world, world.transcript()))
        now = w.with_less(world, field)
        transcript, codes = now.transcript(), []
        for trouble in [None, *troubles]:
            if trouble:
                w.make_trouble(transcript, trouble)
            report = w.judged(now, copy.deepcopy(transcript), listed, before)
            codes.append(report.exit_code)
            assert held_to(report, now, listed).exit_code == report.exit_code, "run and report disagree"
            compared = diff.compare(before, w.stored(report))
            assert bool(compared.exit_code) == bool(report.exit_code), "run and diff disagree"
        assert list(map(bool, codes)) == sorted(map(bool, codes)), "trouble improved the verdict"

    seeded(check, w.worlds, w.fields, st.lists(w.troubles, max_size=3), w.waivers)


def the_runner_ends(planted=""):
    script = f"{planted}\nfrom gpu_validate.cli import main\nmain()"
    quick = "--accelerator cpu --framework none --python {python} --require"
    codes = {f"{quick} pip": {0}, f"{quick} absent": {1}, "--level nonsense": {2}, "explain no-gpu": {0, 3}}

    def check(command, stdin, stdout, stderr, limit):
        arguments = command.format(python=sys.executable)
        line = f'{limit} exec "$0" -c "$1" {arguments} {stdin} {stdout} {stderr}'
        with tempfile.TemporaryDirectory() as folder:
            ended = subprocess.run(
                ["sh", "-c", line, sys.executable, script],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=120,
            )
        assert "Traceback" not in ended.stderr, "an untrue end"
        assert "a bug in" not in ended.stderr, "an untrue end"
        assert ended.returncode in codes[command] | ({3} if limit else set()), "an untrue end"

    streams = [
        st.sampled_from(each)
        for each in (["", "<&-"], ["", ">&-", ">/dev/full"], ["", "2>&-", "2>/dev/full"])
    ]
    limits = st.sampled_from(["", "", "ulimit -n 16;", "ulimit -n 24;", "ulimit -f 0;"])
    seeded(check, st.sampled_from(list(codes)), *streams, limits, examples=40)


LAWS = [
    exit_0_needs_proof,
    empty_is_not_absent,
    the_target_is_judged,
    a_report_proves_what_it_holds,
    a_waiver_excuses_only_a_failure,
    more_trouble_is_never_better,
    pytest.param(
        the_runner_ends, marks=pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
    ),
]


@pytest.mark.parametrize("law", LAWS)
def test_it_holds(law):
    law()


def nothing(*_, **__):
    return ()


_request, _apply = Order.request, waivers.apply
BREAKS = {
    "imports need no result": (exit_0_needs_proof, proof, "_imports", nothing, "green with no proof"),
    "a suite may run nothing": (exit_0_needs_proof, proof, "_suites", nothing, "green with no proof"),
    "empty names are dropped": (empty_is_not_absent, flags, "_names", lambda _: flags.Items(), "an empty"),
    "the folder stays on the path": (
        the_target_is_judged,
        Order,
        "request",
        lambda order: _request(order) | {"runner_folder": None},
        "the folder changed",
    ),
    "a name is enough": (a_report_proves_what_it_holds, stored, "_unshown", nothing, "was trusted"),
    "waivers last": (a_report_proves_what_it_holds, stored, "_revoke_waivers", nothing, "was trusted"),
    "anything is waived": (
        a_waiver_excuses_only_a_failure,
        waivers,
        "apply",
        lambda *arguments, unproven: _apply(*arguments, unproven=None),
        "stood in",
    ),
    "a lost GPU is waived": (a_waiver_excuses_only_a_failure, proof, "_gpus", nothing, "stood in"),
    "run sees no regression": (more_trouble_is_never_better, baseline, "inspect", nothing, "disagree"),
}


@pytest.mark.parametrize(("law", "owner", "name", "broken", "complaint"), BREAKS.values(), ids=BREAKS)
def test_it_fails_on_a_planted_break(monkeypatch, law, owner, name, broken, complaint):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        law()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_the_last_fails_on_a_planted_break_too():
    with pytest.raises(AssertionError, match="an untrue end"):
        the_runner_ends("from gpu_validate.cli import process; process._fill_closed_streams = int")
