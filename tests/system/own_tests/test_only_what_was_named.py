"""No guess reaches a key, no link leads out of the project, and a test that misses a file is told so."""

import os

import pytest

from gpu_validate import UsageError
from tests.system.own_tests.project import PASSING
from tests.system.own_tests.test_sending import ELSEWHERE, sent

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links")

KEYS = {
    "id_rsa": "",
    "prod.env": "",
    "service-account.json": "{}",
    "terraform.tfstate": "{}",
    "terraform.tfstate.backup": "{}",
    "deploy/tls.key": "",
    "secrets/anything.txt": "",
    "deploy/ci": "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nb3BlbnNzaC1rZXk\n",
    "gcp.json": '{"type": "service_account", "private_key": "..."}',
    "settings.ini": "[db]\npassword = hunter2\n",
    "hub.txt": "hf_" + "aB3" * 12,
    "mirror.conf": "index-url = https://ci:hunter2@mirror.example/simple",
    "pgpass": "",
    "settings.xml": "<server><password>hunter2</password></server>",
    "request.http": "Authorization: Bearer Xq83ZkLp92MnVb71",
    "database.ini": "DB_PASS=Tiger-Lily-77",
    "utf-16.ps1": "\0".join("$env:T = 'hf_" + "aB3" * 12),
    "local_settings.py": 'API_KEY = "9f8e7d6c5b4a39281706"',
}
HARMLESS = {
    "helpers.py": "def login(password=None):\n    secret = os.environ.get('SECRET')",
    "data/tokenizer_config.json": '{"eos_token": "<|endoftext|>", "key": "weight_decay"}',
    "data/tokenizer.json": '{"vocab": {"secret":123456, "password": 123457}}',
    "data/attention.key.npy": "",
    "data/build.yaml": "cache_key: 9e107d9d372bb6826bd81d3542a419d6",
    "data/rows.jsonl": '{"key":"9e107d9d372bb6826bd81d3542a419d6"}\n' * 9,
    "data/special_tokens_map.json": "{}",
    "data/template.yaml": "password: ${PASSWORD}\nurl: https://ci:${TOKEN}@mirror.example",
}


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize("test", ["test_gpu.py", "checks/test_gpu.py"])
def test_nothing_is_guessed_outside_a_folder_of_tests(project, test):
    beside = KEYS | HARMLESS | {"notes.txt": ""}
    project.write(beside | under("checks", beside) | {test: ""})
    assert sent(project, pytest=[test], **ELSEWHERE) == {test}


@pytest.mark.parametrize("listed", ["tests/gpu", "tests/gpu/test_it.py", "tests", "."])
def test_no_key_is_sent_from_a_folder_of_tests(project, listed):
    project.write(under("tests", KEYS | HARMLESS) | under("tests/gpu", KEYS) | {"tests/gpu/test_it.py": ""})
    files = sent(project, pytest=[listed], **ELSEWHERE) - {"matrix.yaml"}
    assert files == {"tests/gpu/test_it.py", *under("tests", HARMLESS)}


def test_a_key_that_is_listed_is_sent_and_so_is_a_test_that_spells_one_out(project):
    project.write(KEYS | {"tests/secrets/test_secrets.py": repr(KEYS["deploy/ci"])})
    files = sent(project, pytest={"paths": "tests", "data": ["id_rsa", "deploy"]}, **ELSEWHERE)
    assert files == {"tests/secrets/test_secrets.py", "id_rsa", "deploy/tls.key", "deploy/ci"}


def test_a_configuration_with_a_password_is_left_out_or_else_refused(project):
    index = '[tool.uv]\nindex-url = "https://ci:hunter2@mirror.example"\n'
    project.write({"tests/test_it.py": "", "pyproject.toml": index})
    assert sent(project, **ELSEWHERE) == {"tests/test_it.py"}
    project.write({"pyproject.toml": index + "[tool.pytest.ini_options]"})
    with pytest.raises(UsageError, match=r"pyproject\.toml looks like it holds a key.*`pytest\.data`"):
        sent(project, **ELSEWHERE)


