"""Runs in a fresh process: give a copied SavedModel its libraries and recorded answers, and draft its manifest."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import opship
from opship.core.errors import OpshipError
from opship.core.formats.answers import ANY_SIGNATURE, Example, read_example, write_example
from opship.core.formats.bundle import (
    DEFAULT_SIGNATURE,
    EXTRAS,
    BundledLibrary,
    BundleManifest,
    Loader,
    Recording,
    Signature,
)
from opship.core.formats.library import BUILTIN_NAMESPACE
from opship.core.loaders.models import Model
from opship.core.loaders.session import GraphModel
from opship.export import recorded_answers, signature_checks
from opship.export.examples import fit_example
from opship.export.graph_survey import survey_graph
from opship.export.large_tables import move_large_tables
from opship.export.request import BundleRequest
from opship.export.signature_checks import SavedSignature, SignatureBehavior

log = logging.getLogger(__name__)


def assemble(**fields: Any) -> dict[str, Any]:
    """Carry out a BundleRequest, and return the manifest with no `files` yet."""
    import tensorflow as tf

    request = BundleRequest(**fields)
    survey = survey_graph(request)
    move_large_tables(request.folder)
    gpu = bool(survey.gpu_only_ops and tf.config.list_physical_devices("GPU"))
    graph_model = GraphModel(request.folder, tags=survey.tags, gpu=gpu)
    _check_signatures(graph_model)
    loader = _choose_loader(graph_model)
    signatures = {
        name: _with_sources(signature, request.sources.get(name, {}))
        for name, signature in graph_model.signatures.items()
    }
    examples = _assign_examples(request, signatures)
    all_saved = [
        SavedSignature(
            request.folder,
            survey.tags,
            name,
            signature,
            examples.get(name),
            survey.ops[name],
            sorted(survey.ops[name] & survey.stateful_ops),
            loader,
            survey.rows.get(name),
            gpu,
        )
        for name, signature in signatures.items()
    ]
    if loader != "graph":
        graph_model.close()
    runnable = [saved for saved in all_saved if gpu or not saved.ops & survey.gpu_only_ops]
    found, refusals = _observe_all(graph_model if loader == "graph" else all_saved[0].load(), runnable, request)
    if len(runnable) < len(all_saved):
        refusals.append(
            f"{', '.join(sorted(survey.gpu_only_ops))} runs only on a GPU, and there was none to check it on."
        )
        log.warning("%s", refusals[-1])
    main = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in graph_model.signatures else all_saved[0].name
    reasons = refusals if (main not in found and not request.proven) or len(runnable) < len(all_saved) else []
    if not request.proven and (unshown := _state_never_compared(all_saved, found)):
        reasons.append(f"No `out:` examples show that the state of {', '.join(unshown)} is the one that you saved.")
        log.warning("Unproven: %s", reasons[-1])
    for number, saved in enumerate(all_saved):
        if saved.name in found:
            behavior = signature_checks.compare_loaders(saved, found[saved.name])
            signatures[saved.name] = _record(saved, behavior, f"{EXTRAS}/answers/{number}.npz")
            _warn_of_behavior(saved.name, behavior)
    return BundleManifest(
        opship_version=opship.__version__,
        tensorflow_version=tf.__version__,
        tags=survey.tags,
        loader=loader,
        signatures=signatures,
        libraries=[
            BundledLibrary(path=lib.path.relative_to(request.folder).as_posix(), ops=used)
            for lib, used in survey.libraries
        ],
        gpu_only_ops=sorted(survey.gpu_only_ops),
        unproven=" ".join(reasons) or None,
        files={},
    ).model_dump(mode="json")


def _check_signatures(model: GraphModel) -> None:
    causes = [
        f"Signature {name!r} cannot be checked or served: {', '.join(map(repr, keys))} should hold numbers or "
        "text, and is quantized, a variant or a handle."
        for name, keys in model.unsupported.items()
    ]
    if model.signatures and DEFAULT_SIGNATURE not in model.unsupported:  # Or another would answer in its place.
        for cause in causes:
            log.warning("%s", cause)
    elif causes:
        raise OpshipError(" ".join(causes), fix="Dequantize it, or read it into a plain tensor, inside the signature.")
    else:
        raise OpshipError(
            "The SavedModel has no signature that can be served.",
            fix="Save it with tf.saved_model.save(module, path, signatures=...) or with Keras's model.export.",
        )


def _choose_loader(model: GraphModel) -> Loader:
    if not (remade := model.remade_resources()):
        return "graph"
    log.info(
        "The graph loader would make a new resource on every call (%s), so the bundle is served through "
        "tf.saved_model.load. TF Serving cannot serve it.",
        ", ".join(remade),
    )
    return "python"


def _with_sources(signature: Signature, sources: Mapping[str, Mapping[str, str]]) -> Signature:
    fields = signature.model_dump()
    for side in ("inputs", "outputs"):
        for key, info in fields[side].items():
            info["source"] = sources.get(side, {}).get(key)
    return Signature.model_validate(fields)


def _assign_examples(request: BundleRequest, signatures: Mapping[str, Signature]) -> dict[str, Example]:
    """Return the user's examples as fitted to each signature that takes them."""
    assigned: dict[str, Example] = {}
    for name, path in request.examples.items():
        example = read_example(path)
        fitted = fit_example(example, {key: one for key, one in signatures.items() if name in (key, ANY_SIGNATURE)})
        if not fitted:
            takes = "; ".join(f"{key} takes {list(signature.inputs)}" for key, signature in signatures.items())
            raise OpshipError(
                f"The examples hold {list(example.inputs)}, which fit no signature: {takes}.",
                fix="Name each array after an input, and any known answer `out:` and its output.",
            )
        if example.outputs and not any(one.outputs for one in fitted.values()):
            raise OpshipError(
                f"The examples hold answers for {list(example.outputs)}, and no signature has such an output."
            )
        # When several fit, known answers are for the default signature alone: another may compute something else.
        if DEFAULT_SIGNATURE in fitted and fitted[DEFAULT_SIGNATURE].outputs:
            fitted = {key: one if key == DEFAULT_SIGNATURE else Example(one.inputs) for key, one in fitted.items()}
        assigned |= fitted
    return assigned


