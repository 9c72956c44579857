"""An evaluation as one HTML page that needs no script and no other file."""

from pathlib import Path

import jinja2

from opship.training.evaluation.charts import predicted_against_true, training_curves
from opship.training.evaluation.confusion import describe_confusion
from opship.training.evaluation.evaluator import Evaluation
from opship.training.evaluation.metrics import METRICS, metric_title
from opship.training.evaluation.verdict import format_number

_MOST_CLASS_ROWS = 200


def render_report(evaluation: Evaluation) -> str:
    candidate, live = evaluation.candidate, evaluation.live
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = format_number
    classes = list(candidate.by_class().values())
    points = {"this model": candidate.points, "live model": live.points if live else []}
    return environment.from_string(Path(__file__).with_name("report.html.jinja").read_text("utf-8")).render(
        **vars(evaluation),
        definitions=METRICS,
        metric_title=metric_title,
        curves=training_curves(evaluation.history.epochs),
        scatter=predicted_against_true(points) if candidate.points else None,
        class_count=len(classes),
        classes=sorted(classes, key=lambda row: row.f1)[:_MOST_CLASS_ROWS] if classes[_MOST_CLASS_ROWS:] else classes,
        live_classes=live.by_class() if live else {},
        confusion=describe_confusion(candidate),
    )
