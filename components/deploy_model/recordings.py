"""Requests made from a bundle's recorded calls."""

from typing import Any

from opship.answers import read_example
from opship.bundle import DEFAULT_SIGNATURE, Bundle
from opship.images.serving.client import request_body


def example_request(bundle: Bundle, name: str = "") -> dict[str, Any] | None:
    """The first recorded input of a signature, by default the main one. None when it has no recording."""
    signatures = bundle.manifest.signatures
    name = name or main_signature(bundle)
    signature = signatures[name]
    if not signature.recording:
        return None
    inputs = read_example(bundle.path / signature.recording.file).inputs
    if signature.rows_independent:
        inputs = {key: value[:1] for key, value in inputs.items()}
    return request_body(signature, inputs, name=name)


def main_signature(bundle: Bundle) -> str:
    signatures = bundle.manifest.signatures
    return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in signatures else next(iter(signatures))
