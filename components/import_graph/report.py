"""What the converting process hands back."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel


class Conversion(BaseModel):
    saved_model: Path
    answers: dict[str, Path]
    """By signature: an .npz of inputs and the original's outputs."""
    sources: dict[str, dict[str, dict[str, str]]]
    unproven: str | None
    findings: dict[str, Any]
    """For the report, and kept as the bundle's provenance."""
