"""Fit a user's Keras model on their data.

`train_in_child` runs a `TrainingJob` in a process that holds only that job's ops. The trainer's files and its
`score` and `load_data` are offered too, for `fingerprint`, evaluation and batch prediction.
"""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.training.distributed.cluster import RESTART_STATUS as RESTART_STATUS, machines_in as machines_in
    from opship.training.distributed.ports import check_ports as check_ports
    from opship.training.file_watch import FileWatch as FileWatch
    from opship.training.history import (
        History as History,
        Logs as Logs,
        Trial as Trial,
        as_metrics as as_metrics,
        read_metrics as read_metrics,
        shown_parameters as shown_parameters,
    )
    from opship.training.imports import names_in as names_in, trainer_imports as trainer_imports
    from opship.training.inputs import (
        note_written as note_written,
        op_package_folders as op_package_folders,
        op_packages_digest as op_packages_digest,
        trainer_checksums as trainer_checksums,
        trainer_files as trainer_files,
    )
    from opship.training.job import KERAS_ON_TENSORFLOW as KERAS_ON_TENSORFLOW, TrainingJob as TrainingJob
    from opship.training.launcher import train_in_child as train_in_child
    from opship.training.preload import preloading as preloading
    from opship.training.replica import find_outcome as find_outcome, leave_job as leave_job
    from opship.training.tensorboard import tensorboard_folder as tensorboard_folder
    from opship.training.trainer import (
        Score as Score,
        Trainer as Trainer,
        import_trainer as import_trainer,
        may_define_load_data as may_define_load_data,
        may_define_score as may_define_score,
        open_trainer as open_trainer,
    )
    from opship.training.trainer_contents import IGNORE_FILE as IGNORE_FILE
else:
    __getattr__ = lazy_imports(__name__)
