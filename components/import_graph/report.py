"""What the converting process hands back."""

from pathlib import Path

from pydantic import BaseModel, JsonValue


class Conversion(BaseModel):
    saved_model: Path
    answers: dict[str, Path]
    """By signature: an .npz of inputs and the original's outputs."""
    sources: dict[str, dict[str, dict[str, str]]]
    unproven: str | None
    findings: dict[str, JsonValue]
    """For the report, and kept as the bundle's provenance."""
