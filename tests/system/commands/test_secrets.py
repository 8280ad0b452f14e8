"""No secret leaves, whole, cut, abbreviated or encoded, and no mask changes an id, a fix or a verdict."""

import base64
import html
import json
import random
import re
import shlex
import string
import sys
from datetime import date
from urllib.parse import quote, quote_plus

import pytest
from _pytest._io.saferepr import saferepr
from hypothesis import strategies as st

from gpu_validate.judge import secrets as redaction
from gpu_validate.judge.verdict import Policy, judge_run
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target
from gpu_validate.report import html as page
from gpu_validate.report import junit, markdown, record, terminal
from gpu_validate_suites.agent import masking, secrets
from gpu_validate_suites.agent.wire import Tail, shorten
from gpu_validate_suites.contract.messages import result_of
from tests.support import cli
from tests.support.leaks import everything, leaked
from tests.support.properties import seeded
from tests.support.transcripts import planned
from tests.system.own_tests.project import Project, own_checks

TOKEN = "hf_Qw7ZkP2xVb9Lm4RtYc8NdJ3sGf6H"
AWKWARD = "Zq8/Xw+3 K\"v'9é&Jm=5\\Tp%2Rb"
ROWS = {"it": {"accelerator": "cpu", "frameworks": [], "expect": {"packages": ["pip"]}}}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, sys.executable)


LEAKS = """
    import base64, json, os, pytest, sys, urllib.parse

    TOKEN, AWKWARD = os.environ["DECLARED"], os.environ["AWKWARD"]

    def test_is_cut_by_us(): raise ValueError("x" * 380 + TOKEN)
    def test_is_cut_in_the_middle(): raise ValueError("x" * 975 + TOKEN + "y" * 5000 + TOKEN + "z" * 985)
    def test_scrolls_away():
        print(TOKEN + "x" * 7980)
        assert False
    def test_is_abbreviated(): assert TOKEN == "something else"
    def test_is_abbreviated_too(): assert AWKWARD * 2 == "something else"
    def test_is_quoted(): raise ValueError(urllib.parse.quote(AWKWARD), urllib.parse.quote_plus(AWKWARD))
    def test_is_escaped(): raise ValueError(json.dumps({"a": AWKWARD}), AWKWARD.encode())
    def test_is_encoded(): raise ValueError(base64.b64encode(f"me:{TOKEN}".encode()), TOKEN.encode().hex())
    def test_shows_a_part_of_a_url(): raise ValueError(urllib.parse.urlsplit(os.environ["MIRROR"]).password)
    def test_shows_an_unknown_url(): raise ValueError(open("url.txt").read())
    def test_shows_the_environment(): assert "X" in os.environ
    def test_shows_a_key(): assert os.environ["AWS_ACCESS_KEY_ID"] == os.environ["OPENAI_APIKEY"]
    def test_shows_a_url_with_a_slash(): raise ValueError(os.environ["DATABASE_URL"])
    def test_shows_a_header(): raise ValueError(open("header.txt").read())
    def test_sets_a_key_for_a_while(monkeypatch):
        monkeypatch.setenv("BRIEF_TOKEN", open("brief.txt").read())
        raise ValueError(os.environ["BRIEF_TOKEN"])
    @pytest.mark.parametrize("value", [open("url.txt").read(), os.environ["DB_PASSWORD"]])
    def test_has_one_in_its_id(value): assert False
    def test_loads_a_key_of_its_own():
        os.environ["LATE_SECRET"] = open("late.txt").read()
        print(os.environ["LATE_SECRET"])
        assert False
"""


def test_no_form_of_a_secret_reaches_any_output(project):
    host = {
        "AWS_ACCESS_KEY_ID": "Vn4Hs8Kd2Lq6Wz0Xc5Bm",
        "MIRROR": "https://ci:Pj7Yt3Ur9Ie1@mirror.example/simple",
        "DATABASE_URL": "postgres://app:Ab3/xY9+Qw7Lk2Zp@db/x",
        "DB_PASSWORD": "Summer-Horse-2024!",
        "OPENAI_APIKEY": "Gk5Fa2Sd8Hj4Lz6Xv1Cb7Nm3",
    }
    files = {"url.txt": "postgres://app:Ew2Rq8Ty@db.example/app", "late.txt": "Mz9Nx3Bc7Vl1Ka5Js"}
    files |= {"header.txt": "X-Api-Key: Yh62BnQw84RtPl09Xc", "brief.txt": "Tr5Wq8Zx2Kp7Lm4Vn"}
    project.write({"tests/test_it.py": LEAKS, **files})
    path = project.matrix(env={"DECLARED": TOKEN, "AWKWARD": AWKWARD})
    run = cli.run(project.root.parent, path, "-v", env=host)
    assert [check["status"] for check in own_checks(run).values()] == ["failed"] * 18, run
    hidden = [TOKEN, AWKWARD, "Pj7Yt3Ur9Ie1", "Ew2Rq8Ty", files["late.txt"]]
    hidden += [host["AWS_ACCESS_KEY_ID"], host["OPENAI_APIKEY"], quote(AWKWARD), TOKEN.encode().hex()[:24]]
    hidden += [base64.b64encode(f"me:{TOKEN}".encode()).decode()[4:-4]]
    hidden += ["Ab3/xY9+Qw7Lk2Zp", "Summer-Horse-2024!", "Yh62BnQw84RtPl09Xc", files["brief.txt"]]
    assert leaked(hidden, everything(run)) == []
    assert "postgres://app:<secret>@db.example/app" in run.stdout


