"""Options that `submit` and `schedule` share."""

from typing import Annotated

import typer

from opship.errors import UsageError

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
