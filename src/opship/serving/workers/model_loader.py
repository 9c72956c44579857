"""Load a model in a worker, reproduce its recorded answers, and replay the requests that it carries to warm up with."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import orjson
import tensorflow as tf

from opship.core.errors import OpshipError, tensorflow_cause
from opship.core.formats.answers import Example, find_mismatch, recorded_examples
from opship.core.formats.bundle import Signature, Training, open_bundle
from opship.core.loaders.bundle_loader import load_bundled_libraries
from opship.core.loaders.models import Model, PythonModel, load_model, read_meta_graph
from opship.core.loaders.session import CallError, GraphModel, without_tensorflow_advice
from opship.serving.codecs import CLASSIFY_MESSAGE, PREDICT_MESSAGE, REGRESS_MESSAGE, multi_inference
from opship.serving.codecs.calls import Signatures
from opship.serving.codecs.tensors import Leeway
from opship.serving.messages import RequestError
from opship.serving.protos import parse, protos
from opship.serving.workers.batcher import Batcher, may_merge
from opship.serving.workers.channel import Assignment

log = logging.getLogger(__name__)

ServedModel = tuple[Model, Signatures]
_WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_MOST_RECORDS = 1000
_DECODERS = {"predict_log": PREDICT_MESSAGE, "classify_log": CLASSIFY_MESSAGE, "regress_log": REGRESS_MESSAGE}


def load_checked(assignment: Assignment, note: Callable[[str], None], before_check: Callable[[], None]) -> ServedModel:
    """Load the model and check its recorded answers. `note` is told of each step that could crash."""
    if assignment.gpu:
        _take_gpu(assignment.gpu)
    if not assignment.digest:
        note("loading the SavedModel")
        return _load_plain(assignment)
    # Checked again, because a worker that replaces another may start days after the server did.
    bundle = open_bundle(Path(assignment.path), digest=assignment.digest, stamps=assignment.stamps)
    if assignment.tags and set(assignment.tags) != set(bundle.manifest.tags):
        problem = f"The bundle was checked with the tags {bundle.manifest.tags}, and --saved_model_tags has others."
        raise OpshipError(problem, fix="Leave that flag out.")
    note("loading the op libraries")
    load_bundled_libraries(bundle)
    custom_ops = {op for library in bundle.manifest.libraries for op in library.ops}
    signatures = _with_rows_checked(bundle.manifest.signatures, bundle.path, bundle.manifest.tags, custom_ops)

    def load() -> Model:
        note("loading the SavedModel")
        return load_model(bundle, threads=assignment.threads, gpu=bool(assignment.gpu))

    model, changed = load(), False
    for name, example in recorded_examples(bundle).items():
        signature = signatures[name]
        if (signature.changes_state or signature.random) == assignment.trial:
            if changed:
                model.close()
                model = load()
            note(f"reproducing the recorded answers of signature {name!r}")
            before_check()
            _check(model, name, signature, example)
            changed = signature.changes_state
    return model, _served(assignment, model, signatures, bundle.manifest.training)


def _served(
    assignment: Assignment,
    model: Model,
    signatures: Mapping[str, Signature],
    training: Training | None = None,
    leeway: Leeway = "none",
) -> Signatures:
    defaults = {
        name: {key: tf.make_ndarray(tensor) for key, tensor in definition.defaults.items()}
        for name, definition in model.definitions.items()
    }
    return Signatures(
        signatures,
        training,
        defaults=defaults,
        leeway=leeway,
        tensor_content=assignment.tensor_content,
        request_keys=assignment.request_keys,
        digest=assignment.digest,
    )


def _take_gpu(name: str) -> None:
    """Choose this worker's GPU. CUDA reads the variable when it is first used, which is after the fork."""
    os.environ["CUDA_VISIBLE_DEVICES"] = name
    if not tf.config.list_physical_devices("GPU"):
        log.error("TensorFlow cannot use the GPU, so the CPU answers. Make the image with `opship images build --gpu`.")


def _with_rows_checked(
    claims: Mapping[str, Signature], path: Path, tags: Sequence[str], custom_ops: Collection[str] = ()
) -> dict[str, Signature]:
    """Withdraw each claim of independent rows that the graph does not bear out, as an older bundle's may not be."""
    from opship.core.graphs.row_independence import follow_rows

    signatures = dict(claims)
    if claimed := [name for name, signature in signatures.items() if signature.rows_independent]:
        meta_graph = read_meta_graph(path, tags)
        for name in claimed:
            if cause := follow_rows(meta_graph.graph_def, meta_graph.signature_def[name], custom_ops).mixed_by:
                log.warning(
                    "Requests to signature %r are not merged: the graph does not show that %s keeps rows apart.",
                    name,
                    cause,
                )
                signatures[name] = signatures[name].model_copy(update={"rows_independent": False})
    return signatures


