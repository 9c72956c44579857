"""Runs in a fresh process: give a copied SavedModel its libraries and recorded answers, and draft its manifest."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import opship
from opship.answers import Example, read_example, write_example
from opship.bundle import DEFAULT_SIGNATURE, EXTRAS, BundledLibrary, BundleManifest, Recording, Signature
from opship.errors import OpshipError
from opship.export import graph_ops, recorded_answers, signature_checks
from opship.export.examples import fit_example
from opship.export.loaders import read_meta_graph
from opship.export.request import ANY_SIGNATURE, BundleRequest
from opship.library import Library, copy_library, open_library
from opship.library_loader import is_registered, load_library
from opship.session import GraphModel

log = logging.getLogger(__name__)
_BUILTIN_NAMESPACE = "Opship>"


def complete(**fields: Any) -> dict[str, Any]:
    """Carry out a Plan, and return the manifest with no `files` yet."""
    import tensorflow as tf

    plan = BundleRequest(**fields)
    tags, libraries, reaches = _study_graph(plan)
    stateful = {op.name for library, _ in libraries for op in library.manifest.ops if op.stateful}
    model = GraphModel(plan.folder, tags=tags)
    _check_signatures(model)
    subjects = [
        signature_checks.Subject(
            plan.folder,
            tags,
            name,
            _with_sources(signature, plan, name),
            reaches[name],
            sorted(reaches[name].ops & stateful),
        )
        for name, signature in model.signatures.items()
    ]
    examples = _assign_examples(plan, subjects)
    found, refusals = _probe_graph(model, subjects, examples, plan)
    signatures = {subject.name: subject.signature for subject in subjects}
    for number, subject in enumerate(subjects):
        if subject.name in found:
            findings = signature_checks.probe_python(
                subject, found[subject.name], examples.get(subject.name), plan.tolerance
            )
            signatures[subject.name] = _record(subject, findings, f"{EXTRAS}/answers/{number}.npz")
            _tell(subject, findings, examples.get(subject.name))
    return BundleManifest(
        opship_version=opship.__version__,
        tensorflow_version=tf.__version__,
        tags=tags,
        signatures=signatures,
        libraries=[
            BundledLibrary(path=lib.path.relative_to(plan.folder).as_posix(), ops=ops) for lib, ops in libraries
        ],
        unproven=None if found else " ".join(refusals),
        files={},
    ).model_dump(mode="json")


def _study_graph(plan: BundleRequest) -> tuple[list[str], list[tuple[Library, list[str]]], dict[str, graph_ops.Reach]]:
    """Kept apart so that the graph, which may be large, is dropped before the model is loaded."""
    meta_graph = read_meta_graph(plan.folder, plan.tags)
    nodes = list(graph_ops.walk_nodes(meta_graph.graph_def))
    graph_ops.refuse_callbacks(nodes)
    users = {node.op: node.name for node in reversed(nodes)}
    libraries = list(_carry_libraries({op: node for op, node in users.items() if not is_registered(op)}, plan))
    reaches = {
        name: graph_ops.reach_of(meta_graph.graph_def, _names(found.outputs.values()), _names(found.inputs.values()))
        for name, found in meta_graph.signature_def.items()
    }
    return sorted(meta_graph.meta_info_def.tags), libraries, reaches


def _names(tensors: Iterable[Any]) -> list[str]:
    return [tensor.name for tensor in tensors]


def _carry_libraries(unknown: dict[str, str], plan: BundleRequest) -> Iterator[tuple[Library, list[str]]]:
    offered = [open_library(path) for path in plan.libraries]
    supplied = {op for library in offered for op in library.op_names}
    if any(op.startswith(_BUILTIN_NAMESPACE) for op in unknown.keys() - supplied):
        from opship.kernels import builtin_library

        offered.append(builtin_library())
    for library, ops in graph_ops.choose_libraries(unknown, offered):
        place = plan.folder / EXTRAS / "libraries" / f"{library.name}-{library.digest[:12]}"
        carried = copy_library(library, place, sources=plan.include_sources)
        load_library(carried.path, gradients=False)
        yield carried, ops


def _check_signatures(model: GraphModel) -> None:
    for name in model.unsupported:
        log.warning("Signature %r has sparse, ragged or resource tensors, so it cannot be checked or served.", name)
    if not model.signatures:
        raise OpshipError(
            "The SavedModel has no signature that can be served.",
            fix="Save it with tf.saved_model.save(module, path, signatures=...) or with Keras's model.export.",
        )


def _with_sources(signature: Signature, plan: BundleRequest, name: str) -> Signature:
    sources = plan.sources.get(name, {})
    sides = {"inputs": signature.inputs, "outputs": signature.outputs}
    return signature.model_copy(
        update={
            side: {
                key: info.model_copy(update={"source": sources.get(side, {}).get(key)}) for key, info in infos.items()
            }
            for side, infos in sides.items()
        }
    )


def _assign_examples(plan: BundleRequest, subjects: Sequence[signature_checks.Subject]) -> dict[str, Example]:
    assigned: dict[str, Example] = {}
    for name, path in plan.examples.items():
        example = read_example(path)
        candidates = [subject for subject in subjects if name in (subject.name, ANY_SIGNATURE)]
        fitted, errors = {}, []
        for subject in candidates:
            try:
                fitted[subject.name] = fit_example(example, subject.signature)
            except OpshipError as error:
                errors.append(error)
        if not any(fitted.values()):
            takes = "; ".join(f"{subject.name} takes {list(subject.signature.inputs)}" for subject in subjects)
            raise (
                errors[0]
                if errors
                else OpshipError(
                    f"The examples hold {list(example.inputs)}, which fit no signature: {takes}.",
                    fix="Name each array after an input, and any known answer `out:` and its output.",
                )
            )
        assigned |= _outputs_where_they_belong({key: value for key, value in fitted.items() if value}, example)
    return assigned


def _outputs_where_they_belong(fitted: dict[str, Example], example: Example) -> dict[str, Example]:
    """Known answers are for the default signature when several fit: another may compute something else."""
    if example.outputs and not any(one.outputs for one in fitted.values()):
        raise OpshipError(
            f"The examples hold answers for {list(example.outputs)}, and no signature has such an output."
        )
    if len(fitted) == 1 or DEFAULT_SIGNATURE not in fitted or not fitted[DEFAULT_SIGNATURE].outputs:
        return fitted
    return {name: one if name == DEFAULT_SIGNATURE else Example(one.inputs) for name, one in fitted.items()}


def _probe_graph(
    model: GraphModel,
    subjects: Sequence[signature_checks.Subject],
    examples: Mapping[str, Example],
    plan: BundleRequest,
) -> tuple[dict[str, signature_checks.SignatureBehavior], list[str]]:
    found, refusals = {}, []
    for subject in subjects:
        try:
            given = examples.get(subject.name)
            found[subject.name] = signature_checks.probe_graph(model, subject, given, keep_given=plan.include_examples)
        except signature_checks.NoInputsError as error:
            log.warning("%s\nIt has no recorded answers. Give real inputs with --examples.", error)
            refusals.append(str(error))
        if subject.may_change_state and subject is not subjects[-1]:
            model.close()
            model = GraphModel(subject.path, tags=subject.tags)
    model.close()
    return found, refusals


def _record(subject: signature_checks.Subject, findings: signature_checks.SignatureBehavior, file: str) -> Signature:
    choice = findings.choice
    write_example(subject.path / file, choice.example)
    shapes = {key: list(value.shape) for key, value in choice.example.inputs.items()}
    return subject.signature.model_copy(
        update={
            "changes_state": findings.changes_state,
            "random": findings.random,
            "rows_independent": choice.rows_independent,
            "recording": Recording(file=file, input_shapes=shapes, tolerances=choice.tolerances),
        }
    )


def _tell(
    subject: signature_checks.Subject, findings: signature_checks.SignatureBehavior, given: Example | None
) -> None:
    name, choice = subject.name, findings.choice
    if findings.changes_state:
        log.warning(
            "Signature %r changes state. Each replica will have its own state, and loses it on a restart.", name
        )
    if findings.random:
        log.warning("Signature %r is random, so its answers are checked for dtype and shape alone.", name)
    elif not findings.changes_state and (loose := sorted(choice.example.outputs.keys() - choice.tolerances.keys())):
        log.warning(
            "No example holds %s of %r steady under tiny changes; only dtype and shape are checked.", loose, name
        )
    if recorded_answers.request_bytes(choice.example) > recorded_answers.MOST_REQUEST_BYTES:
        log.warning("One example of %r is over 1.5 MB as JSON, so on Vertex AI it needs a dedicated endpoint.", name)
    by_hand = [op for op in subject.stateful_custom_ops if not op.startswith(_BUILTIN_NAMESPACE)]
    if by_hand and not (given and given.outputs):
        log.warning(
            "Signature %r uses %s, and no `out:` examples show that their state is the one you saved.", name, by_hand
        )
