import json
import os
from pathlib import Path
from typing import Any

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from opship import evaluation, training
from opship.components.runtime import location
from opship.core import storage
from opship.core.parameters import MachineParameters
from opship.core.validation import parse_object
from opship.platforms import vertex

_MOST_METADATA_BYTES = 16 * 1024
"""Vertex AI gives all of a task's outputs 128 KiB."""


def train(
    scratch: Path,
    /,
    libraries: Input[Artifact],
    trainer_digest: str,
    data_digest: str,
    model: Output[Model],
    schema: str = "",
    warm_start_bundle: str = "",
    warm_start_digest: str = "",
    dataset: Input[Dataset] | None = None,
    image: str = "",
    deciding_metric: str = "",
    first_trial: str = "",
    *,
    data: str,
    eval_data: str,
    holdout: float,
    **parameters: Any,
) -> None:
    """Fit a Keras model that may use custom ops, and write it as a SavedModel.

    Args:
        libraries: The op libraries from `build_kernels`. Their wrappers reach `build_model` as `ops`.
        trainer_digest: The trainer's digest from `fingerprint`.
        data_digest: The data's digest from `fingerprint`. Pass an empty one with `dataset`.
        model: The SavedModel, with its Keras weights, training history and example answers, for `export_model`.
            Its metadata has `validation_scores`, a JSON object with the deciding metric first.
        eval_data: The explicit evaluation set, if there is one. Then no rows are held out. It is read only to check it.
        schema: The live model's features, classes and split rule from `resolve_live`, which the new model keeps.
        warm_start_bundle: A bundle whose weights and resource state training begins from.
        warm_start_digest: That bundle's digest.
        dataset: An earlier step's output, to read instead of `data`.
        image: The tasks image, for a CustomJob to train in.
        deciding_metric: From `fingerprint`. With it the validation rows are scored, which `tune` needs.
        first_trial: The values that `tune` tries first, such as the `winner` from `resolve_live`.
    """
    machines = MachineParameters.checked(**{name: parameters.pop(name) for name in MachineParameters.model_fields})
    project, region, labels, key = map(parameters.pop, ("project", "region", "labels", "encryption_key"))
    job = training.TrainingJob.checked(
        libraries=location(libraries),
        trainer_digest=trainer_digest,
        data=location(dataset) or data,
        data_digest="" if dataset else data_digest,
        eval_data=eval_data,
        holdout=0.0 if eval_data else holdout,
        live=schema,
        warm_start_bundle=warm_start_bundle,
        warm_start_digest=warm_start_digest,
        deciding_metric=deciding_metric,
        scorer=evaluation.VALIDATION_SCORER,
        first_trial=first_trial,
        **parameters,
    )
    if logs := training.tensorboard_folder(job):
        model.metadata["tensorboard"] = logs
    # Kubeflow may keep its artifacts in Cloud Storage too, and there the trials share the step's pod.
    count = job.train_workers if "KFP_POD_NAME" in os.environ else job.machine_count
    if storage.is_remote(location(model)) and vertex.needs_custom_job(machines, count):
        settings = vertex.JobSettings(project, region, parse_object("labels", labels), key)
        gpus = machines.train_accelerator_count if machines.train_accelerator else 0
        # The run's folder, since a retry of the task has another of its own.
        folder, command = training.leave_job(job, gpus, location(model).rsplit("/", 2)[0])
        failure = vertex.run_training_job(settings, machines, count, image, command)
        storage.copy_folder(training.find_outcome(folder, failure, scratch), location(model), last=job.last_file)
    else:
        trained = training.train_in_child(job, scratch)
        storage.publish(trained, location(model), last=job.last_file, reuse=job.reusable, link=True)
    history = training.History()
    if not job.command:
        history = history.parse(storage.read_bytes(storage.join(location(model), history.FILE)), model.uri)
    if history.validation_scores:
        model.metadata["validation_scores"] = json.dumps(history.validation_scores)
    if history.trials:
        shown: Any = {"winner": True, "trials": {"__all__": {"number", "params", "value", "state", "error"}}}
        text, whole = history.model_dump_json(include=shown), storage.join(model.uri, history.FILE)
        model.metadata["trials"] = (
            text if len(text.encode()) <= _MOST_METADATA_BYTES else json.dumps({"location": whole})
        )
