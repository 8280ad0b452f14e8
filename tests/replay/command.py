"""Run gpu-validate on a simulated copy of a recorded machine, and exit with its code."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.replay import files
from tests.replay.machine import REAL_MEMORY, host_of, machine_of
from tests.replay.merge import merged
from tests.replay.recording import NOT_SUPPORTED, Unreadable
from tests.support import cli, tiers

BANNER = "REPLAY on a simulator: no real GPU is tested"
LEFT_OUT = (
    "not replayed: rates, processes and the memory they used, and an idle GPU's clock and link generation",
    f"what is not recorded is the simulator's, and healthy; kernels get {REAL_MEMORY >> 20} MiB of each GPU",
)
_FILLS_MEMORY = re.compile(r"--level[= ](standard|burn)|--suite[= ]memory")
MOST_FOR_BANDWIDTH = 16  # devices; it copies between every two


def main(arguments):
    ours, options = _split(arguments)
    parser = argparse.ArgumentParser(
        "scripts/replay",
        usage="%(prog)s FILE... [-- OPTIONS OF gpu-validate]",
        description=f"{__doc__} Several files describe one machine. It takes: {files.KNOWN}.",
        epilog="It runs with --strict and no framework; by default the suites health and bandwidth.",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    paths = parser.parse_args(ours).files
    try:
        return replay(paths, options)
    except Unreadable as error:
        print(f"replay: {error}", file=sys.stderr)
        return 2


def _split(arguments):
    at = arguments.index("--") if "--" in arguments else len(arguments)
    return arguments[:at], arguments[at + 1 :]


def replay(paths, options):
    read = {path: files.read(path) for path in paths}
    if reason := tiers.why_not("toolchains") or tiers.why_not("namespaces"):
        raise Unreadable(f"the simulator cannot run here: {reason}")
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        try:
            recording = merged([each for recordings in read.values() for each in recordings])
            arguments = _arguments(recording, options)
            machine = machine_of(recording, to_be_filled=bool(_FILLS_MEMORY.search(" ".join(arguments))))
            host = host_of(recording, machine, Path(folder))
            described = machine.description()
        except (ValueError, LookupError, TypeError, AttributeError, OSError) as error:
            raise Unreadable(f"no machine can have these values ({type(error).__name__}: {error})") from None
        if len(described) >= 128 << 10:
            raise Unreadable("this machine is too large for the simulator")
        print(BANNER)
        for path, recordings in read.items():
            print(f"  {path}: {', '.join(dict.fromkeys(each.kind for each in recordings))}")
        print(*(f"  {note}" for note in (*LEFT_OUT, *recording.notes)), sep="\n", flush=True)
        # This machine's own masks say nothing of the recorded one.
        env = {key: value for key, value in os.environ.items() if not key.endswith("_VISIBLE_DEVICES")}
        command = [*host.prefix(), *cli.COMMAND, *arguments]
        code = subprocess.call(command, env=env | machine.env(), stdin=subprocess.DEVNULL)
    print(f"{BANNER} (exit {code})")
    return code


def _arguments(recording, options):
    """The command runs in a folder of its own, so the paths that it is given are made absolute."""
    parser = argparse.ArgumentParser("scripts/replay --", add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("replay-results"))
    parser.add_argument("--baseline", type=Path)
    known, rest = parser.parse_known_args(options)
    arguments = ["--accelerator", recording.accelerator, "--framework", "none", "--strict"]
    arguments += [f"--{name}={path.absolute()}" for name, path in vars(known).items() if path]
    if not any(option.startswith(("--suite", "--level")) for option in rest):
        arguments += _selection(recording)
    return [*arguments, *rest]


def _selection(recording):
    """`bandwidth` is what judges the PCIe link, and only the standard level validates the InfoROM."""
    if any("inforom" in gpu.errors and gpu.errors["inforom"] != NOT_SUPPORTED for gpu in recording.gpus):
        return ["--level=standard"]
    has_links = any({"link_width", "pci_path"} & {*gpu.settings} for gpu in recording.gpus)
    devices = sum(
        gpu.settings.get("mig_instances") or gpu.settings.get("partitions", 1) for gpu in recording.gpus
    )
    if has_links and devices > MOST_FOR_BANDWIDTH:
        recording.notes.append(f"the PCIe links of {devices} devices are judged only with --suite bandwidth")
    elif has_links:
        return ["--suite=health", "--suite=bandwidth"]
    return ["--suite=health"]


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
