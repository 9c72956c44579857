"""Running pipelines elsewhere, once or on a schedule: on Vertex AI, or on a Kubeflow Pipelines cluster."""
