"""Google's artifact types, declared here because their package would hold google-cloud-aiplatform at 1.x.

They stand apart from component.py because a running task imports them, and it cannot import that file.
"""

from kfp import dsl


class VertexModel(dsl.Artifact):
    schema_title = "google.VertexModel"
    schema_version = "0.0.1"


class VertexEndpoint(dsl.Artifact):
    schema_title = "google.VertexEndpoint"
    schema_version = "0.0.1"
