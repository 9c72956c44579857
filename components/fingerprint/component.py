from typing import NamedTuple, Optional

from kfp.dsl import Artifact, Dataset, Input, Model

from opship.components.definition import component


@component
def fingerprint(
    kernels: str = "",
    kernel_options: str = "{}",
    trainer: str = "",
    data: str = "",
    eval_data: str = "",
    label: str = "",
    task: str = "auto",
    epochs: int = 20,
    batch_size: int = 32,
    seed: int = 0,
    params: str = "{}",
    holdout: float = 0.2,
    graph: str = "",
    examples: str = "",
    inputs: list[str] = [],
    outputs: list[str] = [],
    feeds: str = "{}",
    freeze: bool = False,
    tags: list[str] = [],
    include_sources: bool = True,
    include_examples: bool = True,
    extra: str = "",
    pipeline_root: str = "",
    sources: Optional[Input[Artifact]] = None,
    dataset: Optional[Input[Dataset]] = None,
    source: Optional[Input[Artifact]] = None,
    model: Optional[Input[Model]] = None,
    bundle: Optional[Input[Model]] = None,
) -> NamedTuple(
    "Outputs",
    kernels_digest=str,
    trainer_digest=str,
    data_digest=str,
    eval_data_digest=str,
    graph_digest=str,
    bundle_digest=str,
    inputs_digest=str,
):
    """Digests the contents of a run's inputs, because KFP's cache never looks inside a file.

    Switch caching off for this task: `.set_caching_options(False)`. Give it what you give the later steps. The
    digests also cover opship's own code, the compiler and every installed package.

    Args:
        kernels: As for `build_kernels`.
        kernel_options: The `options` of `build_kernels`.
        trainer: As for `train`.
        data: As for `train`.
        eval_data: As for `evaluate_model`.
        label: As for `train`.
        task: As for `train`.
        epochs: As for `train`.
        batch_size: As for `train`.
        seed: As for `train`.
        params: As for `train`.
        holdout: As for `train`.
        graph: As for `import_graph`.
        examples: As for `import_graph`.
        inputs: As for `import_graph`.
        outputs: As for `import_graph`.
        feeds: As for `import_graph`.
        freeze: As for `import_graph`.
        tags: As for `import_graph`.
        include_sources: As for `export_model`.
        include_examples: As for `export_model`.
        extra: Any other text that shapes the model, such as the settings of a training step of your own.
        pipeline_root: Pass `dsl.PIPELINE_ROOT_PLACEHOLDER`, and steps run again once their cached artifacts in Cloud
            Storage may have expired.
        sources: An artifact in place of `kernels`.
        dataset: An artifact in place of `data`.
        source: An artifact in place of `graph`.
        model: A SavedModel made elsewhere, on its way to `export_model`.
        bundle: A bundle made elsewhere, on its way to `validate_model`.

    Returns:
        kernels_digest: For `build_kernels`.
        trainer_digest: For `train` and `evaluate_model`.
        data_digest: For `train` and `evaluate_model`.
        eval_data_digest: For `evaluate_model`. Empty without `eval_data`.
        graph_digest: For `import_graph`.
        bundle_digest: The digest of `bundle`. Empty without one.
        inputs_digest: Of all that the model is made from; for `resolve_live`, `export_model` and `import_graph`.
    """
    from opship.components.fingerprint.fingerprinting import take_fingerprints
    from opship.components.step import location, step

    with step("fingerprint"):
        return take_fingerprints(
            {
                "train": [label, task, epochs, batch_size, seed, params, holdout],
                "import": [inputs, outputs, feeds, freeze, tags],
                "export": [include_sources, include_examples],
                "extra": extra,
            },
            kernels=location(sources) or kernels,
            kernel_options=kernel_options,
            trainer=trainer,
            data=location(dataset) or data,
            eval_data=eval_data,
            graph=location(source) or graph,
            examples=examples,
            model=location(model),
            bundle=location(bundle),
            pipeline_root=pipeline_root,
        )
