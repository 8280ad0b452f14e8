"""Images for the test engine. None comes from a registry: the base is made from this system's apt sources."""

import io
import os
import platform
import subprocess
import sysconfig
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.tiers import CACHE

SITE_PACKAGES = sysconfig.get_path("purelib")
MOUNTED_PACKAGES = "/opt/site-packages"


def base_tar():
    """A minimal Debian with `python3` and pip, and no `python`. Making it takes about 80 s, once."""
    codename = platform.freedesktop_os_release()["VERSION_CODENAME"]
    tar = CACHE / "images" / f"{codename}.tar"
    tar.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(tar.with_suffix(".lock")):
        if not tar.exists():
            sources = [Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list")]
            unfinished = tar.with_suffix(".new.tar")
            options = ["--mode=root", "--variant=apt", "--include=python3-pip,python3-venv,ca-certificates"]
            options += [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
            command = ["mmdebstrap", *options, codename, unfinished, next(filter(Path.exists, sources))]
            made = subprocess.run(command, capture_output=True, text=True)
            assert made.returncode == 0, made.stderr
            unfinished.rename(tar)
    return tar


def tar_of(files):
    """An archive of executable files, from a mapping of paths to text or bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Images:
    base = "test/base"

    def __init__(self, engine):
        self._engine = engine
        engine.docker("import", "--change", 'CMD ["bash"]', base_tar(), self.base)

    def derive(self, name, *, files=None, changes=(), run=None, parent=base):
        """`parent` after a shell command, with more files, and Dockerfile lines such as USER."""
        docker = self._engine.docker
        container = docker("create", "--network=none", parent, *(["sh", "-c", run] if run else []))
        try:
            if files:
                docker("cp", "-", f"{container}:/", input=tar_of(files))
            if run:
                docker("start", "--attach", container)
            lines = ["CMD []", *changes]
            docker("commit", *(f"--change={line}" for line in lines), container, name)
        finally:
            docker("rm", "--force", container)
        return name


@pytest.fixture(scope="session")
def images(engine):
    return Images(engine)


@pytest.fixture(scope="session")
def frameworks_image(images):
    """Keys of a target whose container has this environment's torch and TensorFlow, mounted read-only."""
    inside = images.derive("test/frameworks", changes=[f"ENV PYTHONPATH={MOUNTED_PACKAGES}"])
    return {"image": inside, "docker": {"volumes": [f"{SITE_PACKAGES}:{MOUNTED_PACKAGES}:ro"]}}


@pytest.fixture(scope="session")
def pip_base(images, engine, tmp_path_factory):
    """A `BASE_IMAGE` in which pip installs what it does here. Build on it with the network `host`."""
    context = tmp_path_factory.mktemp("pip-base")
    lines = [f"FROM {images.base}", "ENV PIP_DISABLE_PIP_VERSION_CHECK=1"]
    for variable, place in (("PIP_CERT", "/opt/pip/ca.crt"), ("PIP_FIND_LINKS", "/opt/pip/wheels")):
        source = os.environ.get(variable, "")
        if os.path.exists(source):
            subprocess.run(["cp", "--recursive", "--dereference", source, context / variable], check=True)
            lines += [f"COPY {variable} {place}", f"ENV {variable}={place}"]
    (context / "Dockerfile").write_text("\n".join(lines))
    engine.docker("build", "--tag", "test/pip-base", context)
    subprocess.run(["rm", "--recursive", context], check=True)
    return "test/pip-base"
