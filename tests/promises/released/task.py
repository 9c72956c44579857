"""Run a component or a pipeline with kfp.local, inside a user's pipeline if it takes artifacts, and print its outputs.

Usage: task.py NAME_OR_YAML PARAMETERS_JSON ARTIFACTS_JSON
"""

import json
import sys

from kfp import components, dsl, local

source, parameters, artifacts = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
if source.endswith(".yaml"):
    step = components.load_component_from_file(source)
else:
    import opship.components

    step = getattr(opship.components, source)


def theirs():
    kinds = {"libraries": dsl.Artifact, "bundle": dsl.Model}
    step(**parameters, **{name: dsl.importer(uri, kinds[name]).output for name, uri in artifacts.items()})


local.init(local.SubprocessRunner(use_venv=False), pipeline_root="local-outputs")
task = dsl.pipeline(theirs)() if artifacts else step(**parameters)
print(json.dumps(task.outputs, default=lambda artifact: {"uri": artifact.uri, "metadata": artifact.metadata}))
