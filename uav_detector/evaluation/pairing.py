"""Which of a model's classes are scored against which of a data set's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uav_detector.datasets.mot import UNKNOWN_CLASS
from uav_detector.detection.class_names import KNOWN_GROUPS, normalize_class_name
from uav_detector.detection.detector import Detector
from uav_detector.errors import UserError, format_suggestion

UNPAIRED = -1


class NoCommonClassError(UserError):
    def __init__(self, labelled_names: Sequence[str], model_names: Sequence[str]) -> None:
        super().__init__(
            f"the model has none of the labelled classes: it reports {', '.join(model_names)}, "
            f"and the labels have {', '.join(labelled_names)}"
        )
        self.labelled_names = labelled_names


@dataclass(frozen=True)
class ClassPairing:
    class_names: tuple[str, ...]  # the scored classes
    from_labels: np.ndarray  # for each class of the data set, an index into class_names or UNPAIRED
    from_model: np.ndarray  # the same for each class of the model
    unpaired_label_classes: tuple[str, ...]  # labelled, but not scored
    unpaired_model_classes: tuple[str, ...]
    merged_classes: dict[str, tuple[str, ...]]  # scored classes that include other names, of either side


def pair_classes(
    detector: Detector,
    label_names: Sequence[str],
    labelled_ids: Collection[int],
    class_map: Mapping[str, str] | None = None,
) -> ClassPairing:
    """Pair by normalized name, then by group. Raises NoCommonClassError if no class of `labelled_ids` is paired.

    `class_map` renames classes of the data set first. Classes that the `classes` setting excludes are not paired.
    """
    names = _rename_classes(label_names, class_map or {})
    label_keys = [normalize_class_name(name) for name in names]
    labelled_keys = {label_keys[class_id] for class_id in labelled_ids}
    model_groups, selected = detector.model.groups, detector.settings.classes or detector.class_names
    reported = {member for name in selected for member in model_groups.get(name, (name,))}
    model_keys = {name: normalize_class_name(name) for name in detector.class_names if name in reported}
    groups = {
        normalize_class_name(name): {normalize_class_name(member) for member in members}
        for name, members in {**KNOWN_GROUPS, UNKNOWN_CLASS: reported, **model_groups}.items()
    }

    def find_counterpart(key: str, available: Collection[str]) -> str:
        """`key` itself if it is available, or else an available group that contains it."""
        return next(
            (name for name in (key, *groups) if name in available and (name == key or key in groups[name])), key
        )

    # A labelled group takes its members among the model's classes, and the model's class takes the labelled members.
    own_keys = set(model_keys.values())
    model_keys = {name: find_counterpart(key, labelled_keys) for name, key in model_keys.items()}
    label_keys = [key if key in model_keys.values() else find_counterpart(key, own_keys) for key in label_keys]
    display_names = {normalize_class_name(name): name for name in (*model_keys, *reversed(names))}
    scored_keys = [key for key in dict.fromkeys(label_keys) if key in model_keys.values()]
    indices: dict[str | None, int] = {key: index for index, key in enumerate(scored_keys)}
    from_labels = np.array([indices.get(key, UNPAIRED) for key in label_keys], np.int64)
    from_model = np.array([indices.get(model_keys.get(name), UNPAIRED) for name in detector.class_names], np.int32)
    unpaired = tuple(label_names[index] for index in sorted(labelled_ids) if from_labels[index] == UNPAIRED)
    if len(unpaired) == len(labelled_ids):
        raise NoCommonClassError(unpaired, list(model_keys))
    merged: dict[str, tuple[str, ...]] = {}
    for name, key in (*model_keys.items(), *zip(label_names, label_keys, strict=True)):
        if key in indices and normalize_class_name(name) != key:
            merged[display_names[key]] = (*merged.get(display_names[key], ()), name)
    return ClassPairing(
        class_names=tuple(display_names[key] for key in scored_keys),
        from_labels=from_labels,
        from_model=from_model,
        unpaired_label_classes=unpaired,
        unpaired_model_classes=tuple(name for name, key in model_keys.items() if key not in indices),
        merged_classes=merged,
    )


def _rename_classes(names: Sequence[str], class_map: Mapping[str, str]) -> list[str]:
    keys = [normalize_class_name(name) for name in names]
    for name in class_map:
        if normalize_class_name(name) not in keys:
            raise UserError(f"the data set has no class {name!r}{format_suggestion(name, names)}")
    new_names = {normalize_class_name(name): new_name for name, new_name in class_map.items()}
    return [new_names.get(key, name) for key, name in zip(keys, names, strict=True)]