def _check(model: Model, name: str, signature: Signature, example: Example) -> None:
    try:
        mismatch = find_mismatch(signature, example, model.run(name, example.inputs))
    except CallError as error:
        mismatch = f"the call failed: {error.message}"
    if mismatch:
        raise OpshipError(
            f"Signature {name!r} does not reproduce its recorded answers: {mismatch}.",
            fix="The model answers differently here than where it was exported. Look for a kernel that depends on "
            "the processor, on uninitialised memory or on state that the SavedModel does not hold.",
        )


def _load_plain(assignment: Assignment) -> ServedModel:
    path, tags, threads = Path(assignment.path), assignment.tags or ("serve",), assignment.threads
    try:
        model = GraphModel(path, tags=tags, threads=threads, gpu=bool(assignment.gpu), check_shapes=False)
    except OpshipError as error:
        if "Op type not registered" in error.message:
            error.message = error.message.partition(" in binary running")[0] + "."
            error.fix = "It needs a custom op. Make a bundle with `opship bundle SAVED_MODEL -o DIR --library DIR`."
        raise
    if model.unsupported:
        log.warning(
            "These signatures are not served, because they have quantized, variant or handle tensors: %s",
            model.unsupported,
        )
    if not model.signatures:
        raise OpshipError(
            f"The SavedModel at {assignment.path} has no signature to serve.",
            fix="Save it with tf.saved_model.save(..., signatures=...) or Keras's model.export().",
        )
    signatures = model.signatures
    if assignment.batching:
        claims = {name: one.model_copy(update={"rows_independent": True}) for name, one in signatures.items()}
        claims = {name: claim for name, claim in claims.items() if may_merge(claim)}
        signatures = signatures | _with_rows_checked(claims, path, tags)
    if model.remade_resources():
        model.close()
        return PythonModel(path, tags=tags, threads=threads), _served(assignment, model, signatures)
    return model, _served(assignment, model, signatures, leeway="any" if assignment.any_shape else "ones")


def warm_up(assignment: Assignment, batcher: Batcher, signatures: Signatures, before_call: Callable[[], None]) -> None:
    """Replay TF Serving's warm-up requests, but none known to change state, so that callers find the exported one."""
    path = Path(assignment.path, _WARMUP_FILE)
    if assignment.warmup == "skip" or not path.is_file():
        return
    stateful = {name for name, signature in signatures.described.items() if signature.changes_state}
    try:
        for decoder, body in list(_warmup_requests(path, signatures.described)) * assignment.warmup_rounds:
            if (parse(protos.AnyRequest, body).model_spec.signature_name or signatures.default) not in stateful:
                before_call()
                answers, _ = next(batcher.answer([(body, decoder, "", b"")]))
                status, _, reply = answers[0][1]
                if status != 200:
                    raise RequestError(orjson.loads(reply)["error"])
    except (RequestError, tf.errors.OpError) as error:
        problem = f"{_WARMUP_FILE} cannot be replayed: {tensorflow_cause(error)}"
        if assignment.warmup == "require":
            raise OpshipError(problem, fix="Write it again, or pass --enable_model_warmup=false.") from error
        log.warning("%s", problem)


def _warmup_requests(path: Path, signatures: Collection[str]) -> Iterator[tuple[str, bytes]]:
    with without_tensorflow_advice():
        records = list(islice(tf.compat.v1.io.tf_record_iterator(str(path)), _MOST_RECORDS + 1))
    if len(records) > _MOST_RECORDS:
        raise RequestError(f"It should have at most {_MOST_RECORDS} records.")
    for record in records:
        if len(fields := parse(protos.PredictionLog, record).ListFields()) != 1:
            raise RequestError("Each record should be a PredictionLog of Predict, Classify, Regress or MultiInference.")
        ((field, entry),) = fields
        if field.name in _DECODERS:
            yield _DECODERS[field.name], entry.request
        else:
            yield from multi_inference.split(parse(protos.MultiInferenceRequest, entry.request), signatures)
