"""The bundle format: a SavedModel that carries its op libraries, a manifest and recorded answers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, JsonValue

from opship.core.digests import file_digest, find_damage
from opship.core.errors import OpshipError
from opship.core.formats.made_from import MadeFrom
from opship.core.formats.manifest import Manifest, Record, RelativePath
from opship.core.storage.stamps import Stamps, take_stamps

EXTRAS = "assets.extra/opship"
"""The folder that holds all that opship adds to a SavedModel."""
DEFAULT_SIGNATURE = "serving_default"
WEIGHTS_FILE = f"{EXTRAS}/model.weights.h5"
HISTORY_FILE = f"{EXTRAS}/history.json"
EXAMPLES_FILE = f"{EXTRAS}/examples.npz"
"""In a SavedModel on its way to export: inputs, and the answers that the model in memory gave."""
PROVEN_FILE = f"{EXTRAS}/proven"
"""In a SavedModel on its way to export: `train` has checked it on real rows, in a fresh process."""

METRICS_FILE = f"{EXTRAS}/metrics.json"
"""What a training script or step reported of its own model."""
ADAPTED_FILE = f"{EXTRAS}/adapted.json"
"""What preprocessing layers learned from `adapt` and keep in no variable."""
COLUMNS_FILE = f"{EXTRAS}/columns.json"
LEARNED_ROWS_FILE = f"{EXTRAS}/learned_rows.npz"
LOSS_FUNCTION = "loss"
"""The attribute of a SavedModel that gives its loss on a batch, where that judges it. It is not served."""
Loader = Literal["graph", "python"]
"""A session restored as C++ servers do it, or `tf.saved_model.load`."""
Spelling = Literal["", "dates", "times"]
"""How a column's text is spelled: as it comes, or by `cells.spelled` with midnight as a date alone or with its time."""


class TensorInfo(Record):
    dtype: str
    """TensorFlow's name for it, such as float32 or string."""
    shape: list[int | None] | None
    """None for an unknown size, or for an unknown rank."""
    source: str | None = None
    """An imported tensor's name in the original graph."""


class Composite(Record):
    """A sparse or ragged tensor, whose dense parts are among a signature's inputs or outputs."""

    kind: Literal["sparse", "ragged"]
    parts: list[str]
    """The keys of its indices, values and dense shape; or of its values and then each row_splits, outermost first."""
    shape: list[int | None] | None


class Tolerance(Record):
    rtol: float = 0.0
    atol: float = 0.0


class Recording(Record):
    """One call of a signature, kept so that any later load can be compared with it."""

    file: RelativePath
    input_shapes: dict[str, list[int]]
    """The call is replayed whole, in these shapes: rounding can differ between batch sizes."""
    tolerances: dict[str, Tolerance]
    """By output. One that is not listed is checked for dtype and shape alone."""
    in_rows: bool = False
    """Every input and output has the same rows, so the call can be sent as "instances"."""


class SignatureTypes(Record):
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]


class Signature(SignatureTypes):
    changes_state: bool = False
    random: bool = False
    rows_independent: bool = False
    """Export showed that a row's answer does not depend on its neighbours, so requests may be merged."""
    recording: Recording | None = None
    composite_inputs: dict[str, Composite] = Field(default_factory=dict)
    composite_outputs: dict[str, Composite] = Field(default_factory=dict)

    @property
    def has_composites(self) -> bool:
        """Their parts do not divide into rows, whatever their sizes happen to be."""
        return bool(self.composite_inputs or self.composite_outputs)

    @property
    def answers_in_rows(self) -> bool:
        return self.rows_independent or bool(self.recording and self.recording.in_rows)


class BundledLibrary(Record):
    path: RelativePath
    ops: list[str]
    """Those of its ops that the graph uses."""


class Provenance(Record):
    origin: Literal["trained", "imported", "bundled"] = "bundled"
    inputs_digest: str = ""
    """What `fingerprint` gave for everything that the model was made from."""
    details: dict[str, JsonValue] = Field(default_factory=dict)
    made_from: MadeFrom | None = None
    """The items of that digest."""


