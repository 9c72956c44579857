"""The committed files that are made from source. `make generate` writes them, and a test fails when one is stale."""

import inspect

import docstring_parser
import yaml

from opship import components
from opship.components import STEPS
from opship.pipelines.compiler import compile_pipeline, to_yaml
from opship.pipelines.parameters import PIPELINES, Resources
from tests.support import ROOT

_TYPES = {"STRING": "str", "NUMBER_INTEGER": "int", "NUMBER_DOUBLE": "float", "BOOLEAN": "bool", "LIST": "list"}
_NOTICE = "<!-- Written by `make generate`. Edit the source, not this page. -->"


def generated_files():
    files = {f"components/{step}/component.yaml": to_yaml(getattr(components, step)) for step in STEPS}
    files |= {f"pipelines/{name}.yaml": compile_pipeline(name) for name in PIPELINES}
    files["docs/components.md"] = _component_reference(files)
    files["docs/parameters.md"] = _parameter_reference()
    return files


def interface(compiled):
    """The inputs and the outputs that a component's YAML declares, by name."""
    (declared,) = yaml.safe_load(compiled)["components"].values()
    sides = (declared.get(side, {}) for side in ("inputDefinitions", "outputDefinitions"))
    return [side.get("artifacts", {}) | side.get("parameters", {}) for side in sides]


def meanings(step):
    """What a component's docstring says of each input and output."""
    text = inspect.getdoc(getattr(components, step).python_func)
    arguments, _, returns = text.partition("\nReturns:\n")
    parsed = docstring_parser.parse(arguments, docstring_parser.DocstringStyle.GOOGLE)
    returned = (
        docstring_parser.parse(f"Outputs.\n\nArgs:\n{returns}", docstring_parser.DocstringStyle.GOOGLE)
        if returns
        else None
    )
    taken = {one.arg_name: " ".join(one.description.split()) for one in parsed.params}
    given = {one.arg_name: " ".join(one.description.split()) for one in (returned.params if returned else [])}
    return parsed.description.strip(), taken, given


def _component_reference(files):
    lines = [
        _NOTICE,
        "# Component reference",
        "",
        "Import each from `opship.components`, or load the `component.yaml` in its folder. [Reuse](reuse.md) shows how",
        "they fit together. A location is a local path or a `gs://` URI.",
        "A task may be cached unless its entry says not.",
    ]
    for step in STEPS:
        inputs, outputs = interface(files[f"components/{step}/component.yaml"])
        summary, taken, given = meanings(step)
        order = inspect.signature(getattr(components, step).python_func).parameters
        lines += ["", f"## {step}", "", summary, ""]
        lines += _table(
            ["Input", "Type", "Default", "Meaning"],
            [
                [f"`{name}`", _type(inputs[name]), _default(inputs[name]), taken[name]]
                for name in order
                if name in inputs
            ],
        )
        rows = [[f"`{name}`", _type(declared), given.get(name) or taken[name]] for name, declared in outputs.items()]
        lines += ["", *_table(["Output", "Type", "Meaning"], rows)]
    return "\n".join(lines) + "\n"


def _parameter_reference():
    shared = [group for group in PIPELINES["train-and-deploy"] if group in PIPELINES["import-and-deploy"]]
    own = {name: [group for group in groups if group not in shared] for name, groups in PIPELINES.items()}
    sections = {"Both pipelines that release": shared, **own, "Fixed when compiling": [Resources]}
    lines = [
        _NOTICE,
        "# Parameters",
        "",
        "Set these under `[pipeline]` in `opship.toml`, or with `--set KEY=VALUE`.",
        "[Running](running.md) has the rules.",
    ]
    for title, groups in sections.items():
        fields = {name: field for group in groups for name, field in group.model_fields.items()}
        rows = [
            [f"`{name}`", "" if field.is_required() else _literal(field.default), field.description]
            for name, field in fields.items()
        ]
        lines += ["", f"## {title}", "", *_table(["Parameter", "Default", "Meaning"], rows)]
    return "\n".join(lines) + "\n"


def _type(declared):
    if "artifactType" in declared:
        return declared["artifactType"]["schemaTitle"].removeprefix("system.")
    return _TYPES[declared["parameterType"]]


def _default(declared):
    if not declared.get("isOptional"):
        return "required"
    value = declared.get("defaultValue")
    return "none" if value is None else _literal(int(value) if _type(declared) == "int" else value)


def _literal(value):
    return "empty" if value in ("", "{}", {}, []) else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _table(columns, rows):
    escaped = [[cell.replace("|", "\\|") for cell in row] for row in [columns, ["---"] * len(columns), *rows]]
    return [f"| {' | '.join(row)} |" for row in escaped]


if __name__ == "__main__":
    for name, content in generated_files().items():
        (ROOT / name).write_text(content)
