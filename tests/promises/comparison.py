"""Whether a surface, or a JSON document, has only grown since a release.

A surface maps each public name to its `kind` and, if it can be called, its `arguments` in order. An argument has a
`name`, a `kind`, a `default` unless it is required, and any other facts that must stay, such as its `type`.
"""

_POSITIONAL = ("positional-only", "positional or keyword")


def surface_breaks(released, current):
    """A sentence for each change that could stop a program written for `released`."""
    breaks = []
    for name, old in released.items():
        if (new := current.get(name)) is None:
            breaks.append(f"{name} is gone")
        elif new["kind"] != old["kind"]:
            breaks.append(f"{name} was {old['kind']} and is {new['kind']}")
        else:
            breaks += [f"{name}: {one}" for one in _argument_breaks(old.get("arguments", []), new.get("arguments", []))]
    return breaks


def _argument_breaks(released, current):
    old, new = ({one["name"]: one for one in arguments} for arguments in (released, current))
    for name, argument in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for fact, value in argument.items():
            found = new[name].get(fact, "none")
            if found != value and (fact, found) != ("kind", "positional or keyword"):
                yield f"the {fact} of {name} was {value} and is {found}"
    yield from (f"{name} is new and required" for name in new if name not in old and "default" not in new[name])
    if not _keeps_order(old, new):
        yield f"the order was {', '.join(old)} and is {', '.join(new)}"


def _keeps_order(old, new):
    """Nothing may come before an old positional argument. Others keep their order among themselves, except flags."""
    kept = [name for name in old if name in new and old[name]["kind"] != "flag"]
    positional = [name for name in kept if old[name]["kind"] in _POSITIONAL]
    now = [name for name in new if new[name]["kind"] != "flag"]
    return now[: len(positional)] == positional and [name for name in now if name in kept] == kept


def document_breaks(released, current):
    """A sentence for each key of the `released` JSON document that `current` lacks, or holds another type under."""
    old, new = _types(released), _types(current)
    breaks = [f"{path} is gone" for path in old if path not in new]
    for path, types in old.items():
        if types and new.get(path) and not types & new[path]:
            breaks.append(f"{path} was {' or '.join(sorted(types))} and is {' or '.join(sorted(new[path]))}")
    return breaks


def _types(document):
    """The JSON types found at each path. The items of a list share one path, and null stands for any type."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
    found = {}

    def visit(value, path):
        found.setdefault(path, set()).update([] if value is None else [names[type(value)]])
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, f"{path}.{key}")
        elif isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")

    visit(document, "$")
    return found