class ColumnType(Record):
    """How a column's cells become a model's input. A key that is absent has the value that earlier bundles need."""

    dtype: str
    shape: list[int] = Field(default_factory=list)
    padded: bool = False
    """Its lists are filled up to the shape with 0 or the empty string."""
    cut: bool = True
    """A longer list is cut to the shape, if it is `padded`. Otherwise it is refused."""
    input: str = ""
    """Its key in the signature, where TensorFlow does not allow its name there."""
    spelling: Spelling = ""
    truths: bool | None = None
    """Whether `yes` and `no` stand for 1 and 0. None where that was not recorded."""
    gap_words: list[str] = Field(default_factory=list)
    """The words that stand for a gap among its numbers, beside the usual ones."""
    gap: int | None = None
    """What a gap becomes among whole numbers. Without it, one is refused."""


class Label(Record):
    """What a model predicts of one label."""

    task: Literal["classification", "regression"]
    classes: list[str] | list[int] | None = None
    """In the order of the scores. Labels of zeros and ones have none."""
    shape: list[int] = Field(default_factory=list)
    """Of a row's answer, where it has several classes or quantities. A regression with none is flattened."""
    multilabel: bool = False
    """Each position is true or false by itself."""


class OperatingPoint(Record):
    """The cut-off that a model's `label` follows."""

    label: str
    cutoff: float
    """From this score on, that class is the answer."""
    goal: dict[str, float] = Field(default_factory=dict)
    """The precision or the recall that it was chosen for. Empty for a fixed one."""
    reached: dict[str, float] = Field(default_factory=dict)
    """Its precision and its recall on the validation rows."""

    @property
    def is_reached(self) -> bool:
        return all(self.reached[name] >= target for name, target in self.goal.items())

    def __str__(self) -> str:
        reached = " and ".join(f"{name} {value:.4g}" for name, value in self.reached.items())
        return f"{self.cutoff:.6g} for {self.label!r:.60}" + (reached and f", with {reached} on the validation rows")


class Training(Manifest):
    """How a model was trained. It stands in `train`'s SavedModel as a file, and in the bundle's manifest."""

    KIND: ClassVar[str] = "trained model"
    FILE: ClassVar[str] = f"{EXTRAS}/training.json"
    NEWEST_FORMAT: ClassVar[int] = 2

    task: Literal["classification", "regression", "unsupervised"]
    label: str = ""
    features: list[str] | None = None
    """Column names in the order that clients send them; None when the data has no named columns."""
    classes: list[str] | list[int] | None = None
    """Labels in the order of the scores."""
    split: dict[str, JsonValue] = Field(default_factory=dict)
    """The rule that decided which rows were held out."""
    image_background: str = ""
    """The colour behind transparent pixels. Empty when the alpha channel was dropped instead."""
    columns: dict[str, ColumnType] | None = None
    """What a model on named inputs takes. It has no `features`."""
    feature_types: dict[str, ColumnType] | None = None
    """For a model on one tensor, those of its columns that hold text or truths. None where that was not recorded."""
    winner: dict[str, JsonValue] = Field(default_factory=dict)
    """What tuning chose for `params`."""
    ignored: list[str] = Field(default_factory=list)
    """The columns that are neither features nor labels."""
    labels: dict[str, Label] = Field(default_factory=dict)
    """By the name of each label column. A model with one label has it under the empty name."""
    operating_point: OperatingPoint | None = None
    signatures: dict[str, SignatureTypes] = Field(default_factory=dict)
    """The trainer's own, and under the default one's name the outputs that predict no label."""
    growth: dict[str, int] = Field(default_factory=dict)
    """How many values all of its warm starts have added to each column's vocabulary."""
    loss_ops: list[str] = Field(default_factory=list)
    """Where its own loss judges it: the ops and the constants that make that loss from its last layers."""

    @property
    def all_labels(self) -> dict[str, Label]:
        """The first releases recorded only `task` and `classes`, which still hold the first label's."""
        if self.task == "unsupervised":
            return {}
        return self.labels or {"": Label(task=self.task, classes=self.classes)}

    def taking(self, keys: Collection[str]) -> Self:
        """Return the record as it is for a signature with only these of the default one's inputs."""
        columns = self.columns and {name: one for name, one in self.columns.items() if (one.input or name) in keys}
        return self.model_copy(update={"columns": columns})

    def needed_format(self) -> int:
        """Return 2 if a reader of format 1 would miss a cut-off, look for a label, or give the model other tensors."""
        if self.operating_point or not self.all_labels:
            return 2
        types = [*(self.columns or {}).values(), *(self.feature_types or {}).values()]
        return 1 + any(one.spelling or one.gap is not None or (one.padded and not one.cut) for one in types)


