"""The pipelines. Each factory returns one that runs alone or as a step of yours, with its cache settings inside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kfp import dsl

from opship import components
from opship.components.definition import DEFAULT_IMAGE
from opship.pipelines import parameters
from opship.pipelines.declaring import Arguments, declare
from opship.pipelines.parameters import (
    Baseline,
    Checkpointing,
    Destination,
    Exporting,
    Fitting,
    Gate,
    Importing,
    Kernels,
    Resources,
    Serving,
    Verdict,
)
from opship.pipelines.remote.notification import notifying

_NEVER_CACHED = ("fingerprint", "resolve_live", "deploy_model")


class Release(NamedTuple):
    status: str
    version: str
    bundle: str
    reason: str
    metrics: str


class Trained(NamedTuple):
    bundle: dsl.Model
    bundle_digest: str
    trainer_digest: str
    data_digest: str
    eval_data_digest: str


@dataclass(frozen=True)
class _Tasks:
    """Adds opship's steps to the pipeline being built."""

    image: str
    resources: Resources | None = None

    def add(self, step: str, /, **arguments: Any) -> Any:
        task = getattr(components, step)(**arguments)
        return task.set_container_image(self.image).set_caching_options(step not in _NEVER_CACHED)

    def fingerprint(self, **inputs: Any) -> Any:
        return self.add("fingerprint", pipeline_root=dsl.PIPELINE_ROOT_PLACEHOLDER, **inputs).outputs

    def build(self, given: Arguments, digests: Any) -> Any:
        built = self.add(
            "build_kernels",
            kernels=given.kernels,
            options=given.kernel_options,
            kernels_digest=digests["kernels_digest"],
        )
        return built.outputs["libraries"]

    def build_and_train(self, given: Arguments, digests: Any, **from_live: Any) -> Any:
        libraries = self.build(given, digests)
        trained = self.add(
            "train",
            libraries=libraries,
            trainer_digest=digests["trainer_digest"],
            data_digest=digests["data_digest"],
            **given.of(Fitting, Checkpointing),
            **from_live,
        )
        _set_resources(trained, self.resources or Resources())
        return self.add(
            "export_model",
            model=trained.outputs["model"],
            libraries=libraries,
            inputs_digest=digests["inputs_digest"],
            **given.of(Exporting),
        ).outputs

    def validate(self, bundle: Any, digest: Any) -> dict[str, Any]:
        """The arguments of a step that must wait until the bundle has been served."""
        validated = self.add("validate_model", bundle=bundle, bundle_digest=digest)
        return {"bundle": bundle, "bundle_digest": validated.outputs["bundle_digest"]}

    def deploy(self, given: Arguments, **candidate: Any) -> Release:
        outputs = self.add("deploy_model", **given.of(Destination, Serving), **candidate).outputs
        return Release(*(outputs[name] for name in Release._fields))

    def release_if_new(
        self, given: Arguments, live: Any, make_candidate: Callable[[], dict[str, Any]]
    ) -> list[Release]:
        """Make and release a model, or, when the live one came from the same inputs, keep that one served."""
        with dsl.If(live["is_new"] == True, name="new-inputs"):  # noqa: E712 - builds KFP's condition
            new = self.deploy(given, **make_candidate())
        with dsl.Else(name="same-inputs"):
            same = self.deploy(given)
        return [new, same]


def train_and_deploy(
    *, image: str = DEFAULT_IMAGE, resources: Resources | None = None, notify: Sequence[str] = ()
) -> Any:
    """The whole of `train-and-deploy`. With addresses to `notify`, it runs on Vertex AI alone and has no outputs."""
    tasks = _Tasks(image, resources)

    def steps(given: Arguments) -> list[Release]:
        """Builds custom ops, trains a model with them, and releases it if it is good enough."""
        digests = tasks.fingerprint(**given.of(Kernels, Fitting, Exporting))
        live = tasks.add(
            "resolve_live", inputs_digest=digests["inputs_digest"], **given.of(Destination, Baseline)
        ).outputs

        def make_candidate() -> dict[str, Any]:
            from_live = {name: live[name] for name in ("schema", "warm_start_bundle", "warm_start_digest")}
            exported = tasks.build_and_train(given, digests, **from_live)
            candidate = tasks.validate(exported["bundle"], exported["bundle_digest"])
            verdict = tasks.add(
                "evaluate_model",
                **candidate,
                **given.of(Gate),
                **{name: getattr(given, name) for name in ("data", "trainer", "eval_data", "baseline")},
                **{name: digests[name] for name in ("data_digest", "trainer_digest", "eval_data_digest")},
                live_bundle=live["bundle"],
                live_digest=live["bundle_digest"],
            ).outputs
            return candidate | {
                "approved": verdict["approved"],
                "reason": verdict["reason"],
                "metrics": verdict["scores"],
                "judged_against": live["version"],
            }

        return tasks.release_if_new(given, live, make_candidate)

    return _whole("train-and-deploy", steps, notify)


