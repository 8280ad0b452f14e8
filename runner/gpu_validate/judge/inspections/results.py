"""Results for the checks that the runner makes itself."""

from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.kinds import Kind
from gpu_validate_suites.contract.messages import Result, planned, result_of


def passed(
    id: CheckId, message: str = "", *, backend: str | None = None, device: str | None = None
) -> Result:
    return result_of(planned(id, backend, device), status="passed", message=message)


def skipped(id: CheckId, reason: str, *, backend: str | None = None, device: str | None = None) -> Result:
    return result_of(planned(id, backend, device), status="skipped", message=reason)


def failed(
    id: CheckId,
    kind: Kind,
    message: str,
    *,
    backend: str | None = None,
    device: str | None = None,
    **data: object,
) -> Result:
    """A failed check. `kind` and `data` are for the rule that will explain it."""
    return result_of(planned(id, backend, device), status="failed", kind=kind, message=message, data=data)


def noted(id: CheckId, kind: Kind, message: str, *, device: str | None = None) -> Result:
    """A pass that a rule will warn of."""
    return result_of(planned(id, None, device), status="passed", kind=kind, message=message)


def unanswered(id: CheckId, *, backend: str | None = None, device: str | None = None) -> Result:
    """A check whose facts never came, because of another failure. The judge marks it blocked."""
    return result_of(planned(id, backend, device))
