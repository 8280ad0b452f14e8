"""The code of scripts/gpu-check. It runs on a machine's own Python, so it needs only the standard library."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
