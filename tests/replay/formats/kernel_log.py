"""The kernel's log, as dmesg, journalctl, syslog or /dev/kmsg give it."""

import re

from tests.replay.recording import ADDRESS, RecordedGpu, Recording, address

# The time, the level and the host, in any of their forms.
_PREFIX = re.compile(
    r"(?:\d+,\d+,\d+,[^;]*;|.*?\bkernel: |<\d+>|\w+ *:\w+ *: |\d{4}-\d\d-\d\dT\S+ )?(?:\[[^]]*\d[^]]*\] ?)*"
)
_OF_A_DRIVER = re.compile(r"NVRM:|nvidia[-_ ]|SXid |amdgpu[ :]|\[drm")
_SECOND_LINE = re.compile(r"NVRM: (\(PCI ID|fallen off the bus)")
_GPUS = {
    "cuda": re.compile(rf"NVRM: (?:Xid \(|(?:The NVIDIA )?GPU (?:at )?)(?:PCI:)?({ADDRESS})(?:: (GPU-\S+))?"),
    "rocm": re.compile(rf"amdgpu ({ADDRESS})()"),
}
_VERSION = re.compile(r"NVRM: loading .*? (\d{3}\.\d+[.\d]*)")


def recognises(text):
    lines = text.strip().splitlines()
    stamped = sum(bool(_PREFIX.match(line)[0]) for line in lines)
    return 2 * stamped > len(lines) or any(each.startswith(("NVRM:", "amdgpu ")) for each in _messages(text))


def read(text):
    recording = Recording("kernel log", log=_messages(text))
    for accelerator, pattern in _GPUS.items():
        uuids = {}
        for pci, uuid in (found for message in recording.log for found in pattern.findall(message)):
            uuids[address(pci)] = uuid or uuids.get(address(pci))
        if uuids or (accelerator == "cuda" and re.search("NVRM:|SXid", text)):
            recording.named[accelerator] = [RecordedGpu(pci, uuids[pci]) for pci in sorted(uuids)]
    if versions := _VERSION.findall(text):
        recording.settings["driver"] = versions[-1]
    return recording


def _messages(text):
    """The drivers' messages. The lines of one record are joined again, as /dev/kmsg has them."""
    messages = []
    for line in text.splitlines():
        message = line[_PREFIX.match(line).end() :].strip()
        if messages and _SECOND_LINE.match(message):
            messages[-1] += f"\\x0a{message}"
        elif _OF_A_DRIVER.match(message):
            messages.append(message)
    return messages
