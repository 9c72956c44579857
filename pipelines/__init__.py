"""Ready pipelines, to run as they are or to use as steps of your own.

Users get the names in `__all__`. The command line also gets projects, their compiled YAML and the doctor's checks, and
runs a pipeline through `local` or `remote`.
"""

from typing import TYPE_CHECKING

from opship.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.pipelines.compiler import compile_project as compile_project
    from opship.pipelines.definitions import (
        batch_prediction,
        build_and_train,
        import_and_deploy,
        train_and_deploy,
        validate_and_release,
    )
    from opship.pipelines.doctor import examine_cloud as examine_cloud, examine_machine as examine_machine
    from opship.pipelines.new_project import write_project as write_project
    from opship.pipelines.parameters import Resources
    from opship.pipelines.project import Project as Project, load_project as load_project
else:
    __getattr__ = lazy_imports(__name__)

__all__ = [
    "Resources",
    "batch_prediction",
    "build_and_train",
    "import_and_deploy",
    "train_and_deploy",
    "validate_and_release",
]
