from typing import NamedTuple, Optional

from kfp.dsl import Input, Model, Output

from opship.components.definition import component
from opship.components.deploy_model.artifacts import VertexEndpoint, VertexModel


@component
def deploy_model(
    target: str,
    endpoint: str,
    release_root: str,
    vertex_model: Output[VertexModel],
    vertex_endpoint: Output[VertexEndpoint],
    bundle: Optional[Input[Model]] = None,
    bundle_digest: str = "",
    approved: bool = True,
    reason: str = "",
    metrics: str = "{}",
    judged_against: str = "any",
    project: str = "",
    region: str = "",
    serving_image: str = "",
    machine_type: str = "n1-standard-2",
    min_replicas: int = 1,
    max_replicas: int = 1,
    serving_account: str = "",
    labels: str = "{}",
    encryption_key: str = "",
    dedicated_endpoint: bool = False,
    canary_percent: int = 10,
    allow_unproven: bool = False,
) -> NamedTuple("Outputs", status=str, version=str, bundle=str, reason=str, metrics=str):
    """Makes a bundle the live version of an endpoint, or leaves the live version as it was.

    Switch caching off for this task: `.set_caching_options(False)`.

    Args:
        target: `local` or `vertex`. A remote run must not use `local`, whose disk vanishes with the task.
        endpoint: The name of the endpoint, and on Vertex AI of the model too.
        release_root: The local registry's folder, or for `vertex` a gs:// folder that keeps the released bundles.
        bundle: The bundle to release. Without one, the live bundle is released again if the image or machines differ.
        bundle_digest: The bundle's digest, from `validate_model`. Required with a bundle.
        approved: The verdict of `evaluate_model`. When false, nothing changes and the status is `rejected`.
        reason: The reason for the verdict, which is passed on.
        metrics: A JSON object of scores, which is kept with the version.
        judged_against: The version that was live when the verdict was given, empty for none, or `any`. When another
            is live by now, the model is rejected.
        project: The Google Cloud project.
        region: The Vertex AI region, such as us-central1.
        serving_image: The serving image, in that region's Artifact Registry. Pin it by digest.
        machine_type: The machine type of each replica.
        min_replicas: The fewest replicas.
        max_replicas: The most replicas.
        serving_account: The service account that the server runs as. Empty for Vertex AI's own.
        labels: A JSON object of labels for the endpoint and for new versions.
        encryption_key: The Cloud KMS key of the endpoint and the model. It cannot be changed later.
        dedicated_endpoint: Whether to create a dedicated endpoint, which takes requests of up to 10 MB.
        canary_percent: The share of traffic, 1 to 100, that the new version gets while it is checked.
        allow_unproven: Whether to release a bundle that could not be shown to answer as its original does.

    Returns:
        vertex_model: The live model version on Vertex AI.
        vertex_endpoint: Its endpoint.
        status: `released`, `rejected` or `unchanged`.
        version: The version that is live after this step, or empty.
        bundle: Where that version's bundle is.
        reason: Why the status is what it is.
        metrics: The scores of the model that was offered, or with no bundle of the live one, as JSON.
    """
    from opship.components.deploy_model.releasing import deploy, describe_artifacts
    from opship.components.deploy_model.settings import Machines, Serving, parse_object
    from opship.components.deploy_model.target import open_target
    from opship.components.step import location, step

    with step("deploy_model") as scratch:
        serving = Serving(
            image=serving_image,
            machines=Machines(machine_type, min_replicas, max_replicas, serving_account),
            labels=parse_object("labels", labels),
            encryption_key=encryption_key,
            dedicated_endpoint=dedicated_endpoint,
            canary_percent=canary_percent,
        )
        report, resources = deploy(
            open_target(target, endpoint, release_root, project, region),
            serving,
            scratch,
            bundle=location(bundle),
            bundle_digest=bundle_digest,
            approved=approved,
            reason=reason,
            metrics=metrics,
            judged_against=judged_against,
            allow_unproven=allow_unproven,
        )
        describe_artifacts(resources, model=vertex_model, endpoint=vertex_endpoint)
        return report
