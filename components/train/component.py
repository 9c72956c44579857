from typing import Optional

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from opship.components.definition import component


@component
def train(
    libraries: Input[Artifact],
    trainer_digest: str,
    data_digest: str,
    model: Output[Model],
    trainer: str = "builtin:digits",
    data: str = "builtin:digits",
    label: str = "",
    task: str = "auto",
    epochs: int = 20,
    batch_size: int = 32,
    seed: int = 0,
    params: str = "{}",
    holdout: float = 0.2,
    eval_data: str = "",
    schema: str = "",
    warm_start_bundle: str = "",
    warm_start_digest: str = "",
    checkpoint_root: str = "",
    dataset: Optional[Input[Dataset]] = None,
) -> None:
    """Fit a Keras model that may use custom ops, and write it as a SavedModel.

    Args:
        libraries: The op libraries from `build_kernels`. Their wrappers reach `build_model` as `ops`.
        trainer_digest: The trainer's digest from `fingerprint`.
        data_digest: The data's digest from `fingerprint`. Pass an empty one with `dataset`.
        model: The SavedModel, with its Keras weights, training history and example answers, for `export_model`.
        trainer: A .py file that defines `build_model`, or a folder with a model.py.
        data: A file, folder or glob of CSV, TSV, Parquet, NPZ, TFRecord or images by class.
        label: The column to predict. By default the live model's, or else the one named `label`.
        task: `classification`, `regression`, or `auto` to tell from the labels and the model's loss.
        epochs: Passes over the training rows.
        batch_size: Rows in each training step.
        seed: Seeds the weights and the order of the rows. It has no say in which rows are held out.
        params: A JSON object that reaches `build_model` and `fit` as a dict.
        holdout: The share of rows kept back for `evaluate_model`. A live model's share carries over instead.
        eval_data: The explicit evaluation set, if there is one. Then no rows are held out. It is not read here.
        schema: The live model's features, classes and split rule from `resolve_live`, which the new model keeps.
        warm_start_bundle: A bundle whose weights and resource state training begins from.
        warm_start_digest: That bundle's digest.
        checkpoint_root: A folder that outlives this task, where a retry finds the last checkpoint. Empty for none.
        dataset: An earlier step's output, to read instead of `data`.
    """
    from opship import storage
    from opship.bundle import Training
    from opship.components.step import location, step
    from opship.components.train.job import Job
    from opship.components.train.launching import train_in_child

    with step("train") as scratch:
        job = Job.checked(
            libraries=location(libraries),
            trainer=trainer,
            trainer_digest=trainer_digest,
            data=location(dataset) or data,
            data_digest="" if dataset else data_digest,
            label=label,
            task=task,
            epochs=epochs,
            batch_size=batch_size,
            seed=seed,
            params=params,
            holdout=0.0 if eval_data else holdout,
            live=schema,
            warm_start_bundle=warm_start_bundle,
            warm_start_digest=warm_start_digest,
            checkpoint_root=checkpoint_root,
        )
        storage.publish(train_in_child(job, scratch), location(model), last=Training.FILE)
