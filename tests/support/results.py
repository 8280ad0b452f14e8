"""Checks for a transcript that a test writes, from the text of their ids."""

from gpu_validate_suites.contract import messages
from gpu_validate_suites.contract.ids import CheckId


def planned(id, backend=None, device=None):
    return messages.planned(CheckId.stored(id), backend, device)
