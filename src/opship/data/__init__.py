"""From a source to tensors: readers, the schema, the split and the spool. Nothing here imports Keras."""

from typing import TYPE_CHECKING

from opship.core.lazy import lazy_imports

if TYPE_CHECKING:
    from opship.data.bigquery import expire_table_rows as expire_table_rows, query_table as query_table
    from opship.data.chunk import FEATURES as FEATURES
    from opship.data.columns import DEFAULT_LABEL as DEFAULT_LABEL, filled_shape as filled_shape, name_key as name_key
    from opship.data.drift import (
        FEWEST_ROWS as FEWEST_ROWS,
        REAL_CHANGE_FIX as REAL_CHANGE_FIX,
        SAMPLED_ROWS as SAMPLED_ROWS,
        Profile as Profile,
        drift_of as drift_of,
        drifts as drifts,
        list_moves as list_moves,
        one_value_a_row as one_value_a_row,
        refuse_drift as refuse_drift,
    )
    from opship.data.holdout import (
        choose_split as choose_split,
        choose_validation as choose_validation,
        recorded_rules as recorded_rules,
    )
    from opship.data.interface import (
        Interface as Interface,
        refuse_breaking_change as refuse_breaking_change,
        refuse_other_loss as refuse_other_loss,
    )
    from opship.data.kept_rows import KeptRows as KeptRows
    from opship.data.labels import (
        MAX_CLASSES as MAX_CLASSES,
        LabelSummary as LabelSummary,
        as_classes as as_classes,
        find_class as find_class,
    )
    from opship.data.options import (
        LoadData as LoadData,
        ReadOptions as ReadOptions,
        outdated_reading as outdated_reading,
    )
    from opship.data.outcomes import NoOutcomesError as NoOutcomesError, Outcomes as Outcomes
    from opship.data.overlap.learned import (
        FEWEST_JUDGING_ROWS as FEWEST_JUDGING_ROWS,
        LearnedRows as LearnedRows,
        find_learned_rows as find_learned_rows,
        refuse_shared_files as refuse_shared_files,
    )
    from opship.data.readers.images import resizes_height_first as resizes_height_first
    from opship.data.reservoir import Reservoir as Reservoir
    from opship.data.run_rows import (
        RUN_ROWS_VARIABLE as RUN_ROWS_VARIABLE,
        remove_run_rows as remove_run_rows,
        run_rows_location as run_rows_location,
    )
    from opship.data.schema import Schema as Schema
    from opship.data.scored_rows import read_rows as read_rows
    from opship.data.shards import Shard as Shard, Sharding as Sharding, share_of as share_of
    from opship.data.source import (
        DataSource as DataSource,
        data_digest as data_digest,
        fetch_source as fetch_source,
        names_files as names_files,
        refuse_absent_columns as refuse_absent_columns,
    )
    from opship.data.split import Split as Split
    from opship.data.spool import FOLDS as FOLDS, Rows as Rows, Spool as Spool
    from opship.data.table.statistics import MOST_WORDS as MOST_WORDS, Column as Column
    from opship.data.training_data import Roles as Roles, TrainingData as TrainingData
    from opship.data.unlabelled import read_unlabelled as read_unlabelled
else:
    __getattr__ = lazy_imports(__name__)