def _observe_all(
    model: Model, all_saved: Sequence[SavedSignature], request: BundleRequest
) -> tuple[dict[str, SignatureBehavior], list[str]]:
    """Return each signature's behaviour, and the errors of those that refused every generated input."""
    found, refusals = {}, []
    for saved in all_saved:
        try:
            found[saved.name] = signature_checks.observe_behavior(model, saved, keep_given=request.include_examples)
        except signature_checks.NoInputsError as error:
            remedy = (
                "It was checked on real rows in training." if request.proven else "Give real inputs with --examples."
            )
            log.warning("%s\nIt has no recorded answers. %s", error, remedy)
            refusals.append(str(error))
        if saved.may_change_state and saved is not all_saved[-1]:
            model.close()
            model = saved.load()
    model.close()
    return found, refusals


def _state_never_compared(all_saved: Sequence[SavedSignature], found: Mapping[str, SignatureBehavior]) -> list[str]:
    """Return the user's stateful ops that no known answer covers. State that was never saved shows in no other way."""
    used, covered = set[str](), set[str]()
    for saved in all_saved:
        if saved.name in found and not found[saved.name].random:
            (covered if saved.given and saved.given.outputs else used).update(saved.stateful_custom_ops)
    return sorted(op for op in used - covered if not op.startswith(BUILTIN_NAMESPACE))


def _record(saved: SavedSignature, behavior: SignatureBehavior, file: str) -> Signature:
    """Write a signature's recorded answers to `file`, and return its entry in the manifest."""
    recording = behavior.recording
    write_example(saved.path / file, recording.example)
    shapes = {key: list(value.shape) for key, value in recording.example.inputs.items()}
    return saved.signature.model_copy(
        update={
            "changes_state": behavior.changes_state,
            "random": behavior.random,
            "rows_independent": behavior.rows_independent,
            "recording": Recording(
                file=file, input_shapes=shapes, tolerances=recording.tolerances, in_rows=behavior.in_rows
            ),
        }
    )


def _warn_of_behavior(name: str, behavior: SignatureBehavior) -> None:
    recording = behavior.recording
    loose = sorted(recording.example.outputs.keys() - recording.tolerances.keys())
    if behavior.changes_state:
        log.warning(
            "Signature %r changes state. Each replica will have its own state, and loses it on a restart.", name
        )
    if behavior.random:
        log.warning("Signature %r is random, so its answers are checked for dtype and shape alone.", name)
    elif loose and not behavior.changes_state:
        log.warning(
            "No example holds %s of %r steady under tiny changes; only dtype and shape are checked.", loose, name
        )
    if recorded_answers.request_bytes(recording.example) > recorded_answers.MOST_REQUEST_BYTES:
        log.warning("One example of %r is over 1.5 MB as JSON, so on Vertex AI it needs a dedicated endpoint.", name)
