"""The in-memory form of a data set, independent of its file format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from uav_detector.detection.class_names import normalize_class_name

T = TypeVar("T")


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    xyxy: np.ndarray  # [n, 4] float32, in pixels of the upright image
    class_ids: np.ndarray  # [n] int64

    @classmethod
    def from_rows(cls, path: Path, rows: Sequence[Sequence[float]]) -> "LabelledImage":
        """Each row is class id, left, top, width and height. Boxes with zero area are dropped."""
        table = np.array(rows, np.float32).reshape(-1, 5)
        table = table[(table[:, 3:] > 0).all(1)]
        return cls(path, np.hstack([table[:, 1:3], table[:, 1:3] + table[:, 3:]]), table[:, 0].astype(np.int64))


@dataclass(frozen=True)
class Dataset:
    images: list[LabelledImage]
    class_names: tuple[str, ...]  # empty for a directory of images without labels
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)


def select_evenly(items: Sequence[T], max_count: int) -> Sequence[T]:
    """At most `max_count` of `items`, at equal intervals."""
    return items[:: max(1, math.ceil(len(items) / max_count))]


def index_class_names(names: Iterable[str]) -> tuple[tuple[str, ...], dict[str, int]]:
    """Merge `names` that have the same normalized form. Returns the distinct classes, and each name's class id."""
    classes: dict[str, tuple[int, str]] = {}
    class_ids = {name: classes.setdefault(normalize_class_name(name), (len(classes), name))[0] for name in names}
    return tuple(name for _, name in classes.values()), class_ids