@pytest.fixture
def linked(project):
    files = {"tests/gpu/test_it.py": PASSING, "../.ssh/config": "", "../outside.txt": "", "../far/x.txt": ""}
    project.write(files | {".env": "", ".git/config": "", "deploy/tls.key": "", "golden/a.json": ""})
    (project.root / "hop").symlink_to("../outside.txt")
    links = {
        "env": ".env",
        "ssh": "../.ssh",
        "git": ".git/config",
        "plain": "../outside.txt",
        "twice": "hop",
        "renamed": "deploy/tls.key",
        "everything": ".",
        "golden": "golden",
    }
    for folder in ("tests", "tests/gpu"):
        for name, destination in links.items():
            (project.root / folder / name).symlink_to(project.root / destination)
    return project


def test_no_link_leads_to_a_hidden_file_or_out_of_the_project(linked):
    inside = {"tests/gpu/test_it.py", "tests/gpu/golden/a.json"}
    assert sent(linked, pytest="tests/gpu", **ELSEWHERE) == {*inside, "tests/golden/a.json"}
    listed = sent(linked, pytest={"paths": "tests/gpu", "data": ["tests/ssh"]}, **ELSEWHERE)
    assert listed == {*inside, "tests/ssh/config", "tests/gpu/ssh/config"}


def test_listing_something_outside_opens_the_way_to_nothing_else(linked):
    files = sent(linked, pytest={"paths": "tests/gpu", "data": ["../far"]}, **ELSEWHERE)
    assert files == {"project/tests/gpu/test_it.py", "project/tests/gpu/golden/a.json", "far/x.txt"}


@pytest.mark.parametrize("name", ["test_more.py", "conftest.py", "more"])
def test_a_test_is_never_dropped_without_a_word(project, name):
    project.write({"tests/test_it.py": "", "../outside/test_more.py": ""})
    (project.root / "tests" / name).symlink_to("../../outside" + "/test_more.py" * name.endswith(".py"))
    with pytest.raises(UsageError, match=f"tests/{name} is a link out of the project, and pytest would load"):
        sent(project, **ELSEWHERE)
    assert len(sent(project, pytest={"paths": "tests", "data": [f"tests/{name}"]}, **ELSEWHERE)) == 2


@pytest.mark.parametrize("listed", ["tests", "tests/gpu"])
def test_links_that_multiply_are_refused(project, listed):
    folder = project.write({"tests/gpu/test_it.py": PASSING}).root / "tests/maze"
    for _ in range(25):
        (folder / "next").mkdir(parents=True)
        for name in "ab":
            (folder / name).symlink_to("next")
        folder /= "next"
    caps = ["prlimit", "--as=2000000000", "timeout", "--signal=KILL", "60"]
    run = project.run(pytest=listed, prefix=caps, **ELSEWHERE)
    assert run.code == 2, run
    assert "lead to more than 2,000 folders" in run.stderr


MISSING = """
    import os, pathlib, pytest

    def test_opens(): open("golden.json")
    def test_beside(): (pathlib.Path(__file__).parent / "weights/a b.bin").read_bytes()
    def test_imports(): import helpers
    def test_is_wrong(): open("nowhere.json")
    def test_has_a_wrong_fixture(weights): pass
    def test_is_wrong_too(): assert "golden.json" == "silver.json"

    @pytest.mark.skipif(not os.path.exists("extra.csv"), reason="extra.csv not found")
    def test_skips(): pass
"""


def test_a_test_that_misses_a_file_is_told_so_and_the_fix_works(project):
    needed = ["golden.json", "weights/a b.bin", "helpers.py", "extra.csv"]
    project.write(dict.fromkeys(needed, "") | {"test_it.py": MISSING})
    run = project.run(pytest="test_it.py", **ELSEWHERE)
    assert (run.code, run.causes) == (1, ["file-not-sent", "test-failed"]), run
    assert f"Add {', '.join(needed)} to" in run.cause["fix"]
    assert "data: [" in run.cause["fix"]
    fixed = project.run(pytest={"paths": "test_it.py", "data": needed, "args": "-k 'not wrong'"}, **ELSEWHERE)
    assert (fixed.code, fixed.having("skipped")) == (0, set()), fixed


def test_the_log_says_what_was_withheld(project):
    run = project.write({"tests/test_it.py": PASSING, "tests/id_rsa": ""}).run(**ELSEWHERE)
    assert run.code == 0
    assert "not sent unless listed in `pytest.data`: tests/id_rsa looks like it holds a key" in run.stderr
