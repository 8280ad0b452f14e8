"""`nvidia-smi nvlink --status`, and the error counters of `nvidia-smi nvlink -e`."""

import re

from tests.replay.formats.smi_values import code_of
from tests.replay.recording import RecordedGpu, Recording

_GPU = re.compile(r"^\s*GPU \d+: (.*?) \(UUID: ([^)]*)\)\s*$", re.MULTILINE)
_STATE = re.compile(r"Link (\d+): (<inactive>|[\d.]+ GB/s)")
_COUNTERS = {
    "link_corrected": r"(?:Replay|CRC|Data CRC|Flit CRC|Effective) Errors",
    "link_recoveries": r"Recovery Errors|Total link recovery events",
}
_MOST_LINKS = 36


def recognises(text):
    return bool(_GPU.search(text))


def read(text):
    _, *parts = _GPU.split(text)
    gpus = {}  # both outputs may be in one file
    for position, (model, uuid, lines) in enumerate(zip(parts[::3], parts[1::3], parts[2::3], strict=True)):
        key = uuid if re.fullmatch(r"GPU-[0-9a-f-]+", uuid) else position
        gpu = gpus.setdefault(key, RecordedGpu(uuid=uuid, readings={"listed": {"listed_model": model}}))
        if links := _links(lines):
            gpu.readings["nvlinks"] = links
        for name, label in _COUNTERS.items():
            if counts := re.findall(rf"Link \d+: (?:{label}): (\d+)", lines, re.IGNORECASE):
                gpu.readings[name] = {name: sum(map(int, counts))}
        if counted := {int(link) for link in re.findall(r"Link (\d+): .*: \d+", lines)}:
            gpu.readings["counted_links"] = {"counted_links": _spelled(counted, max(counted))}
    return Recording("nvidia-smi nvlink", "cuda", list(gpus.values()))


def _links(lines):
    if states := {int(link): state for link, state in _STATE.findall(lines)}:
        return {"nvlinks": _spelled({link for link in states if states[link] != "<inactive>"}, max(states))}
    if "all links are inactive" in lines.lower():
        return {"nvlinks": "0"}  # it does not say how many there are
    return None if "Link " in lines else code_of(lines.strip())


def _spelled(active, last):
    return "".join("01"[link in active] for link in range(min(last + 1, _MOST_LINKS)))
