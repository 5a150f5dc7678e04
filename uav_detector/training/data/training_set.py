"""Several data sets as one, with a record of which classes each of them labels."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uav_detector.datasets.labelled import Dataset, LabelledImage, index_class_names
from uav_detector.detection.class_names import find_group_members, infer_groups
from uav_detector.errors import UserError


@dataclass(frozen=True)
class TrainingSet:
    images: list[LabelledImage]
    class_names: tuple[str, ...]
    groups: dict[str, tuple[str, ...]]
    labelled: np.ndarray  # [images, classes] bool: whether every object of the class has a label in the image

    def compute_digest(self) -> str:
        """Identifies the content. Paths and modification times do not count, so a copy has the same digest."""
        digest = hashlib.sha256(self.labelled.tobytes())
        for image in self.images:
            digest.update(image.path.read_bytes() + image.xyxy.tobytes() + image.class_ids.tobytes())
        return digest.hexdigest()[:16]

    def get_person_class_ids(self) -> list[int]:
        names = self.groups.get("person") or find_group_members("person", self.class_names)
        return [self.class_names.index(name) for name in names]


def merge_datasets(
    datasets: Sequence[Dataset],
    kept_classes: Sequence[str] = (),
    inherited_groups: Mapping[str, tuple[str, ...]] | None = None,
) -> TrainingSet:
    """Classes are paired by name, after `kept_classes`. A set without classes has no object of any class."""
    class_names, class_ids = index_class_names([*kept_classes, *(name for d in datasets for name in d.class_names)])
    images, labelled = [], []
    groups = {**infer_groups(class_names), **(inherited_groups or {})}
    for dataset in datasets:
        ids = np.array([class_ids[name] for name in dataset.class_names], np.int64)
        images += [dataclasses.replace(image, class_ids=ids[image.class_ids]) for image in dataset.images]
        labelled += [np.isin(range(len(class_names)), ids) | (len(ids) == 0)] * len(dataset.images)
        groups |= dataset.groups
    if not any(len(image.class_ids) for image in images):
        raise UserError(f"none of the {len(images)} training images has a labelled object")
    groups = {name: tuple(m for m in members if m in class_names) for name, members in groups.items()}
    groups = {name: members for name, members in groups.items() if members and name not in class_names}
    return TrainingSet(images, class_names, groups, np.array(labelled))
