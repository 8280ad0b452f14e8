"""Call checks as a worker does."""

from gpu_validate_suites.checks.kit import registry
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.contract.outcomes import Failed


def meter(duration=0.0, floors=None, baseline=None, progress=lambda share: None):
    return Meter(duration, floors or {}, baseline, progress)


def measured(function, *devices, **settings):
    """The metrics of a check that passes."""
    readings = meter(**settings)
    function(*devices, readings)
    return {name: metric["value"] for name, metric in readings.metrics.items()}


def failures(backend, *suites):
    """Run the suites, and yield each case that fails with its exception."""
    devices = {device.name: device for device in backend.devices}
    checks = [check for suite in suites for check in registry.checks_of(suite)]
    for case in registry.cases(checks, "native", list(devices)):
        extra = {"meter": meter()} if "meter" in case.check.function.__annotations__ else {}
        try:
            case.check.function(
                *([devices[name] for name in case.devices] or [backend]), **case.arguments, **extra
            )
        except Failed as failure:
            yield case, failure
