"""Data sets in VisDrone, YOLO, COCO or Pascal VOC format, and directories of images without labels."""

from pathlib import Path

from uav_detector.datasets.coco import read_coco
from uav_detector.datasets.files import FileFinder, get_split_names, list_entries
from uav_detector.datasets.labelled import Dataset, LabelledImage
from uav_detector.datasets.unlabelled import read_unlabelled
from uav_detector.datasets.visdrone import read_visdrone
from uav_detector.datasets.voc import read_voc
from uav_detector.datasets.yolo import read_darknet, read_yolo
from uav_detector.errors import UserError
from uav_detector.imaging.image_io import IMAGE_SUFFIXES

__all__ = ["Dataset", "LabelledImage", "load_dataset"]

_YAML_SUFFIXES = (".yaml", ".yml")


def load_dataset(path: Path, split: str) -> Dataset:
    """`split` selects "train", "val" or another subset, if `path` has several.

    With split="train", a directory of images without labels gives a data set without classes or objects.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist")
    dataset = _read_directory(path, split) if path.is_dir() else _read_file(path, split)
    if dataset is None:
        if split == "train" and path.is_dir() and (dataset := read_unlabelled(path)).images:
            return dataset
        raise UserError(f"{path} is not a labelled data set in VisDrone, YOLO, COCO or Pascal VOC format")
    if not any(len(image.class_ids) for image in dataset.images):
        raise UserError(f"{path} has {len(dataset.images)} {split} images and no labelled objects")
    return dataset


def _read_file(path: Path, split: str) -> Dataset | None:
    if path.suffix.lower() in _YAML_SUFFIXES:
        return read_yolo(path, split)
    if _is_class_list(path):
        return read_darknet(path, split)
    return read_coco(path) if path.suffix.lower() == ".json" else None


def _read_directory(directory: Path, split: str) -> Dataset | None:
    finder, entries = FileFinder(), list_entries(directory)
    annotations = list_entries(finder.find_path(directory / "annotations"))
    if any(path.suffix.lower() == ".txt" for path in annotations):
        return read_visdrone(directory)
    configs = [path for path in entries if path.suffix.lower() in _YAML_SUFFIXES and b"names" in path.read_bytes()]
    if not configs and _has_voc_labels(finder, directory, entries):
        return read_voc(directory, split)
    split_names = get_split_names(split)
    coco_files = [p for p in entries + annotations if p.suffix.lower() == ".json" and b'"images"' in p.read_bytes()]
    candidates = (
        configs
        or [path for path in coco_files if path.stem.lower().rstrip("0123456789").endswith(split_names)]
        or [path for path in entries if _is_class_list(path)]
        or [path for path in entries if path.is_dir() and path.name.lower().endswith(split_names)]
        or coco_files
    )
    if len(candidates) > 1:
        raise UserError(f"{directory} contains several data sets; pass one of {', '.join(map(str, candidates))}")
    if not candidates:
        return None
    return _read_directory(candidates[0], split) if candidates[0].is_dir() else _read_file(candidates[0], split)


def _has_voc_labels(finder: FileFinder, directory: Path, entries: list[Path]) -> bool:
    for name in ("annotations", "labels"):
        if (label_directory := finder.find_path(directory / name)) and any(label_directory.rglob("*.[xX][mM][lL]")):
            return True
    paths = entries + list_entries(finder.find_first([directory / "JPEGImages", directory / "images"]))
    image_stems = {path.stem.casefold() for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}
    return any(path.suffix.lower() == ".xml" and path.stem.casefold() in image_stems for path in paths)


def _is_class_list(path: Path) -> bool:
    return path.name.lower() == "classes.txt" or path.suffix.lower() == ".names"
