"""Train the sample model at several widths side by side, and release the best. Run it with `python pipeline.py`."""

import json
from pathlib import Path
from typing import NamedTuple

from kfp import dsl, local

from opship.components import evaluate_model
from opship.pipelines import build_and_train, validate_and_release

IMAGE = "opship-tasks:0.1.0"  # On a cluster, the one that `opship images build --push` printed.
train, release = build_and_train(image=IMAGE), validate_and_release(image=IMAGE)


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def summarize(bundle: dsl.Input[dsl.Model], scores: str) -> str:
    """One record for each model, because two lists collected from a loop need not be in the same order."""
    import json

    return json.dumps({"bundle": bundle.uri, "scores": json.loads(scores)})


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def choose(summaries: list[str]) -> NamedTuple("Best", bundle=str, scores=str):
    import json

    best = max(map(json.loads, summaries), key=lambda summary: summary["scores"]["accuracy"])
    return best["bundle"], json.dumps(best["scores"])


@dsl.pipeline(name="sweep")
def pipeline(target: str, release_root: str, candidates: list[str]) -> str:
    with dsl.ParallelFor(candidates) as params:
        trained = train(params=params).outputs
        scored = evaluate_model(**trained).set_container_image(IMAGE)
        summary = summarize(bundle=trained["bundle"], scores=scored.outputs["scores"])
    best = choose(summaries=dsl.Collected(summary.output)).outputs
    bundle = dsl.importer(best["bundle"], dsl.Model).output
    return release(bundle=bundle, metrics=best["scores"], target=target, release_root=release_root).outputs["status"]


if __name__ == "__main__":
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=".opship/kfp")
    candidates = [json.dumps({"units": units}) for units in (2, 64)]
    print(pipeline(target="local", release_root=str(Path(".opship/releases").absolute()), candidates=candidates).output)