def test_a_secret_that_only_the_far_side_has_never_crosses_the_wire(tmp_path):
    (tmp_path / "leak.py").write_text("import os; raise ValueError(os.environ['FAR_TOKEN'])")
    (tmp_path / "token").write_text(TOKEN)
    launcher = ["sh", "-c", 'FAR_TOKEN=$(cat token) "$@" | tee wire', "sh"]
    target = ROWS["it"] | {"launcher": launcher, "expect": {"imports": ["leak"]}}
    run = cli.run_matrix(tmp_path, json.dumps({"targets": {"it": target}}))
    assert "ValueError: <FAR_TOKEN>" in run.stdout
    assert leaked([TOKEN], everything(run) + (tmp_path / "wire").read_text()) == []


def test_a_launcher_that_echoes_its_arguments(tmp_path):
    launcher = [
        "sh",
        "-c",
        'echo "refused: $1 $2 $4"; exit 1',
        "sh",
        "${{ env.X }}",
        "--token=Ub6Gt2Fr",
        "--password",
    ]
    target = ROWS["it"] | {"launcher": [*launcher, "plainword"]}
    run = cli.run_matrix(tmp_path, json.dumps({"targets": {"it": target}}), env={"X": "open sesame"})
    assert run.cause["evidence"] == ["refused: <X> --token=<token> <password>"]
    assert leaked(["open sesame", "Ub6Gt2Fr", "plainword"], everything(run)) == []


def test_a_mistake_in_the_matrix_quotes_no_secret(tmp_path):
    target = ROWS["it"] | {"image": "${{ env.HF_TOKEN }}"}
    run = cli.run_matrix(tmp_path, json.dumps({"targets": {"it": target}}), env={"HF_TOKEN": TOKEN})
    assert (run.code, "'<HF_TOKEN>' is not an image" in run.stderr) == (2, True)


def test_explain_quotes_no_secret(tmp_path):
    run = cli.run(tmp_path, "explain", "-", input="https://ci:Ew2Rq8Ty@hub.example: pull access denied")
    assert "https://ci:<secret>@hub.example" in run.stdout


PARAMETERS = """
    import os, pytest

    @pytest.mark.parametrize("value", [os.environ["MODEL"], os.environ["HF_TOKEN"]])
    def test_model(value): assert not os.path.exists("broken")
"""


def test_ids_are_the_same_in_every_run(project):
    project.write({"tests/test_it.py": PARAMETERS})
    path = project.matrix(env={"MODEL": "resnet50", "HF_TOKEN": "${{ env.T }}"})
    assert cli.run(project.root, path, "--out", "old", env={"T": TOKEN}).code == 0
    again = cli.run(project.root, path, "--baseline", "old/report.json", env={"T": TOKEN[::-1]})
    assert again.code == 0, again
    ids = ["tests/test_it.py::test_model[resnet50]", "tests/test_it.py::test_model[<HF_TOKEN>]"]
    assert list(own_checks(again)) == ids
    project.write({"broken": ""})
    failed = cli.run(project.root, path, env={"T": TOKEN})
    assert [line.partition(": ")[0] for line in failed.cause["evidence"]] == ids
    assert leaked([TOKEN], everything(failed)) == []


def test_a_fix_is_not_masked(tmp_path):
    target = ROWS["it"] | {"python": sys.executable, "env": {"VENV": sys.prefix}}
    run = cli.run_matrix(tmp_path, json.dumps({"targets": {"it": target}}), "--require", "absent")
    assert run.cause["fix"] == shlex.join([sys.executable, "-m", "pip", "install", "absent"])


def test_a_fact_that_a_baseline_compares_is_not_masked():
    target = Target(name="it", accelerator="rocm", env={"PYTORCH_ROCM_ARCH": "gfx942"})
    transcript = Transcript("it", {"other": {"archs": ["gfx942"]}})
    (report,) = judge_run([(target, transcript)], Policy(date.today()), {}).targets
    assert report.facts == {"other": {"archs": ["gfx942"]}}


