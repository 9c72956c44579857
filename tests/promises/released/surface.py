"""Print the public surface of whichever opship is imported, in the form of `comparison.py`. It names nothing private.

Usage: surface.py ENTRY_POINT
"""

import argparse
import dis
import inspect
import json
import pkgutil
import re
import runpy
import sys
import typing
from importlib import import_module
from unittest import mock

import typer.main

import opship

MODULES = ("", ".kernels", ".kernels.ops", ".kernels.ops.layers", ".components", ".pipelines")
DOCUMENTED = (
    "__version__",
    "components",
    "kernels",
    "kernels.ops",
    "kernels.toolchain.build_instrumented",
    "kernels.toolchain.sanitizer_environment",
    "pipelines",
)
"""What the manual uses beyond each module's `__all__`."""


def argument(name, kind, required, default=None, **facts):
    # The default image is named after the version, and an object's address means nothing.
    text = re.sub(r" at 0x\w+", "", repr(default).replace(f":{opship.__version__}", ":VERSION"))
    return {"name": name, "kind": kind, **facts} | ({} if required else {"default": text})


def arguments_of(function):
    for one in inspect.signature(function).parameters.values():
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield argument(one.kind.description, "variadic", False)
        else:
            yield argument(one.name, one.kind.description, one.default is one.empty, one.default)


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "opship"


def members(name, cls):
    """Inherited ones too, so that a method may move to a base class."""
    for base in filter(is_ours, cls.__mro__):
        stored = dis.get_instructions(base.__init__) if inspect.isfunction(vars(base).get("__init__")) else ()
        for key in [*inspect.get_annotations(base), *(one.argval for one in stored if one.opname == "STORE_ATTR")]:
            if not key.startswith("_"):
                yield f"{name}.{key}", {"kind": "attribute"}
    for key in dir(cls):
        if not key.startswith("_") or key in ("__call__", "__fspath__"):
            if inspect.isfunction(member := inspect.getattr_static(cls, key)):
                yield f"{name}.{key}", {"kind": "method", "arguments": list(arguments_of(member))}
            else:
                yield f"{name}.{key}", {"kind": "attribute"}


def component(name, spec):
    inputs = [
        argument(key, "input", not one.optional, one.default, type=one.type, is_list=one.is_artifact_list)
        for key, one in spec.inputs.items()
    ]
    yield name, {"kind": "component", "arguments": inputs}
    for key, one in (spec.outputs or {}).items():
        yield f"{name}.outputs[{key!r}]", {"kind": one.type}


def python_names():
    names = [f"opship{suffix}.{name}" for suffix in MODULES for name in import_module(f"opship{suffix}").__all__]
    import_module("opship.kernels.toolchain")
    things = {}
    for name in [*names, *(f"opship.{name}" for name in DOCUMENTED)]:
        module, _, key = name.rpartition(".")
        things[name] = getattr(import_module(module), key)
    for name, thing in things.items():
        if hasattr(thing, "component_spec"):
            yield from component(name, thing.component_spec)
        elif inspect.isclass(thing):
            yield name, {"kind": "class", "arguments": list(arguments_of(thing.__init__))}
            yield from members(name, thing)
            yield from bases(name, thing, things)
            if fields := getattr(thing, "model_fields", None):
                keywords = [
                    argument(key, "keyword-only", one.is_required(), one.default) for key, one in fields.items()
                ]
                yield name, {"kind": "class", "arguments": keywords}
        elif callable(thing):
            yield name, {"kind": "function", "arguments": list(arguments_of(thing))}
            if name.startswith("opship.pipelines."):
                yield from component(f"{name}()", thing().component_spec)
        else:
            yield name, {"kind": "attribute"}
    yield from members("opship.kernels.build()", typing.get_type_hints(opship.kernels.build)["return"])


def bases(name, cls, public):
    """What `isinstance` and `except` rely on."""
    for base in cls.__mro__[1:]:
        known = [key for key, thing in public.items() if thing is base] if is_ours(base) else [base.__name__]
        yield from ((f"{name} as a subclass of {key}", {"kind": "base"}) for key in known)


class InterceptedError(BaseException):
    """Carries a parser out of the program that made it, past its handlers."""


def parser_of(start, cls, method):
    def intercept(parser, *_, **__):
        raise InterceptedError(parser)

    with mock.patch.object(cls, method, intercept), mock.patch.object(sys, "argv", ["opship"]):
        try:
            start()
        except InterceptedError as error:
            return error.args[0]
    raise AssertionError(f"The program never called {cls.__name__}.{method}")


def commands(words, command):
    arguments = []
    positional = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        takes = "nothing" if getattr(one, "is_flag", False) else "several" if one.multiple else one.nargs
        facts = {"required": one.required, "default": one.default, "takes": takes}
        if one in positional:
            arguments.append(argument(f"argument {positional.index(one) + 1}", "positional-only", **facts))
        else:
            arguments += [argument(flag, "flag", **facts) for flag in (*one.opts, *one.secondary_opts)]
    yield words, {"kind": "command", "arguments": arguments}
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{words} {name}", subcommand)


def command_lines(entry_point):
    application = parser_of(pkgutil.resolve_name(entry_point), typer.Typer, "__call__")
    yield from commands("opship", typer.main.get_command(application))
    server = "opship.images.serving"
    with mock.patch.object(sys, "stdout", sys.stderr):
        parser = parser_of(
            lambda: runpy.run_module(server, run_name="__main__"), argparse.ArgumentParser, "parse_known_args"
        )
    actions = parser._actions
    arguments = [argument(flag, "flag", one.required, one.default) for one in actions for flag in one.option_strings]
    for number, one in enumerate((one for one in actions if not one.option_strings), 1):
        arguments.append(argument(f"argument {number}", "positional-only", one.required, one.default))
    yield f"python -m {server}", {"kind": "command", "arguments": arguments}


if __name__ == "__main__":
    print(json.dumps(dict([*python_names(), *command_lines(sys.argv[1])])))
