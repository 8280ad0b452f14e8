"""Whether a GPU is there for a job to use: its driver's own verdict, its mode, and who else is on it."""

from gpu_validate.judge.inspections.health.view import Checks, State, View
from gpu_validate.judge.knowledge.kernel_messages import REBOOT
from gpu_validate_suites.contract.facts.backends import NativeDevice
from gpu_validate_suites.contract.facts.monitor import GpuReadings

_ACTIONS = {
    1: State("the driver asks for a reset", "gpu-needs-reset"),
    2: State(REBOOT, "gpu-needs-reset"),
    3: State("the driver asks that traffic between GPUs be stopped", "gpu-needs-reset", "warning"),
    4: State("the driver asks for a reset once its jobs have ended", "gpu-needs-reset"),
}
IDLE_USE, DESKTOP_USE = 0.1, 0.5  # of the memory; the driver itself takes up to 3%


def recovery_needed(gpu: GpuReadings) -> State | None:
    action = gpu.get("recovery_action", 0)
    unknown = State(f"the driver asks for recovery action {action}", "gpu-needs-reset", "warning")
    return _ACTIONS.get(action, unknown) if action else None


def holders(gpu: GpuReadings) -> str:
    return ", ".join(
        f"{each['name'] or 'a process'} (pid {each['pid']}"
        + (f", {each['memory'] >> 20} MiB)" if each["memory"] else ")")
        for each in gpu.get("processes", ())
    )


def _compute_mode(view: View) -> State:
    mode = view.now["compute_mode"]
    return State(f"the compute mode is {mode}", "gpu-busy" if mode == "prohibited" else None)


def unlisted_use(gpu: GpuReadings, device: NativeDevice) -> int:
    """The bytes in use, if they are more than the driver or a desktop accounts for."""
    total = gpu.get("memory_total", 0)
    used = total - gpu.get("memory_free", total)
    has_a_desktop = gpu.get("display_active") or device.get("watchdog")
    usual = total * (DESKTOP_USE if has_a_desktop else IDLE_USE)
    return used if used > usual and not device.get("integrated") else 0


def _processes(view: View) -> State:
    now = view.now
    if now.get("mig"):
        return State("under MIG, other processes have instances of their own")
    if now["processes"]:
        return State(f"in use by {holders(now)}", "gpu-busy", "warning")
    if used := unlisted_use(now, view.gpu.device):
        holder = "the page cache, or by a process" if now.get("c2c") else "a process"
        taken = f"{used >> 20} of {now['memory_total'] >> 20} MiB are taken"
        return State(f"in use by {holder} that cannot be seen from here: {taken}", "gpu-busy", "warning")
    return State("no others")


CHECKS: Checks = {
    "recovery": (lambda view: recovery_needed(view.now) or State("none is needed"), "recovery_action"),
    "compute_mode": (_compute_mode, "compute_mode"),
    "processes": (_processes, "processes"),
}
