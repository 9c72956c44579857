"""Where the package's own files are. pyproject.toml has the one list of its folders, and this finds them on disk."""

from importlib.util import find_spec
from pathlib import Path

CORE = Path(__file__).parent


def folders() -> dict[str, Path]:
    """Each subpackage's folder, by name. Once installed they are inside CORE, and in a checkout beside it."""
    root = CORE if CORE.name == "opship" else CORE.parent
    found = sorted(path.parent for path in root.glob("*/__init__.py"))
    return {folder.name: folder for folder in found if find_spec(f"opship.{folder.name}")}
