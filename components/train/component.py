from pathlib import Path
from typing import Any

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from opship import storage, training
from opship.bundle import Training
from opship.components.runtime import location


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
        eval_data: The explicit evaluation set, if there is one. Then no rows are held out. It is read only to check it.
        schema: The live model's features, classes and split rule from `resolve_live`, which the new model keeps.
        warm_start_bundle: A bundle whose weights and resource state training begins from.
        warm_start_digest: That bundle's digest.
        dataset: An earlier step's output, to read instead of `data`.
    """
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
        **parameters,
    )
    storage.publish(
        training.train_in_child(job, scratch), location(model), last="saved_model.pb" if job.command else Training.FILE
    )
