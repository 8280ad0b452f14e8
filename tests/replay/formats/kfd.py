"""A copy of /sys/class/kfd/kfd/topology, as a folder or a tarball."""

import re
import tarfile

from tests.replay.recording import RecordedGpu, Recording, Unreadable

# Only these names are ever written, so nothing in a tarball can land outside the tree.
_FILE = re.compile(r"\d+/((io_links|p2p_links|mem_banks)/\d+/)?(properties|name|gpu_id)")
_NODE = re.compile(r"\d+/properties$")
_LARGEST = 1 << 16
_AMD = 0x1002


def read_tarball(path):
    with tarfile.open(path) as archive:
        wanted = (each for each in archive if each.isfile() and _name(each.name))
        return _read({_name(each.name): archive.extractfile(each).read(_LARGEST) for each in wanted})


def read_folder(folder):
    """None if it holds no topology."""
    roots = [folder / each for each in ("", "nodes", "topology/nodes", "kfd/topology/nodes")]
    for root in (each for each in roots if any(each.glob("[0-9]*/properties"))):
        names = {path: _name(f"nodes/{path.relative_to(root)}") for path in root.rglob("*")}
        return _read({name: path.read_bytes() for path, name in names.items() if name})
    return None


def _name(path):
    """The name under `nodes`, for a file that belongs to the topology."""
    inside = re.split(r"(?:^|/)nodes/", path)[-1].removeprefix("./")
    return inside if _FILE.fullmatch(inside) else None


def properties(content):
    return {key: int(value) for key, value in re.findall(r"(?m)^(\w+) (\d+)\s*$", content.decode())}


def gpu_nodes(files):
    """The properties of each node that is an AMD GPU or a partition of one, by its number."""
    nodes = {int(name.split("/")[0]): properties(files[name]) for name in files if _NODE.match(name)}
    return {
        node: values
        for node, values in sorted(nodes.items())
        if values.get("simd_count") and values.get("vendor_id", _AMD) == _AMD
    }


def _read(files):
    gpus = {}
    for node, values in gpu_nodes(files).items():
        place = values.get("location_id", 0)
        pci = f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.0"
        gpu = gpus.setdefault(pci, RecordedGpu(pci, readings={"partitions": {"partitions": 0}}))
        gpu.readings["partitions"]["partitions"] += 1
        if version := values.get("gfx_target_version"):
            gpu.readings["arch"] = {"arch": f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"}
        if values.get("unique_id"):
            gpu.uuid = f"GPU-{values['unique_id']:016x}"
        if size := properties(files.get(f"{node}/mem_banks/0/properties", b"")).get("size_in_bytes"):
            gpu.readings["memory"] = {"memory": size}
    if not gpus:
        raise Unreadable("it holds no KFD topology with a GPU")
    return Recording("KFD topology", "rocm", list(gpus.values()), kfd=files)
