"""`nvidia-smi -q`, as XML or as text, with the errors that it prints in place of a GPU or of everything."""

import re

from tests.replay.formats import smi_gpu, smi_tree
from tests.replay.formats.smi_values import UNKNOWN, code_of
from tests.replay.recording import ADDRESS, RecordedGpu, Recording, Unreadable, address

_NO_HANDLE = re.compile(
    rf"Unable to determine the device handle for (?i:GPU) ?(?:\d+: )?({ADDRESS})\.\d: (.*)"
)
_NO_NVML = re.compile(r"^(?:Failed to initialize NVML:|NVIDIA-SMI has failed) (.*)", re.MULTILINE)
_CORRUPT_INFOROM = re.compile(rf"infoROM is corrupted at gpu ({ADDRESS})", re.IGNORECASE)
_CUDA_ERRORS = {9: 100, 18: 803}  # cuInit's, where NVML's error implies one
_TAKEN_FROM_THE_MASK = "the fabric's summary is not replayed, since only its health mask is read"


def recognises(text):
    return (
        "<nvidia_smi_log" in text
        or "NVSMI LOG" in text
        or any(each.search(text) for each in (smi_tree.GPU_HEADING, _NO_NVML))
        or bool(_NO_HANDLE.match(text.lstrip()))
    )


def read(text):
    is_xml = "<nvidia_smi_log" in text
    # nvidia-smi may give up at a GPU that is lost, and leave its document open.
    gave_up = bool(_NO_HANDLE.search(text))
    tree = smi_tree.from_xml(text, may_be_cut=gave_up) if is_xml else smi_tree.from_text(text)
    recording = Recording("nvidia-smi -q" + " -x" * is_xml, "cuda", [*map(smi_gpu.read, tree.findall("gpu"))])
    for setting, tags in {"driver": ("driver", "kmd"), "api_version": ("cuda", "cuda_umd")}.items():
        for tag in tags:
            if version := re.match(r"\d+\.\d+[.\d]*", tree.findtext(f"{tag}_version", "").strip()):
                recording.settings[setting] = version[0]
    for pci, words in _NO_HANDLE.findall(text):
        _gpu_at(recording, pci).readings["handle"] = code_of(words) or UNKNOWN
    for pci in _CORRUPT_INFOROM.findall(text):
        _gpu_at(recording, pci).readings["inforom"] = code_of("corrupted")
    if failure := _NO_NVML.search(text):
        code = code_of(failure[1]) or UNKNOWN
        recording.settings |= {"nvml_init_error": code, "init_error": _CUDA_ERRORS.get(code, 0)}
    elif not recording.gpus:
        raise Unreadable("nvidia-smi lists no GPU in it")
    if any(
        each.text in ("Unhealthy", "Limited Capacity") for each in tree.findall("gpu/fabric/health/summary")
    ):
        recording.notes.append(_TAKEN_FROM_THE_MASK)
    if (attached := tree.findtext("attached_gpus", "").strip()).isdigit() and int(attached) > len(
        recording.gpus
    ):
        recording.notes.append(f"nvidia-smi counts {attached} GPUs, and describes only {len(recording.gpus)}")
    return recording


def _gpu_at(recording, pci):
    if address(pci) not in [gpu.pci for gpu in recording.gpus]:
        recording.gpus.append(RecordedGpu(address(pci)))
    return next(gpu for gpu in recording.gpus if gpu.pci == address(pci))
