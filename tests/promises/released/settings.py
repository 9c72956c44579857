"""Print the settings and routes of a release, which only its private modules list. It never runs on the checkout.

When a later release keeps them elsewhere, choose the imports by `opship.__version__`.
"""

import json
from typing import Literal, get_args, get_origin

from opship.images.serving import settings as server
from opship.images.serving.routes import Routes
from opship.kernels.toolchain.settings import Settings as KernelSettings
from opship.pipelines.parameters import TABLE_PARAMETERS, Settings
from opship.pipelines.project import VertexSettings


def keys(model):
    return {
        name: {
            "required": field.is_required(),
            "default": None if field.is_required() else field.default,
            "choices": get_args(field.annotation) if get_origin(field.annotation) is Literal else [],
            "is_table": name in TABLE_PARAMETERS,
        }
        for name, field in model.model_fields.items()
    }


defaults = server.Settings()
variables = {variable: getattr(defaults, name) for name, variable in server._TEXTS.items()}
variables |= {variable: getattr(defaults, name) for name, (variable, *_) in server._NUMBERS.items()}
document = {
    "pipeline": keys(Settings),
    "vertex": keys(VertexSettings),
    "kernels": keys(KernelSettings),
    "variables": variables,
    "routes": [[method.decode(), path.decode()] for method, path in Routes(defaults, None)._routes],
}
print(json.dumps(document))
