from pathlib import Path
from typing import Any

from kfp.dsl import Artifact, Input, Model, Output

from opship import export
from opship.components.runtime import BundleOutputs, is_stored_by_a_run, location
from opship.core import storage
from opship.core.formats.bundle import BundleManifest


def export_model(
    _scratch: Path,
    /,
    model: Input[Model],
    inputs_digest: str,
    bundle: Output[Model],
    libraries: Input[Artifact] | None = None,
    examples: Input[Artifact] | None = None,
    made_from: str = "",
    **parameters: Any,
) -> BundleOutputs:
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
        made_from: From `resolve_live`, or without that step from `fingerprint`, for the bundle to record.

    Returns:
        bundle_digest: The SHA-256 of the bundle's manifest.
    """
    with storage.local_draft(location(bundle), last=BundleManifest.FILE, reuse=[location(model)]) as folder:
        made = export.bundle_from(
            location(model),
            [location(libraries)],
            folder,
            inputs_digest=inputs_digest,
            made_from=made_from,
            examples=location(examples),
            link=is_stored_by_a_run(model),
            **parameters,
        )
    return BundleOutputs(made.digest)
