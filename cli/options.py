"""Arguments that several commands take."""

from typing import Annotated

import typer

DEFAULT_PIPELINE = "train-and-deploy"

PipelineName = Annotated[str, typer.Argument(metavar="PIPELINE", help="train-and-deploy or import-and-deploy.")]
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
IncludeExamples = Annotated[
    bool, typer.Option("--record-examples/--no-record-examples", help="Record your rows, not generated ones.")
]
