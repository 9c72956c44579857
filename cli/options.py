"""Arguments that several commands take."""

from typing import Annotated

import typer

from opship.errors import UsageError

DEFAULT_PIPELINE = "train-and-deploy"

PipelineName = Annotated[
    str, typer.Argument(metavar="PIPELINE", help="train-and-deploy, import-and-deploy or batch-predict.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a pipeline parameter, over opship.toml. Repeatable."),
]
Libraries = Annotated[
    list[str] | None,
    typer.Option("--library", metavar="DIR", help="An op library from `opship build`, or a bare .so. Repeatable."),
]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="TAG", help="A tag of the graph, in a TensorFlow 1 SavedModel. Repeatable."),
]
IncludeSources = Annotated[bool, typer.Option("--sources/--no-sources", help="Carry the libraries' C++ sources.")]
MergeRequests = Annotated[
    bool, typer.Option("--merge/--no-merge", help="Let servers merge requests whose rows are shown to be independent.")
]
IncludeExamples = Annotated[
    bool, typer.Option("--record-examples/--no-record-examples", help="Record your rows, not generated ones.")
]


Host = Annotated[str, typer.Option(metavar="URL", help="Use this Kubeflow Pipelines cluster instead of Vertex AI.")]
Namespace = Annotated[str, typer.Option(metavar="NAME", help="Your namespace on a multi-user Kubeflow cluster.")]
Image = Annotated[
    str, typer.Option("--image", metavar="IMAGE", help="The tasks image. Default: the one that was last pushed.")
]
Notify = Annotated[
    list[str] | None,
    typer.Option(metavar="ADDRESS", help="Have Vertex AI mail each run's failure or success. Repeatable."),
]


def recipients(notify: list[str] | None, host: str) -> list[str]:
    if notify and host:
        raise UsageError("--notify uses Vertex AI's own e-mail step, which a Kubeflow cluster does not have.")
    return notify or []
