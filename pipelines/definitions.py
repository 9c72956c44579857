"""The pipelines. Each factory returns one that runs alone or as a step of yours, with its cache settings inside."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from kfp import dsl

from opship import components
from opship.components import DEFAULT_IMAGE, NEVER_CACHED
from opship.parameters import (
    DataParameters,
    DeploymentParameters,
    DestinationParameters,
    ExportParameters,
    KernelParameters,
    MachineParameters,
    TrainingParameters,
    VerdictParameters,
    inputs_of,
)
from opship.pipelines.interface import Arguments, declare
from opship.pipelines.notification import notifying
from opship.pipelines.parameters import BATCH, PIPELINES, Resources, parameter_names


class ReleaseOutputs(NamedTuple):
    status: str
    version: str
    bundle: str
    reason: str
    metrics: str
    candidate: str
    changed: str


class TrainingOutputs(NamedTuple):
    bundle: dsl.Model
    bundle_digest: str
    trainer_digest: str
    data_digest: str
    eval_data_digest: str


@dataclass(frozen=True)
class _Tasks:
    """Adds opship's steps to the pipeline being built."""

    given: Arguments
    image: str
    resources: Resources | None = None

    def add(self, step: str, /, **from_steps: Any) -> Any:
        """The task also gets each of the pipeline's parameters that is declared for it."""
        declared = {name: self.given[one.name] for name, one in inputs_of(step).items() if one.name in self.given}
        task = getattr(components, step)(**declared, **from_steps)
        return task.set_container_image(self.image).set_caching_options(step not in NEVER_CACHED)

    def fingerprint(self, **artifacts: Any) -> Any:
        return self.add("fingerprint", pipeline_root=dsl.PIPELINE_ROOT_PLACEHOLDER, **artifacts).outputs

    def build(self, digests: Any) -> Any:
        return self.add("build_kernels", kernels_digest=digests["kernels_digest"]).outputs["libraries"]

    def build_and_train(self, digests: Any, **from_live: Any) -> Any:
        libraries = self.build(digests)
        trained = self.add(
            "train",
            libraries=libraries,
            image=self.image,
            trainer_digest=digests["trainer_digest"],
            data_digest=digests["data_digest"],
            **from_live,
        )
        _set_resources(trained, self.resources or Resources())
        return self.add(
            "export_model",
            model=trained.outputs["model"],
            libraries=libraries,
            **_provenance(digests),
        ).outputs

    def validate(self, bundle: Any, digest: Any) -> dict[str, Any]:
        """The arguments of a step that must wait until the bundle has been served."""
        validated = self.add("validate_model", bundle=bundle, bundle_digest=digest)
        return {"bundle": bundle, "bundle_digest": validated.outputs["bundle_digest"]}

    def deploy(self, **candidate: Any) -> ReleaseOutputs:
        outputs = self.add("deploy_model", **candidate).outputs
        return ReleaseOutputs(*(outputs[name] for name in ReleaseOutputs._fields))

    def release_if_new(
        self, digests: Any, live: Any, make_candidate: Callable[[], dict[str, Any]]
    ) -> list[ReleaseOutputs]:
        """Make and release a model, or, when the live one came from the same inputs, keep that one served."""
        with dsl.If(live["is_new"] == True, name="new-inputs"):  # noqa: E712 - builds KFP's condition
            new = self.deploy(**make_candidate())
        with dsl.Else(name="same-inputs"):
            same = self.deploy(inputs_digest=digests["inputs_digest"])
        return [new, same]


def train_and_deploy(
    *, image: str = DEFAULT_IMAGE, resources: Resources | None = None, notify: Sequence[str] = ()
) -> Any:
    """Make the pipeline that builds ops, trains a model with them, and releases it if it is good enough.

    Args:
        image: The tasks image, which `opship images` builds. A local run does not use it.
        resources: What the `train` task may use.
        notify: Addresses that get an email when a run ends. With any, it runs on Vertex AI alone and has no outputs.

    Raises:
        OpshipError: It is called inside a pipeline function. Call it beforehand, and use its result there.

    Example:
        pipeline = train_and_deploy(image="registry.example/tasks:1", resources=Resources(train_cpus=8))
        kfp.compiler.Compiler().compile(pipeline, "pipeline.yaml")
    """

    def steps(given: Arguments) -> list[ReleaseOutputs]:
        """Builds custom ops, trains a model with them, and releases it if it is good enough."""
        tasks = _Tasks(given, image, resources)
        digests = tasks.fingerprint()
        live = tasks.add("resolve_live", **_provenance(digests)).outputs

        def make_candidate() -> dict[str, Any]:
            from_live = {name: live[name] for name in ("schema", "warm_start_bundle", "warm_start_digest")}
            exported = tasks.build_and_train(digests, **from_live)
            candidate = tasks.validate(exported["bundle"], exported["bundle_digest"])
            verdict = tasks.add(
                "evaluate_model",
                **candidate,
                **{name: digests[name] for name in ("data_digest", "trainer_digest", "eval_data_digest")},
                live_bundle=live["bundle"],
                live_digest=live["bundle_digest"],
            ).outputs
            return candidate | {
                "approved": verdict["approved"],
                "reason": verdict["reason"],
                "metrics": verdict["scores"],
                "judged_against": live["version"],
                "confusion_matrix": verdict["confusion_matrix"],
            }

        return tasks.release_if_new(digests, live, make_candidate)

    return _whole("train-and-deploy", steps, notify)


