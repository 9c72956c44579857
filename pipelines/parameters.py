"""Every pipeline parameter, once: its type, default and meaning. Pipelines and opship.toml are both read from here."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from opship.components.train.inputs import SAMPLE

LOCATION_PARAMETERS = ("kernels", "trainer", "data", "eval_data", "graph", "examples")
"""The inputs that are a local path or a gs:// URI."""
TABLE_PARAMETERS = ("kernel_options", "params", "feeds", "labels")
"""Tables in opship.toml and JSON text in a pipeline, because KFP turns the integers of a dict into floats."""


def _json_object(value: object) -> str:
    try:
        table = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        table = None
    if not isinstance(table, dict):
        raise ValueError('should be a table or a JSON object, such as {"units": 64}')
    return json.dumps(table, sort_keys=True, default=str)


def _optional_number(value: object) -> str:
    """Text, because a KFP parameter cannot be None."""
    try:
        return "" if value in ("", "none") else repr(float(str(value)))
    except ValueError:
        raise ValueError("should be a number, or empty for no limit") from None


Table = Annotated[str, BeforeValidator(_json_object)]
OptionalNumber = Annotated[str, BeforeValidator(_optional_number)]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class Kernels(Parameters):
    kernels: str = ""
    """Your C++ ops: a file, a folder or an archive. The built-in ops are always there."""
    kernel_options: Table = "{}"
    """Extra `include_dirs`, `defines`, `flags`, `libraries` and `excludes`, each a list."""


class Fitting(Parameters):
    trainer: str = SAMPLE
    """The .py file that defines `build_model`, or a folder with a model.py."""
    data: str = SAMPLE
    """A file, folder or glob of CSV, TSV, Parquet, NPZ, TFRecord or images by class."""
    eval_data: str = ""
    """Rows to evaluate on, in place of rows held out of `data`."""
    label: str = ""
    """The column to predict. By default the live model's, or else the one named `label`."""
    task: Literal["auto", "classification", "regression"] = "auto"
    """`classification`, `regression`, or `auto` to tell from the labels and the model's loss."""
    epochs: Annotated[int, Field(ge=1)] = 20
    """Passes over the training rows."""
    batch_size: Annotated[int, Field(ge=1)] = 32
    """Rows in each training step."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights and the order of the rows."""
    params: Table = "{}"
    """Your own settings, which reach `build_model` as a dict."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of rows kept back for evaluation."""


class Exporting(Parameters):
    include_sources: bool = True
    """Whether the bundle carries the C++ sources, which rebuilding it for a newer TensorFlow needs."""
    include_examples: bool = True
    """Whether the bundle's recorded answers are for real rows. When false, they are for generated ones."""


class Checkpointing(Parameters):
    checkpoint_root: str = ""
    """A folder where a retried `train` finds its last checkpoint. opship's commands choose one."""


class Baseline(Parameters):
    warm_start: bool = False
    """Begin from the live model's weights and resource state."""
    baseline: Literal["live", "none"] = "live"
    """`live` holds a new model to the live one's score, features and classes; `none` does not."""


class Gate(Parameters):
    metric: str = ""
    """The metric that decides. By default `accuracy`, or `rmse` for a regression."""
    threshold: OptionalNumber = ""
    """The worst value of `metric` that may be released. Empty for no limit."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """How much worse than the live model a release may be."""


class Importing(Parameters):
    graph: str = ""
    """A TensorFlow 1 frozen graph, checkpoint or SavedModel, perhaps in an archive."""
    examples: str = ""
    """An .npz of inputs to prove the import with. Inputs are generated when it is empty."""
    inputs: list[str] = []
    """The tensors that callers feed. Found from the graph when empty."""
    outputs: list[str] = []
    """The tensors that callers get. Found from the graph when empty."""
    feeds: Table = "{}"
    """Tensors to fix, and their values."""
    freeze: bool = False
    """Fold variables into constants."""
    tags: list[str] = []
    """The tags of the graph to import, for a SavedModel that has several."""


class Destination(Parameters):
    target: Literal["local", "vertex"]
    """`local` or `vertex`. `opship run` passes `local`, and `submit` and `schedule` pass `vertex`."""
    endpoint: str = "opship"
    """The endpoint's name, and on Vertex AI the model's too."""
    release_root: str = ".opship/releases"
    """Where released bundles are kept: a local folder, or for `vertex` a gs:// one. opship's commands choose one."""
    project: str = ""
    """The Google Cloud project. By default the one under [vertex]."""
    region: str = ""
    """The Vertex AI region. By default the one under [vertex]."""


class Serving(Parameters):
    serving_image: str = ""
    """The serving container. By default the one that `opship images build --push` recorded."""
    machine_type: str = "n1-standard-2"
    """The machine that each replica runs on."""
    min_replicas: Annotated[int, Field(ge=1)] = 1
    """The fewest replicas."""
    max_replicas: Annotated[int, Field(ge=1)] = 1
    """The most replicas."""
    serving_account: str = ""
    """The service account that replicas run as."""
    labels: Table = "{}"
    """Labels for the model version and the endpoint."""
    encryption_key: str = ""
    """A Cloud KMS key for the model and the endpoint."""
    dedicated_endpoint: bool = False
    """Create the endpoint with a DNS name of its own, which raises the request limit to 10 MB."""
    canary_percent: Annotated[int, Field(ge=1, le=100)] = 10
    """The share of traffic that a new version gets while its answers are checked."""
    allow_unproven: bool = False
    """Release an imported model that could not be shown to answer as its original does."""


class Verdict(Parameters):
    approved: bool = True
    """When false, nothing is released and the status is `rejected`."""
    reason: str = ""
    """Why, in words that the run's result repeats."""
    metrics: Table = "{}"
    """Scores to keep with the version."""


class Resources(Parameters):
    """Fixed when a pipeline is compiled: Vertex AI cannot take these from parameters."""

    train_cpus: Annotated[float, Field(ge=0)] = 0
    """CPUs for the `train` task. 0 leaves it to the platform."""
    train_memory: Annotated[str, Field(pattern=r"^([0-9]+[KMG]i?)?$")] = ""
    """Memory for the `train` task, such as `16G`."""
    train_retries: Annotated[int, Field(ge=0)] = 0
    """How many times a failed `train` is started again, from its last checkpoint."""


TRAIN_AND_DEPLOY = (Destination, Kernels, Fitting, Checkpointing, Baseline, Exporting, Gate, Serving)
IMPORT_AND_DEPLOY = (Destination, Kernels, Importing, Exporting, Serving)
PIPELINES: dict[str, tuple[type[Parameters], ...]] = {
    "train-and-deploy": TRAIN_AND_DEPLOY,
    "import-and-deploy": IMPORT_AND_DEPLOY,
}


class Settings(Destination, Kernels, Fitting, Checkpointing, Baseline, Exporting, Gate, Importing, Serving, Resources):
    """All that [pipeline] and --set can hold."""

    target: Literal["local", "vertex"] = "local"
