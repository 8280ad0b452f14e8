"""Small recordings with made-up values, for the tests of the replay."""

UUID = "GPU-aaaa000{}-1111-2222-3333-444444444444"

# Each line is a label of `nvidia-smi -q`, its tag in the XML, and its value.
_GPU = """
Product Name|product_name|NVIDIA H100 Made Up
Product Brand|product_brand|NVIDIA
Product Architecture|product_architecture|Hopper
Display Active|display_active|Disabled
MIG Mode|mig_mode
 Current|current_mig|Disabled
Serial Number|serial|4242
GPU UUID|uuid|{uuid}
VBIOS Version|vbios_version|11.22.33
Inforom Version|inforom_version
 OEM Object|oem_object|2.1
GPU C2C Mode|c2c_mode|Disabled
GPU Virtualization Mode|gpu_virtualization_mode
 Virtualization Mode|virtualization_mode|None
GPU Reset Status|gpu_reset_status
 Reset Required|reset_required|Requested functionality has been deprecated
GPU Recovery Action|gpu_recovery_action|None
PCI|pci
 GPU Link Info|pci_gpu_link_info
  PCIe Generation|pcie_gen
   Max|max_link_gen|4
   Current|current_link_gen|1
  Link Width|link_widths
   Max|max_link_width|16x
   Current|current_link_width|16x
 Replays Since Reset|replay_counter|7
Performance State|performance_state|P0
Clocks Event Reasons|clocks_event_reasons
 Idle|clocks_event_reason_gpu_idle|Active
 HW Slowdown|clocks_event_reason_hw_slowdown|Not Active
 HW Power Brake Slowdown|clocks_event_reason_hw_power_brake_slowdown|Not Active
FB Memory Usage|fb_memory_usage
 Total|total|70000 MiB
 Used|used|69000 MiB
Compute Mode|compute_mode|Default
Utilization|utilization
 Gpu|gpu_util|0 %
ECC Mode|ecc_mode
 Current|current_ecc|Enabled
ECC Errors|ecc_errors
 Volatile|volatile
  SRAM Correctable|sram_correctable|1
  SRAM Uncorrectable SEC-DED|sram_uncorrectable_secded|0
  DRAM Correctable|dram_correctable|2
  DRAM Uncorrectable|dram_uncorrectable|0
 Aggregate|aggregate
  SRAM Uncorrectable Parity|sram_uncorrectable_parity|5
  SRAM Threshold Exceeded|sram_threshold_exceeded|No
 Channel Repair Pending|channel_repair_pending|No
 TPC Repair Pending|tpc_repair_pending|No
 Unrepairable Memory|unrepairable_memory|No
Retired Pages|retired_pages
 Single Bit ECC|multiple_single_bit_retirement|N/A
Remapped Rows|remapped_rows
 Correctable Error|remapped_row_corr|3
 Uncorrectable Error|remapped_row_unc|1
 Pending|remapped_row_pending|No
 Remapping Failure Occurred|remapped_row_failure|No
Temperature|temperature
 GPU Current Temp|gpu_temp|40 C
 GPU T.Limit Temp|gpu_temp_tlimit|44 C
 GPU Slowdown T.Limit Temp|gpu_temp_slow_tlimit_threshold|-3 C
 Memory Current Temp|memory_temp|47 C
GPU Power Readings|gpu_power_readings
 Average Power Draw|average_power_draw|81.50 W
 Current Power Limit|current_power_limit|650.00 W
Clocks|clocks
 SM|sm_clock|300 MHz
Max Clocks|max_clocks
 SM|sm_clock|1800 MHz
Fabric|fabric
 State|state|Completed
 Status|status|Success
 Health|health
  Bandwidth|bandwidth|Full
  Route Unhealthy|route_unhealthy|False
  Incorrect Configuration|incorrect_configuration|None
"""


def _entries(slot, changes):
    for line in _GPU.format(uuid=UUID.format(slot)).strip().splitlines():
        label, tag, *value = line.split("|")
        yield len(label) - len(label.lstrip()), label.strip(), tag, changes.get(tag, "".join(value))


def smi_text(*gpus):
    """Each GPU is given as its changes, by tag. Its bus is 0xA0 plus its place."""
    lines = ["==============NVSMI LOG==============", "Driver Version : 575.1.2", "CUDA Version : 12.9"]
    for slot, changes in enumerate(gpus):
        lines.append(f"GPU 00000000:A{slot}:00.0")
        for depth, label, _, value in _entries(slot, changes):
            lines.append(f"{'    ' * (depth + 1)}{label:40}{f': {value}' if value else ''}")
    return "\n".join(lines) + "\n"


def smi_xml(*gpus):
    parts = ["<nvidia_smi_log><driver_version>575.1.2</driver_version><cuda_version>12.9</cuda_version>"]
    for slot, changes in enumerate(gpus):
        parts.append(f'<gpu id="00000000:A{slot}:00.0">')
        opened = []
        for depth, _, tag, value in _entries(slot, changes):
            parts += [f"</{each}>" for each in reversed(opened[depth:])]
            parts.append(f"<{tag}>{value}")
            opened[depth:] = [tag]
        parts += [f"</{each}>" for each in reversed(["gpu", *opened])]
    return '<?xml version="1.0" ?>\n' + "\n".join(parts) + "</nvidia_smi_log>\n"


def nvlink_status(*gpus):
    """Each GPU is given as a character for each link, of which 1 is active."""
    lines = []
    for slot, links in enumerate(gpus):
        lines.append(f"GPU {slot}: NVIDIA H100 Made Up (UUID: {UUID.format(slot)})")
        states = ("26.5 GB/s" if each == "1" else "<inactive>" for each in links)
        lines += [f"\t Link {link}: {state}" for link, state in enumerate(states)]
    return "\n".join(lines) + "\n"


def kfd_files(links, partitions=1):
    """A topology with a GPU for each of `links`, which lists the GPUs that it reaches. Their buses adjoin."""
    files = {"nodes/0/properties": "simd_count 0\n"}
    for slot, peers in enumerate(links):
        for part in range(partitions):
            node = 1 + slot * partitions + part
            files[f"nodes/{node}/properties"] = (
                f"simd_count 64\ngfx_target_version 90402\nlocation_id {(slot + 1) << 8 | part}\n"
                f"drm_render_minor {200 + node}\nhive_id 77\nunique_id {500 + slot}\n"
            )
            for at, peer in enumerate(peers):
                files[f"nodes/{node}/io_links/{at}/properties"] = (
                    f"type 11\nnode_to {1 + peer * partitions}\n"
                )
    return files


def rccl(*widths):
    """An Instinct in a slot of each width. None is one with no bridge, as in a virtual machine."""
    link, cards = 'link_speed="16.0 GT/s PCIe" link_width="{}"', []
    for slot, width in enumerate(widths):
        peers = "".join(f'<xgmi target="0000:{at}3:00.0"/>' for at in range(len(widths)) if at != slot)
        card = f'<pci busid="0000:{slot}3:00.0" class="0x120000" vendor="0x1002" {link.format(16)}>'
        card += f'<gpu dev="{slot}" gcn="910">{peers}</gpu></pci>'
        bridge = f'<pci busid="0000:{slot}1:00.0" class="0x060400" vendor="0x1022" {link.format(width)}>'
        cards.append(f"{bridge}{card}</pci>" if width else card)
    return f'<system version="2"><cpu numaid="1" vendor="AuthenticAMD">{"".join(cards)}</cpu></system>'


def written(folder, *texts):
    """The paths of files with these texts, under names that say nothing of their kind."""
    paths = [folder / f"file{at}" for at in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths
