"""How every opship component is declared."""

from collections.abc import Callable
from typing import Any

from kfp import dsl

import opship

DEFAULT_IMAGE = f"opship-tasks:{opship.__version__}"


def component(function: Callable[..., Any]) -> Any:
    """A lightweight Python component that calls the opship installed in its image and installs nothing."""
    return dsl.component(function, base_image=DEFAULT_IMAGE, install_kfp_package=False)
