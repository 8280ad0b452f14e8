"""Turn `nvidia-smi -q -x` and `nvidia-smi -q` into the same tree, which has the tags of the XML."""

import re
from xml.etree import ElementTree

from tests.replay.recording import ADDRESS, Unreadable

GPU_HEADING = re.compile(rf"^\s*GPU ({ADDRESS}\.\d)\s*$", re.MULTILINE)
_LINE = re.compile(r"(\s*)(\S.*?)(?:\s*:(?:\s+(.*?))?)?\s*")

# The text's labels that differ from their tags, alone or after the parent's tag.
_TAGS = {
    "serial_number": "serial",
    "gpu_uuid": "uuid",
    "gpu_c2c_mode": "c2c_mode",
    "platform_info": "platformInfo",
    "mig_mode/current": "current_mig",
    "ecc_mode/current": "current_ecc",
    "utilization/gpu": "gpu_util",
    "gpu_link_info": "pci_gpu_link_info",
    "pcie_generation": "pcie_gen",
    "pcie_gen/max": "max_link_gen",
    "pcie_gen/current": "current_link_gen",
    "link_width": "link_widths",
    "link_widths/max": "max_link_width",
    "link_widths/current": "current_link_width",
    "replays_since_reset": "replay_counter",
    "single_bit_ecc": "multiple_single_bit_retirement",
    "double_bit_ecc": "double_bit_retirement",
    "pending_page_blacklist": "pending_blacklist",
    "retired_pages/pending": "pending_retirement",
    "remapped_rows/correctable_error": "remapped_row_corr",
    "remapped_rows/uncorrectable_error": "remapped_row_unc",
    "remapped_rows/pending": "remapped_row_pending",
    "remapping_failure_occurred": "remapped_row_failure",
    "gpu_current_temp": "gpu_temp",
    "gpu_current_t_limit_temp": "gpu_temp_tlimit",
    "gpu_t_limit_temp": "gpu_temp_tlimit",
    "gpu_slowdown_temp": "gpu_temp_slow_threshold",
    "gpu_slowdown_t_limit_temp": "gpu_temp_slow_tlimit_threshold",
    "memory_current_temp": "memory_temp",
    "memory_max_operating_temp": "gpu_temp_max_mem_threshold",
    "sm": "sm_clock",
}


def from_xml(text, *, may_be_cut=False):
    """Warnings may stand before the document, inside it or after it."""
    if document := re.search(r"<nvidia_smi_log\b.*</nvidia_smi_log>", text, re.DOTALL):
        return ElementTree.fromstring(document[0])
    if not may_be_cut:
        raise Unreadable("nvidia-smi's XML is cut short")
    whole = re.search(r"<nvidia_smi_log>(.*</(gpu|attached_gpus)>)?", text, re.DOTALL)
    return ElementTree.fromstring(f"{whole[0]}</nvidia_smi_log>")


def from_text(text):
    root = ElementTree.Element("nvidia_smi_log")
    parents = [(-1, root)]
    for line in filter(None, map(_LINE.fullmatch, text.expandtabs(4).splitlines())):
        indent, label, value = len(line[1]), line[2], line[3]
        if label.startswith(("WARNING", "Unable to")):  # standard error, which may land anywhere
            continue
        while parents[-1][0] >= indent:
            parents.pop()
        parent = parents[-1][1]
        if heading := GPU_HEADING.match(line[0]):
            element = ElementTree.SubElement(root, "gpu", id=heading[1])
        else:
            name = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_").removesuffix("_specification")
            tag = _TAGS.get(f"{parent.tag}/{name}") or _TAGS.get(name, name)
            element = ElementTree.SubElement(parent, tag)
            element.text = value
        parents.append((indent, element))
    return root
