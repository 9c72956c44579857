from typing import NamedTuple, Optional

from kfp.dsl import Artifact, Input, Model, Output

from opship.components.definition import component


@component
def export_model(
    model: Input[Model],
    inputs_digest: str,
    bundle: Output[Model],
    libraries: Optional[Input[Artifact]] = None,
    examples: Optional[Input[Artifact]] = None,
    include_sources: bool = True,
    include_examples: bool = True,
) -> NamedTuple("Outputs", [("bundle_digest", str)]):
    """Turns any SavedModel into a bundle, proven in a fresh process through both of TensorFlow's loaders.

    May be cached.

    Args:
        model: A SavedModel folder, from `train` or from anywhere else.
        inputs_digest: From `fingerprint`. It keys the cache, and the bundle records it so that `resolve_live` can
            tell when nothing has changed.
        bundle: The SavedModel with the op libraries that it uses, a manifest and recorded answers.
        libraries: The set from `build_kernels`, or one op library. The built-in ops need none.
        examples: An .npz of inputs by name, with known answers as `out:NAME`. By default, those that `train` left
            in the model, or generated ones.
        include_sources: Carry the C++ sources, which rebuilding for a newer TensorFlow needs.
        include_examples: Record answers for real rows. When false, generated inputs are recorded instead.

    Returns:
        bundle_digest: The SHA-256 of the bundle's manifest.
    """
    from opship.components.export_model.exporting import bundle_from, publish_bundle
    from opship.components.step import location, step

    with step("export_model") as scratch:
        made = bundle_from(
            location(model),
            [location(libraries)],
            scratch / "bundle",
            inputs_digest=inputs_digest,
            examples=location(examples),
            include_sources=include_sources,
            include_examples=include_examples,
        )
        publish_bundle(made, location(bundle))
    return (made.digest,)
