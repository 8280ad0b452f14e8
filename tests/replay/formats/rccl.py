"""RCCL's topology XML: the PCI devices above each GPU, and its XGMI links.

RCCL lists a switch by its upstream port alone, and gives each link as the most that both of its ends can do.
"""

import re
from xml.etree import ElementTree

from tests.replay.recording import RecordedGpu, Recording, Unreadable, address
from tests.sim import sysfs

_GENERATIONS = {float(speed): generation for generation, speed in sysfs.SPEEDS.items()}
_AMD_GRAPHICS, _AMD_PROCESSORS, _INTEL, _BROADCOM = "0x1002", "0x1022", "0x8086", "0x1000"


def recognises(text):
    return bool(re.search(r"<system\b[^>]*>.*<(cpu|pci)\b", text, re.DOTALL))


def read(text):
    gpus = {}
    for cpu in ElementTree.fromstring(text.strip()).iter("cpu"):
        for chain in _chains(cpu, []):
            pci, devices = address(chain[-1].get("busid", "")), chain[-1].findall("gpu")
            if chain[-1].get("vendor", _AMD_GRAPHICS) != _AMD_GRAPHICS or "gcn" not in devices[0].attrib:
                raise Unreadable(f"the GPU at {pci} is not AMD's; for NVIDIA, give `nvidia-smi -q -x`")
            gpu = gpus.setdefault(pci, _gpu(pci, cpu, chain))
            gpu.readings["partitions"]["partitions"] += len(devices)
            peers = {address(link.get("target", "")) for link in chain[-1].iter("xgmi")}
            gpu.readings["xgmi"]["xgmi_peers"] |= peers - {pci}
    if not gpus:
        raise Unreadable("RCCL's topology has no GPU")
    return Recording("RCCL topology", "rocm", list(gpus.values()))


def _chains(parent, above):
    for device in parent.findall("pci"):
        if device.find("gpu") is not None:
            yield [*above, device]
        yield from _chains(device, [*above, device])


def _gpu(pci, cpu, chain):
    gcn = chain[-1].find("gpu").get("gcn").partition(":")[0].removeprefix("gfx")
    readings = {
        "arch": {"arch": "gfx90a" if gcn == "910" else f"gfx{gcn}"},
        "numa_node": {"numa_node": int(cpu.get("numaid", -1))},
        "pci_path": {"pci_path": _path(pci, cpu, chain)},
        "partitions": {"partitions": 0},
        "xgmi": {"xgmi_peers": set()},
    }
    return RecordedGpu(pci, readings=readings)


def _path(pci, cpu, chain):
    """Each device, after the port that it is plugged into. A GPU with no bridge is in a virtual machine."""
    path, vendor = [], _AMD_PROCESSORS if "AMD" in cpu.get("vendor", "") else _INTEL
    card_width = _link(chain[-1])[1]
    for device in chain:
        generation, width = _link(device)
        name = pci if device is chain[-1] else address(device.get("busid", ""))
        if len(chain) > 1:
            path.append((f"port-of-{name}", _port(vendor, generation, width, width)))
        on_the_card = device in chain[-2:]
        vendor = device.get("vendor", _AMD_GRAPHICS if on_the_card else _BROADCOM)
        files = _port(vendor, generation, width, max(width, card_width) if on_the_card else width)
        path.append((name, files | {key: device.get(key) for key in ("class", "device") if device.get(key)}))
    return path


def _link(device):
    """The generation and the width; 0 where it is not known."""
    speed = re.match(r"\d+(\.\d+)?", device.get("link_speed", ""))
    return _GENERATIONS.get(float(speed[0]), 0) if speed else 0, int(device.get("link_width") or 0)


def _port(vendor, generation, width, width_max):
    files = sysfs.port(vendor, generation or 1, width, generation or 1, width_max)
    return files if generation else files | {"current_link_speed": "Unknown", "max_link_speed": "Unknown"}