@pytest.mark.parametrize(
    "text",
    [
        'File "/opt/venv/lib/python3.11/site-packages/tensorflow/python/eager/context.py", line 12, in call',
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB... see PYTORCH_CUDA_ALLOC_CONF",
        "    model = load(name, token=token, use_auth_token=True)",
        "{'key': 'weight_decay'}; --max-tokens must be positive; Basic authentication failed",
        "MAX_TOKENS=131072 --max-tokens=200000; Basic block_size=128; https://hub:8443/team/model@main",
        "pip install git+ssh://git@code.example/team/flask-sqlalchemy-extension-pack",
    ],
)
def test_ordinary_text_is_left_alone(text):
    declared = [
        "tensorflow/tensorflow:2.15.0-gpu",
        "/opt/venv/lib/python3.11/extra",
        "expandable_segments:True",
    ]
    host = {
        "TOKENIZERS_PARALLELISM": "memory",
        "SSH_AUTH_SOCK": "/opt/venv",
        "PWD": "/opt/venv",
        "KEYMAP": "allocate",
    }
    assert masking.Mask(dict.fromkeys(declared, "X") | secrets.in_variables(host))(text) == text


def random_secret(seed, alphabet, length):
    return "".join(random.Random(seed).choices(alphabet, k=length))


ALPHANUMERIC = string.ascii_letters + string.digits
secret_values = st.builds(
    random_secret,
    st.integers(0, 1 << 30),
    st.sampled_from(
        [ALPHANUMERIC, "0123456789abcdef", ALPHANUMERIC + "+/", ALPHANUMERIC * 2 + "\"'\\%&<é @:"]
    ),
    st.integers(20, 70),
).filter(lambda value: value == value.strip())
ENCODINGS = {
    "plain": str,
    "repr": repr,
    "bytes": lambda text: repr(text.encode()),
    "json": json.dumps,
    "json in a repr": lambda text: repr(json.dumps({"a": text})),
    "url": quote,
    "form": quote_plus,
    "html": html.escape,
    "shell": shlex.quote,
    "basic": lambda text: base64.b64encode(f"user:{text}".encode()).decode(),
    "base64": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
}


def last_bytes(text, size):
    tail = Tail(size)
    tail.feed(text.encode())
    return str(tail)


CUTS = {
    "none": lambda text, at: text,
    "the judge's": lambda text, at: "x" * (redaction.MAX_LINE // 2 - at) + text + "y" * 600,
    "a worker's": lambda text, at: shorten("x" * 400 + text + "y" * 900, 800 + 2 * at),
    "a tail": lambda text, at: last_bytes(text + "y" * 400, 400 + at),
    "pytest's": lambda text, at: saferepr(text, maxsize=at + 10),
    "a program's": lambda text, at: f"{text[:at]}... or \u2026{text[-at:]}",
}
PLACES = {
    "env": lambda value: ({"env": {"INNOCENT": value}}, {}),
    "host": lambda value: ({}, {"SERVICE_API_KEY": value}),
    "build": lambda value: ({"build": {"args": {"INNOCENT": value}}}, {}),
}


def check_nothing_leaks(secret, encoding, cut, at, place):
    encoded = ENCODINGS[encoding](secret)
    text = f"ValueError: {CUTS[cut](encoded, at)}"
    keys, host = PLACES[place](secret)
    target = Target(name="it", accelerator="cpu", **keys)
    failure = result_of(
        planned("versions.module[a]"), status="failed", kind="exception", message=text, detail=text
    )
    report = judge_run(
        [(target, Transcript("it", results={failure["id"]: failure}))], Policy(date.today()), host
    )
    assert report.targets[0].causes[0].id == "unknown"
    written = [b"".join(record.dump(report)).decode(), terminal.render(report, verbosity=1)]
    written += [writer.render(report) for writer in (junit, markdown)]
    written.append(re.sub(r"(?s)<(style|script|meta).*?>.*?</\w+>", "", page.render(report)))
    assert leaked([secret, encoded[8:-2]], "\n".join(written)) == [], "a secret was shown"


def try_secrets():
    encodings, cuts, places = (st.sampled_from(list(each)) for each in (ENCODINGS, CUTS, PLACES))
    seeded(check_nothing_leaks, secret_values, encodings, cuts, st.integers(1, 60), places, examples=400)


def test_any_secret_in_any_form_under_any_cut():
    try_secrets()


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (masking.Mask, "__call__", masking.Mask.whole_values),
        (masking, "_base64", lambda value: ()),
        (secrets, "SECRET_NAME", re.compile("TOKEN")),
    ],
    ids=["whole values only", "no base64", "fewer names"],
)
def test_the_property_fails_on_a_planted_break(monkeypatch, request, owner, name, broken):
    request.addfinalizer(redaction._shared_mask.cache_clear)
    redaction._shared_mask.cache_clear()
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match="a secret was shown"):
        try_secrets()
