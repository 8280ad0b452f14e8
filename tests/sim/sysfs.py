"""The files that Linux and amdgpu keep for a GPU, in the kernel's own formats."""

import os

SPEEDS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def port(vendor, gen, width, gen_max, width_max, kind="0x060400"):
    return {
        "vendor": vendor,
        "class": kind,
        "current_link_speed": f"{SPEEDS[gen]} GT/s PCIe",
        "max_link_speed": f"{SPEEDS[gen_max]} GT/s PCIe",
        "current_link_width": width,
        "max_link_width": width_max,
    }


def write_gpu(root, slot, gpu):
    """The GPU sits behind a switch on its own card, so its own link says nothing of the slot."""
    bus = int(gpu.pci.split(":")[1], 16)
    slot_end = root / f"devices/pci0000:00/0000:00:{slot + 1:02x}.0"
    card_end = slot_end / f"0000:{bus - 2:02x}:00.0"
    device = card_end / f"0000:{bus - 1:02x}:00.0" / gpu.pci
    write(slot_end, port("0x1022", gpu.link_gen, gpu.link_width, gpu.link_gen_max, gpu.link_width_max))
    write(card_end, port("0x1002", gpu.link_gen, gpu.link_width, 5, 16))
    write(device.parent, port("0x1002", 5, 16, 5, 16))
    write(device, port("0x1002", 5, 16, 5, 16, kind="0x120000") | _readings(slot, gpu))
    link(device / "driver", root / "bus/pci/drivers/amdgpu")
    for each in (slot_end, card_end, device.parent, device):
        link(root / "bus/pci/devices" / each.name, each)
    _write_kfd(root / "class/kfd/kfd", slot, gpu, bus)


def _readings(slot, gpu):
    files = {
        "device": "0x74a1",
        "product_name": gpu.model,
        "unique_id": gpu.uuid.removeprefix("GPU-"),
        "mem_info_vram_total": gpu.memory,
        "mem_info_vram_used": gpu.memory_used,
        f"hwmon/hwmon{slot}/temp2_input": gpu.temperature * 1000,
        f"hwmon/hwmon{slot}/temp2_crit": gpu.temperature_limit * 1000,
        f"hwmon/hwmon{slot}/power1_input": gpu.power * 10**6,
        f"hwmon/hwmon{slot}/power1_cap": gpu.power_limit * 10**6,
        f"hwmon/hwmon{slot}/freq1_input": gpu.clock * 10**6,
        f"drm/card{slot}/card{slot}-DP-1/enabled": "enabled" if gpu.display_active else "disabled",
    }
    if gpu.ecc:
        flags = (
            "R" * gpu.retired_pages
            + "P" * (gpu.remap_pending or gpu.retirement_pending)
            + "F" * gpu.remap_failed
        )
        pages = [f"0x{page:08x} : 0x00001000 : {flag}" for page, flag in enumerate(flags)]
        files["ras/gpu_vram_bad_pages"] = "\n".join(pages)
        files["ras/umc_err_count"] = f"ue: {gpu.ecc_uncorrected}\nce: {gpu.ecc_corrected}\nde: 0"
        files["ras/gfx_err_count"] = "ue: 0\nce: 0"
    return files


def _write_kfd(kfd, slot, gpu, bus):
    gpu_id = 1000 + slot
    version = int(gpu.arch[3:-2]) * 10000 + int(gpu.arch[-2], 16) * 100 + int(gpu.arch[-1], 16)
    properties = {
        "simd_count": 4 * gpu.multiprocessors,
        "gfx_target_version": version,
        "vendor_id": 0x1002,
        "location_id": bus << 8,
        "domain": 0,
        "drm_render_minor": 128 + slot,
    }
    lines = "\n".join(f"{key} {value}" for key, value in properties.items())
    write(kfd / "topology/nodes/0", {"gpu_id": 0, "properties": "simd_count 0\ngfx_target_version 0"})
    write(kfd / f"topology/nodes/{slot + 1}", {"gpu_id": gpu_id, "properties": lines})
    write(kfd / "proc", {f"{pid}/vram_{gpu_id}": memory for pid, _, memory in gpu.processes})
