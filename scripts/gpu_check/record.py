"""Record the machine for scripts/replay. What it lacks, or may not read, is left out."""

import io
import os
import re
import shutil
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

TOPOLOGY = Path("/sys/class/kfd/kfd/topology")
QUERIES = {
    "nvidia-smi.xml": ["-q", "-x"],
    "nvlink-status.txt": ["nvlink", "--status"],
    "nvlink-errors.txt": ["nvlink", "-e"],
}
_OF_A_DRIVER = re.compile(r"NVRM:|SXid |amdgpu[ :]")
_PROCESS = re.compile(r"(pid|name)=[^,]*, |(?i:\b(for|by|in) process\b.*)")  # it may be another user's
_PROCESSES = re.compile(rb"<(processes|accounted_processes)>.*?</\1>", re.DOTALL)


def main(folder):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    _write(folder / "kernel.log", _kernel_log())  # first, since nvidia-smi can hang
    _write(folder / "kfd.tar.gz", _topology())
    for name, options in QUERIES.items() if shutil.which("nvidia-smi") else ():
        # Its errors are part of the recording, and a sick GPU makes it exit with one.
        done = subprocess.run(["nvidia-smi", *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        _write(folder / name, _PROCESSES.sub(b"", done.stdout))


def _write(path, content):
    print(f"{path.name}: {f'{len(content)} bytes' if content.strip() else 'nothing to record'}", flush=True)
    if content.strip():
        path.write_bytes(content)


def _kernel_log():
    chunks = []
    with suppress(OSError), open("/dev/kmsg", "rb", buffering=0) as log:
        os.set_blocking(log.fileno(), False)
        while True:
            with suppress(BrokenPipeError):  # the record was overwritten meanwhile
                if not (chunk := log.read(1 << 16)):
                    break
                chunks.append(chunk)
    lines = b"".join(chunks).decode(errors="replace").splitlines()
    return "".join(_PROCESS.sub("", line) + "\n" for line in lines if _OF_A_DRIVER.search(line)).encode()


def _topology():
    """sysfs gives every file the size of a page, so `TarFile.add` would fail."""
    patterns = ("properties", "name", "gpu_id", "io_links/*/properties", "mem_banks/*/properties")
    paths = [path for pattern in patterns for path in sorted(TOPOLOGY.glob(f"nodes/*/{pattern}"))]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path in paths:
            with suppress(OSError):  # a container may not read the GPUs of others
                content, entry = path.read_bytes(), tarfile.TarInfo(str(path.relative_to(TOPOLOGY)))
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue() if paths else b""
