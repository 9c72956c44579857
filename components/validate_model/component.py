from typing import NamedTuple

from kfp.dsl import Input, Model

from opship.components.definition import component


@component
def validate_model(bundle: Input[Model], bundle_digest: str) -> NamedTuple("Outputs", [("bundle_digest", str)]):
    """Start the prediction server on a copy of a bundle, and check its recorded answers over HTTP.

    Args:
        bundle: The bundle to check.
        bundle_digest: The digest that the bundle must have.

    Returns:
        bundle_digest: The same digest. A step that takes it from here runs only after the check has passed.
    """
    from opship import storage
    from opship.bundle import open_bundle
    from opship.components.step import location, step
    from opship.components.validate_model.validation import validate

    with step("validate_model") as scratch:
        report = validate(open_bundle(storage.fetch(location(bundle), scratch / "bundle"), digest=bundle_digest))
    return (report.digest,)
