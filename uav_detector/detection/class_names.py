"""What a class's name implies: which names are the same class, and which classes describe one kind of object."""

import re
import unicodedata
from collections.abc import Sequence

KNOWN_GROUPS = {
    "person": ("pedestrian", "people", "person", "human"),
    "vehicle": ("car", "van", "truck", "bus", "other-vehicle", "othervehicle", "small-vehicle", "large-vehicle"),
}


def normalize_class_name(name: str) -> str:
    """The key that pairs class names: `OtherVehicle`, `other_vehicle` and `Other vehicle` give `other-vehicle`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_-]+", "-", unicodedata.normalize("NFKC", name).strip()).casefold()


def find_group_members(group: str, class_names: Sequence[str]) -> tuple[str, ...]:
    """Those of `class_names` that belong to `group`, a key of KNOWN_GROUPS."""
    return tuple(name for name in dict.fromkeys(class_names) if normalize_class_name(name) in KNOWN_GROUPS[group])


def infer_groups(class_names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For a model or data set that states no groups. A group that would hide a class of its own name is left out."""
    groups = {group: find_group_members(group, class_names) for group in KNOWN_GROUPS}
    return {group: members for group, members in groups.items() if members and group not in class_names}