def import_and_deploy(*, image: str = DEFAULT_IMAGE, notify: Sequence[str] = ()) -> Any:
    """Make the pipeline that turns a TensorFlow 1 model into a bundle and releases it.

    Args:
        image: The tasks image, which `opship images` builds. A local run does not use it.
        notify: Addresses that get an email when a run ends. With any, it runs on Vertex AI alone and has no outputs.

    Raises:
        OpshipError: It is called inside a pipeline function. Call it beforehand, and use its result there.

    Example:
        kfp.compiler.Compiler().compile(import_and_deploy(image="registry.example/tasks:1"), "pipeline.yaml")
    """

    def steps(given: Arguments) -> list[ReleaseOutputs]:
        """Turns a TensorFlow 1 model into a bundle and releases it."""
        tasks = _Tasks(given, image)
        digests = tasks.fingerprint()
        live = tasks.add("resolve_live", **_provenance(digests)).outputs

        def make_candidate() -> dict[str, Any]:
            imported = tasks.add(
                "import_graph",
                libraries=tasks.build(digests),
                graph_digest=digests["graph_digest"],
                **_provenance(digests),
            ).outputs
            return tasks.validate(imported["bundle"], imported["bundle_digest"])

        return tasks.release_if_new(digests, live, make_candidate)

    return _whole("import-and-deploy", steps, notify)


def build_and_train(*, image: str = DEFAULT_IMAGE, resources: Resources | None = None) -> Any:
    """Make the first half of `train_and_deploy`, up to the bundle. Its outputs are what `evaluate_model` takes.

    Args:
        image: The tasks image, which `opship images` builds. A local run does not use it.
        resources: What the `train` task may use.

    Raises:
        OpshipError: It is called inside a pipeline function. Call it beforehand, and use its result there.

    Example:
        train = build_and_train(image="registry.example/tasks:1")

        @dsl.pipeline
        def mine(data: str):
            bundle = train(trainer="gs://my-bucket/model.py", data=data).outputs["bundle"]
    """

    def steps(given: Arguments) -> TrainingOutputs:
        """Builds custom ops, trains a model with them, and exports a bundle."""
        tasks = _Tasks(given, image, resources)
        digests = tasks.fingerprint()
        outputs = {**digests, **tasks.build_and_train(digests)}
        return TrainingOutputs(*(outputs[name] for name in TrainingOutputs._fields))

    return declare(
        "build-and-train",
        steps,
        (KernelParameters, DataParameters, TrainingParameters, MachineParameters, ExportParameters),
        others=("project", "region", "labels", "encryption_key"),
        outputs=TrainingOutputs,
    )


def validate_and_release(*, image: str = DEFAULT_IMAGE) -> Any:
    """Make the pipeline that checks a bundle from anywhere in a real server, and then releases it.

    Args:
        image: The tasks image, which `opship images` builds. A local run does not use it.

    Raises:
        OpshipError: It is called inside a pipeline function. Call it beforehand, and use its result there.

    Example:
        release = validate_and_release(image="registry.example/tasks:1")

        @dsl.pipeline
        def mine(uri: str):
            release(bundle=dsl.importer(uri, dsl.Model).output, target="local")
    """

    def steps(given: Arguments) -> ReleaseOutputs:
        """Serves a bundle to check its recorded answers, then releases it."""
        tasks = _Tasks(given, image)
        digest = tasks.fingerprint(bundle=given["bundle"])["bundle_digest"]
        return tasks.deploy(**tasks.validate(given["bundle"], digest))

    bundle = {"bundle": (dsl.Input[dsl.Model], "The bundle to release.")}
    return declare(
        "validate-and-release",
        steps,
        (DestinationParameters, VerdictParameters, DeploymentParameters),
        outputs=ReleaseOutputs,
        artifacts=bundle,
    )


def batch_prediction(*, image: str = DEFAULT_IMAGE, notify: Sequence[str] = ()) -> Any:
    """Make the pipeline that writes the live model's answers for every row of a data set.

    Args:
        image: The tasks image, which `opship images` builds. A local run does not use it.
        notify: Addresses that get an email when a run ends. With any, it runs on Vertex AI alone.

    Raises:
        OpshipError: It is called inside a pipeline function. Call it beforehand, and use its result there.

    Example:
        kfp.compiler.Compiler().compile(batch_prediction(image="registry.example/tasks:1"), "pipeline.yaml")
    """

    def steps(given: Arguments) -> None:
        """Writes the live model's answers for every row of a data set."""
        with notifying(notify) if notify else nullcontext():
            _Tasks(given, image).add("batch_predict")

    return declare(BATCH, steps, PIPELINES[BATCH], others=parameter_names(BATCH))


def _provenance(digests: Any) -> dict[str, Any]:
    return {name: digests[name] for name in ("inputs_digest", "made_from")}


def _whole(name: str, steps: Callable[[Arguments], list[ReleaseOutputs]], notify: Sequence[str]) -> Any:
    def pipeline(given: Arguments) -> ReleaseOutputs | None:
        if not notify:
            return ReleaseOutputs(*(dsl.OneOf(*branches) for branches in zip(*steps(given), strict=True)))
        # KFP cannot return an output from inside an exit handler.
        with notifying(notify):
            steps(given)
        return None

    pipeline.__doc__ = steps.__doc__
    return declare(name, pipeline, PIPELINES[name], outputs=None if notify else ReleaseOutputs)


def _set_resources(task: Any, resources: Resources) -> None:
    if resources.train_cpus:
        task.set_cpu_limit(f"{resources.train_cpus:g}")
    if resources.train_memory:
        task.set_memory_limit(resources.train_memory)
    if resources.train_retries:
        task.set_retry(resources.train_retries)
