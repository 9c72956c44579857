"""Ready pipelines, to run as they are or to use as steps of your own.

Users get the names in `__all__`, which include what `opship.Project` returns. The command line also gets a project's
settings and the doctor's checks.
"""

from typing import TYPE_CHECKING

from opship.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.pipelines.api.project import Project as Project, describe_schedule as describe_schedule
    from opship.pipelines.api.results import (
        Compiled,
        Diff,
        Predictions,
        Pruned,
        Release,
        Rollback,
        ScheduleInfo,
        Status,
        VersionInfo,
    )
    from opship.pipelines.api.versions import ELSEWHERE as ELSEWHERE
    from opship.pipelines.definitions import (
        batch_prediction,
        build_and_train,
        import_and_deploy,
        train_and_deploy,
        validate_and_release,
    )
    from opship.pipelines.doctor import examine_cloud as examine_cloud, examine_machine as examine_machine
    from opship.pipelines.history import Run, Step
    from opship.pipelines.new_project import write_project as write_project
    from opship.pipelines.parameters import Resources
    from opship.pipelines.project import ProjectConfig as ProjectConfig, load_project as load_project
else:
    __getattr__ = lazy_imports(__name__)

__all__ = [
    "Compiled",
    "Diff",
    "Predictions",
    "Pruned",
    "Release",
    "Resources",
    "Rollback",
    "Run",
    "ScheduleInfo",
    "Status",
    "Step",
    "VersionInfo",
    "batch_prediction",
    "build_and_train",
    "import_and_deploy",
    "train_and_deploy",
    "validate_and_release",
]