def import_and_deploy(*, image: str = DEFAULT_IMAGE, notify: Sequence[str] = ()) -> Any:
    """The whole of `import-and-deploy`. With addresses to `notify`, it runs on Vertex AI alone and has no outputs."""
    tasks = _Tasks(image)

    def steps(given: Arguments) -> list[Release]:
        """Turns a TensorFlow 1 model into a bundle and releases it."""
        digests = tasks.fingerprint(**given.of(Kernels, Importing, Exporting))
        live = tasks.add("resolve_live", inputs_digest=digests["inputs_digest"], **given.of(Destination)).outputs

        def make_candidate() -> dict[str, Any]:
            imported = tasks.add(
                "import_graph",
                libraries=tasks.build(given, digests),
                graph_digest=digests["graph_digest"],
                inputs_digest=digests["inputs_digest"],
                **given.of(Importing, Exporting),
            ).outputs
            return tasks.validate(imported["bundle"], imported["bundle_digest"])

        return tasks.release_if_new(given, live, make_candidate)

    return _whole("import-and-deploy", steps, notify)


def build_and_train(*, image: str = DEFAULT_IMAGE, resources: Resources | None = None) -> Any:
    """fingerprint, build_kernels, train and export_model. Its outputs are what `evaluate_model` takes."""
    tasks = _Tasks(image, resources)

    def steps(given: Arguments) -> Trained:
        """Builds custom ops, trains a model with them, and exports a bundle."""
        digests = tasks.fingerprint(**given.of(Kernels, Fitting, Exporting))
        outputs = {**digests, **tasks.build_and_train(given, digests)}
        return Trained(*(outputs[name] for name in Trained._fields))

    return declare("build-and-train", steps, (Kernels, Fitting, Checkpointing, Exporting), outputs=Trained)


def validate_and_release(*, image: str = DEFAULT_IMAGE) -> Any:
    """fingerprint, validate_model and deploy_model, for a bundle from anywhere."""
    tasks = _Tasks(image)

    def steps(given: Arguments) -> Release:
        """Serves a bundle to check its recorded answers, then releases it."""
        digest = tasks.fingerprint(bundle=given.bundle)["bundle_digest"]
        return tasks.deploy(given, **tasks.validate(given.bundle, digest), **given.of(Verdict))

    bundle = {"bundle": (dsl.Input[dsl.Model], "The bundle to release.")}
    return declare("validate-and-release", steps, (Destination, Verdict, Serving), outputs=Release, artifacts=bundle)


def _whole(name: str, steps: Callable[[Arguments], list[Release]], notify: Sequence[str]) -> Any:
    def pipeline(given: Arguments) -> Release | None:
        if not notify:
            return Release(*(dsl.OneOf(*branches) for branches in zip(*steps(given), strict=True)))
        # KFP cannot return an output from inside an exit handler.
        with notifying(notify):
            steps(given)
        return None

    pipeline.__doc__ = steps.__doc__
    return declare(name, pipeline, parameters.PIPELINES[name], outputs=None if notify else Release)


def _set_resources(task: Any, resources: Resources) -> None:
    if resources.train_cpus:
        task.set_cpu_limit(f"{resources.train_cpus:g}")
    if resources.train_memory:
        task.set_memory_limit(resources.train_memory)
    if resources.train_retries:
        task.set_retry(resources.train_retries)
