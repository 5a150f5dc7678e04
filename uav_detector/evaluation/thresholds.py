"""Lower bounds on metrics, for regression checks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from uav_detector.detection.class_names import normalize_class_name
from uav_detector.errors import UserError, format_suggestion

DETECTION_METRICS = ("precision", "recall", "ap50", "ap50_95")
TRACKING_METRICS = ("hota", "deta", "assa", "idf1")


class Threshold(NamedTuple):
    class_name: str  # empty for the overall metric
    metric: str
    minimum: float


def parse_threshold(text: str, metrics: Sequence[str]) -> Threshold:
    """`text` is METRIC=VALUE or CLASS.METRIC=VALUE."""
    key, _, value = text.rpartition("=")
    class_name, _, metric = key.strip().rpartition(".")
    metric = metric.lower().replace(":", "_").replace("-", "_").replace("map", "ap")
    try:
        minimum = float(value)
    except ValueError:
        minimum = math.nan
    if not key or not 0 <= minimum <= 1:
        raise UserError(f"expected METRIC=VALUE with a value from 0 to 1, not {text!r}")
    if metric not in metrics:
        raise UserError(f"these labels give no metric {metric!r}{format_suggestion(metric, metrics)}")
    return Threshold(class_name, metric, minimum)


def list_violations(thresholds: Sequence[Threshold], tables: Mapping[str, list[dict[str, Any]]]) -> list[str]:
    """A message for each threshold that is not met. A class that was not scored meets none."""
    rows = {"": tables["overall"][0]} | {normalize_class_name(row["name"]): row for row in tables["classes"]}
    messages = []
    for class_name, metric, minimum in thresholds:
        row = rows.get(normalize_class_name(class_name))
        if row is None:
            messages.append(
                f"{class_name}.{metric} was not measured{format_suggestion(class_name, filter(None, rows))}"
            )
        elif not row[metric] >= minimum:
            messages.append(f"{f'{class_name}.{metric}'.lstrip('.')} is {row[metric]:.4f}, below {minimum:g}")
    return messages
