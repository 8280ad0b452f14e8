"""NVML's numbers for what recordings give in words."""

import re

SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80  # the clock reasons that are no job's doing
COMPUTE_MODES = {"default": 0, "exclusive thread": 1, "prohibited": 2, "exclusive process": 3}
BRANDS = {
    "quadro": 1,
    "tesla": 2,
    "nvs": 3,
    "grid": 4,
    "geforce": 5,
    "titan": 6,
    **dict.fromkeys(("nvidia_vapps", "nvidia_virtual_applications"), 7),
    **dict.fromkeys(("nvidia_vpc", "nvidia_virtual_pc"), 8),
    **dict.fromkeys(("nvidia_vcs", "nvidia_virtual_compute_server"), 9),
    **dict.fromkeys(("nvidia_vws", "nvidia_rtx_virtual_workstation"), 10),
    "nvidia_cloud_gaming": 11,
    "quadro_rtx": 12,
    "nvidia_rtx": 13,
    "nvidia": 14,
    "geforce_rtx": 15,
    "titan_rtx": 16,
}

# The first that fits the family and the model. Drivers before 495 name no family.
_ARCHITECTURES = {
    r"B300": 103,
    r"Blackwell.*RTX|RTX.*Blackwell|RTX 50[5-9]0|GB10\b": 120,
    r"Blackwell|B[12]00": 100,
    r"Hopper|H[128]00|\bH20\b": 90,
    r"\bAda\b|RTX 40[5-9]0|\bL(4|20|40S?)\b": 89,
    r"\bA(100|800|30)\b": 80,
    r"Ampere|RTX 30[5-9]0|\bA\d": 86,
    r"Turing|RTX|GTX 16|\bT\d": 75,
    r"Volta|V100|TITAN V": 70,
    r"P100\b": 60,
    r"Pascal|GTX? 10|\bP\d|TITAN Xp": 61,
    r"Maxwell|GTX 9|\bM\d|TITAN X": 52,
    r"Kepler|\bK\d": 35,
}


def architecture(family, model):
    """The compute capability, which `nvidia-smi -q` does not print. None for a family that is newer."""
    fits = (each for pattern, each in _ARCHITECTURES.items() if re.search(pattern, f"{family} {model}"))
    return next((f"sm_{each}" for each in fits), None)