class BundleManifest(Manifest):
    KIND: ClassVar[str] = "bundle"
    FILE: ClassVar[str] = f"{EXTRAS}/manifest.json"
    NEWEST_FORMAT: ClassVar[int] = 2

    opship_version: str
    tensorflow_version: str
    tags: list[str] = Field(default_factory=lambda: ["serve"])
    loader: Loader = "graph"
    """`python` when the graph loader would lose the state of a resource."""
    signatures: dict[str, Signature]
    libraries: list[BundledLibrary] = Field(default_factory=list)
    gpu_only_ops: list[str] = Field(default_factory=list)
    """Those that its signatures run and that have no CPU kernel."""
    provenance: Provenance = Field(default_factory=Provenance)
    training: Training | None = None
    unproven: str | None = None
    """Why the bundle could not be shown to answer as its original does. Releasing it takes an opt-in."""
    files: dict[RelativePath, str]
    """The SHA-256 of every other file."""

    @property
    def parameters(self) -> dict[str, JsonValue]:
        """Those that shaped the model, with what tuning chose among its `params`."""
        made_from, winner = self.provenance.made_from, self.training and self.training.winner
        given = made_from.parameters if made_from else {}
        own = given.get("params")
        return given | {"params": (own if isinstance(own, dict) else {}) | winner} if winner else given

    def needed_format(self) -> int:
        return self.training.needed_format() if self.training else 1


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: BundleManifest
    digest: str
    """The SHA-256 of the manifest, and through it of every file."""
    stamps: Stamps = field(default_factory=dict, compare=False, repr=False)
    """How its large files stood on disk when they were checked."""

    @property
    def library_paths(self) -> list[Path]:
        return [self.path / library.path for library in self.manifest.libraries]


def prefixed(label: str, name: str) -> str:
    """The name of an answer or a metric of one of several labels."""
    return f"{label}_{name}" if label else name


def open_bundle(path: Path, *, digest: str = "", stamps: Stamps | None = None) -> Bundle:
    """Read a local bundle, check every file, and check that it is the one with `digest` when that is given.

    With the `stamps` of bundles that were opened before, a file that is untouched since then is not read again.
    """
    path = path.resolve()
    if not BundleManifest.is_in(path) and is_saved_model(path):
        raise OpshipError(
            f"{path} is a plain SavedModel, not a bundle: it has no {BundleManifest.FILE}.",
            fix="Make a bundle of it with `opship bundle SAVED_MODEL -o DIR`.",
        )
    manifest = BundleManifest.read(path)
    found = file_digest(path / BundleManifest.FILE)
    if digest and found != digest:
        raise OpshipError(
            f"The bundle at {path} should have digest {digest} and has {found}.",
            fix="It was replaced after its digest was taken. Restore it, or release the new one.",
        )
    stamps, unchecked = take_stamps(path, manifest.files, stamps or {})
    if damage := find_damage(path, unchecked) or _find_stranger(path, manifest):
        raise OpshipError(f"The bundle at {path} is damaged: {damage}.", fix="Copy or export it again.")
    return Bundle(path, manifest, found, stamps)


def is_saved_model(path: Path) -> bool:
    return (path / "saved_model.pb").is_file() or (path / "saved_model.pbtxt").is_file()


def _find_stranger(path: Path, manifest: BundleManifest) -> str | None:
    """TensorFlow prefers these files to the ones listed, so an added one would change the model unseen."""
    for name in ("saved_model.pb", "saved_model.cpb", "variables/variables.index"):
        if name not in manifest.files and (path / name).exists():
            return f"{name} is not in its manifest"
    return None


def main_signature(bundle: Bundle) -> str:
    signatures = bundle.manifest.signatures
    return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in signatures else next(iter(signatures))
