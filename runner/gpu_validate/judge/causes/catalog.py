"""The rank of every rule, root causes first. A rule sees only the failures that those above it left."""

from gpu_validate.judge.causes import fallback, gating, own_tests
from gpu_validate.judge.causes.driver import kernels, no_device, nvidia, presence
from gpu_validate.judge.causes.environment import (
    amd_targets,
    architectures,
    builds,
    execution,
    files,
    libraries,
    packages,
    tensorflow_cuda,
)
from gpu_validate.judge.causes.hardware import capacity, faults, speed
from gpu_validate.judge.causes.launch import not_granted, obstacles, permissions
from gpu_validate.judge.causes.rule import Rule

SUBJECTS: dict[str, tuple[Rule, ...]] = {
    "Starting the target": (
        obstacles.engine_unreachable,
        obstacles.pull_failed,
        obstacles.build_failed,
        obstacles.start_refused,
        obstacles.python_missing,
        obstacles.python_too_old,
        obstacles.no_headroom,
        obstacles.out_of_memory,
        obstacles.no_turn,
        obstacles.out_of_resources,
        obstacles.never_connected,
        obstacles.entrypoint_failed,
        obstacles.node_down,
        obstacles.interrupted,
        obstacles.no_report,
        obstacles.internal_error,
        obstacles.stream_cut,
        obstacles.deadline,
        obstacles.file_not_sent,
    ),
    "GPUs that are absent, or have no driver": (
        presence.nouveau_bound,
        presence.secure_boot_blocks_driver,
        presence.driver_missing,
        presence.no_gpu,
    ),
    "GPUs that the container, job or user was not given": (
        not_granted.container_toolkit_missing,
        not_granted.capabilities_without_compute,
        not_granted.device_access_lost,
        not_granted.gpu_not_passed,
        not_granted.visible_devices,
    ),
    "Device nodes that this user may not open": (permissions.kfd_permission, permissions.nvidia_permission),
    "The NVIDIA driver": (
        nvidia.empty_driver_library,
        nvidia.stub_driver_library,
        nvidia.compat_library_stale,
        nvidia.driver_library_mismatch,
        nvidia.compat_unsupported_gpu,
        nvidia.fabric_manager_down,
        nvidia.wsl_driver_shadowed,
    ),
    "Faulty hardware": (
        faults.gpu_lost,
        faults.row_remap_failed,
        faults.ecc_uncorrectable,
        faults.row_remap_pending,
        faults.xid_logged,
        faults.memory_error,
        faults.peer_copy_corrupt,
    ),
    "A driver that loads, and offers no GPU to compute on": (
        no_device.driver_too_old,
        no_device.mig_without_instances,
        no_device.uvm_missing,
        no_device.uvm_wedged,
        no_device.driver_finds_no_gpu,
    ),
    "AMD GPUs that a build has no code for": (
        amd_targets.igpu_first,
        amd_targets.gfx_unsupported,
        amd_targets.rocblas_kernels_missing,
    ),
    "Too few GPUs, the wrong ones, or too little room": (
        capacity.device_refused,
        capacity.gpu_busy,
        capacity.gpu_count,
        capacity.gpu_model,
        capacity.shm_too_small,
        capacity.memlock_too_low,
    ),
    "GPUs that are slow": (
        speed.power_brake,
        speed.thermal_throttle,
        speed.pcie_degraded,
        speed.too_slow,
        speed.unmeasured,
    ),
    "Files that are not what was installed": (files.module_shadowed, files.file_corrupt),
    "Builds that do not fit the accelerator, or each other": (
        builds.cpu_only_build,
        builds.wrong_vendor_build,
        builds.companion_mismatch,
    ),
    "Shared libraries that are missing, or are not the ones that the wheels brought": (
        libraries.library_shadowed,
        libraries.mixed_nvidia_wheels,
        libraries.library_missing,
        libraries.library_version,
    ),
    "TensorFlow without the CUDA files that it looks for": (
        tensorflow_cuda.tf_gpu_libraries_missing,
        tensorflow_cuda.tf_libdevice_missing,
    ),
    "Builds that have no code for a GPU": (
        architectures.gpu_newer_than_build,
        architectures.gpu_older_than_build,
        architectures.support_undetermined,
    ),
    "Python packages that are absent, or at versions that do not fit": (
        packages.package_missing,
        packages.numpy_abi,
        packages.protobuf_mismatch,
        packages.dependency_conflict,
        packages.version_mismatch,
    ),
    "What goes wrong once code runs": (
        execution.cpu_instruction_missing,
        execution.import_hang,
        execution.flush_to_zero,
        execution.no_temporary_folder,
        execution.entrypoint_bypassed,
    ),
    "What the built-in kernels need, and do not find": (
        kernels.hip_runtime_missing,
        kernels.native_unavailable,
    ),
    "Gates: baselines and waivers": (
        gating.regression,
        gating.no_baseline,
        gating.weak_baseline,
        gating.gpus_changed,
        gating.report_differs,
        gating.waiver_unused,
        gating.waiver_expired,
        gating.waiver_refused,
    ),
    "When nothing more specific explains a failure": (
        fallback.wrong_result,
        own_tests.test_failed,
        own_tests.checkout_tested,
        own_tests.tests_skipped,
        fallback.nothing_to_check,
        fallback.unknown,
    ),
}
RULES = {rule.id: rule for rules in SUBJECTS.values() for rule in rules}
