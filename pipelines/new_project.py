"""Write a small working project, from the files in scaffold/."""

import csv
import io
from pathlib import Path

from opship.errors import OpshipError
from opship.files import write_atomically

_TEMPLATE = Path(__file__).with_name("scaffold")


def write_project(folder: Path) -> list[str]:
    """Return the names of the files. If any of them exists already, none is written."""
    templates = (path for path in _TEMPLATE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(_TEMPLATE).as_posix(): path.read_text() for path in templates}
    files["data/iris.csv"] = _iris_table()
    if taken := sorted(name for name in files if _is_taken(folder / name)):
        raise OpshipError(
            f"{folder} already has {', '.join(taken)}. Nothing was written.", fix="Choose another folder."
        )
    for name, content in files.items():
        write_atomically(folder / name, content)
    return sorted(files)


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink() or any(parent.is_file() for parent in path.parents)


def _iris_table() -> str:
    from sklearn.datasets import load_iris

    iris = load_iris()
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["sepal_length", "sepal_width", "petal_length", "petal_width", "species"])
    writer.writerows([*row, iris.target_names[label]] for row, label in zip(iris.data, iris.target, strict=True))
    return table.getvalue()
