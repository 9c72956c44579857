from typing import NamedTuple, Optional

from kfp.dsl import Artifact, Input, Model, Output

from opship.components.definition import component


@component
def import_graph(
    libraries: Input[Artifact],
    graph_digest: str,
    inputs_digest: str,
    bundle: Output[Model],
    graph: str = "",
    inputs: list[str] = [],
    outputs: list[str] = [],
    feeds: str = "{}",
    examples: str = "",
    freeze: bool = False,
    tags: list[str] = [],
    include_sources: bool = True,
    include_examples: bool = True,
    source: Optional[Input[Artifact]] = None,
) -> NamedTuple("Outputs", [("bundle_digest", str)]):
    """Turn a TensorFlow 1 model into a bundle, and prove that it answers as the original does.

    Args:
        libraries: The op libraries from `build_kernels`. Those that the graph uses travel in the bundle.
        graph_digest: What `fingerprint` gave for the model and the examples. Not checked for a `source` artifact.
        inputs_digest: What `fingerprint` gave for all inputs; recorded as the bundle's provenance.
        bundle: The bundle.
        graph: A frozen graph, a checkpoint or a SavedModel, perhaps in an archive; a local path or a gs:// URI.
        inputs: The tensors that callers feed. Found from the graph when empty.
        outputs: The tensors that callers get. Found from the graph when empty.
        feeds: A JSON object of tensors to fix, and their values.
        examples: An .npz file of inputs for the proof. Inputs are generated when empty.
        freeze: Fold variables into constants.
        tags: The tags of the meta graph to import, for a SavedModel that has several.
        include_sources: As for `export_model`.
        include_examples: As for `export_model`.
        source: The model as an artifact, instead of `graph`.

    Returns:
        bundle_digest: The digest of the bundle.
    """
    from opship.components.digests import content_of
    from opship.components.import_graph.importing import import_model, log_findings
    from opship.components.import_graph.request import Request, feeds_from_json
    from opship.components.step import location, step

    with step("import_graph"):
        report = import_model(
            location(source) or graph,
            location(bundle),
            Request(inputs=inputs, outputs=outputs, feeds=feeds_from_json(feeds), tags=tags, freeze=freeze),
            libraries=[location(libraries)],
            examples=examples,
            digest="" if source else content_of(graph_digest),
            inputs_digest=inputs_digest,
            include_sources=include_sources,
            include_examples=include_examples,
        )
        log_findings(report)
        bundle.metadata.update(kind=report["kind"], proven=report["proven"])
    return (report["digest"],)
