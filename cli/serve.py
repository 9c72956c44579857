"""`opship serve`."""

import os
from typing import Annotated

import typer

from opship.cli import output
from opship.cli.options import MergeRequests, Overrides
from opship.errors import OpshipError


def command(
    bundle: Annotated[
        str | None,
        typer.Argument(help="A bundle or a SavedModel, local or gs://. Default: the local endpoint's live version."),
    ] = None,
    port: Annotated[int | None, typer.Option(help="0 for any free one. Default: AIP_HTTP_PORT, or 8080.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: loopback.")] = None,
    overrides: Overrides = None,
    merge_requests: MergeRequests = True,
) -> None:
    """Serve a model over HTTP as the serving image does, until Ctrl-C."""
    from opship.serving import ServerSettings, serve

    digest = None
    if not bundle and not os.environ.get("AIP_STORAGE_URI"):
        bundle, digest = _live_bundle(overrides or [])
    settings = ServerSettings.read(
        os.environ,
        location=bundle,
        digest=digest,
        host=host,
        port=port,
        merge_requests=None if merge_requests else False,
    )

    def announce(url: str) -> None:
        routes = {"predict": url + settings.predict_route, "health": url + settings.health_route}
        facts = [("Serving", settings.location), *((name.capitalize(), route) for name, route in routes.items())]
        output.result({"url": url, "bundle": settings.location, **routes}, output.facts(facts), "Ctrl-C stops it.")

    serve(settings, on_ready=announce)


def _live_bundle(overrides: list[str]) -> tuple[str, str]:
    from opship.pipelines import load_project

    live = load_project([*overrides, "target=local"]).target().live()
    if live is None:
        raise OpshipError(
            "The local endpoint has no live version to serve.",
            fix="Release one with `opship run`, or name a bundle: `opship serve BUNDLE`.",
        )
    return str(live.bundle), live.digest
