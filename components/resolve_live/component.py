from typing import NamedTuple

from opship.components.definition import component


@component
def resolve_live(
    target: str,
    endpoint: str,
    release_root: str,
    inputs_digest: str,
    project: str = "",
    region: str = "",
    warm_start: bool = False,
    baseline: str = "live",
) -> NamedTuple(
    "Outputs",
    is_new=bool,
    version=str,
    bundle=str,
    bundle_digest=str,
    warm_start_bundle=str,
    warm_start_digest=str,
    schema=str,
):
    """Finds the live version of an endpoint, and whether these inputs have been released before.

    Switch caching off for this task: `.set_caching_options(False)`.

    Args:
        target: `local` or `vertex`.
        endpoint: The endpoint's name.
        release_root: The local registry's folder, or for `vertex` the gs:// folder of the released bundles.
        inputs_digest: The digest of everything that a model would be made from, from `fingerprint`.
        project: The Google Cloud project.
        region: The Vertex AI region, such as us-central1.
        warm_start: Whether training begins from the live version.
        baseline: `live` to hold a new model to the live one's features and classes, or `none`.

    Returns:
        is_new: False when the live version, or a withdrawn one, came from these inputs.
        version: The live version's id. This and the outputs below are empty when nothing is live.
        bundle: Where its bundle is.
        bundle_digest: That bundle's digest.
        warm_start_bundle: The same as `bundle` with `warm_start`, and otherwise empty.
        warm_start_digest: The same as `bundle_digest` with `warm_start`, and otherwise empty.
        schema: The live model's task, label, features, classes and split rule as JSON. Empty with `baseline=none`.
    """
    from opship.components.deploy_model.target import open_target
    from opship.components.resolve_live.resolving import resolve
    from opship.components.step import step

    with step("resolve_live"):
        opened = open_target(target, endpoint, release_root, project, region)
        return resolve(opened, inputs_digest, warm_start=warm_start, baseline=baseline)
