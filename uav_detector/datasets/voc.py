"""Pascal VOC: an XML file for each image, in Annotations/ or beside the image."""

import math
from pathlib import Path
from xml.etree import ElementTree

from uav_detector.datasets.files import FileFinder, check_image_size, get_split_names, list_images, read_lines
from uav_detector.datasets.labelled import Dataset, LabelledImage, index_class_names
from uav_detector.detection.class_names import normalize_class_name
from uav_detector.errors import UserError

_IGNORED_CLASSES = ("dont-care", "dontcare")


def read_voc(directory: Path, split: str) -> Dataset:
    """Classes are numbered in alphabetical order."""
    finder = FileFinder()
    image_directory = finder.find_first([directory / "JPEGImages", directory / "images"]) or directory
    relative_paths = [path.relative_to(image_directory) for path in list_images(image_directory)]
    objects = {}
    for relative_path in _select_split(finder, directory, split, relative_paths):
        image_path = image_directory / relative_path
        label_path = finder.find_first(
            (root / relative_path).with_suffix(".xml")
            for root in (directory / "Annotations", directory / "labels", image_directory)
        )
        objects[image_path] = _read_objects(label_path, image_path) if label_path else []
    names = sorted({name for rows in objects.values() for name, _ in rows}, key=lambda name: (name.casefold(), name))
    class_names, class_ids = index_class_names(names)
    images = [
        LabelledImage.from_rows(image_path, [(class_ids[name], *box) for name, box in rows])
        for image_path, rows in objects.items()
    ]
    return Dataset(images, class_names)


def _select_split(finder: FileFinder, directory: Path, split: str, relative_paths: list[Path]) -> list[Path]:
    """The images listed in ImageSets/Main/SPLIT.txt, or all of `relative_paths` if the set defines no splits."""
    list_directory = directory / "ImageSets" / "Main"
    list_path = finder.find_first(list_directory / f"{name}.txt" for name in get_split_names(split))
    if list_path is None:
        if finder.find_first(list_directory / f"{name}.txt" for name in ("train", "test", *get_split_names("val"))):
            raise UserError(f"{list_directory} has no {split}.txt")
        return relative_paths
    by_name = {name.as_posix().casefold(): path for path in relative_paths for name in (path, path.with_suffix(""))}
    try:
        return list(
            dict.fromkeys(by_name[line.replace("\\", "/").casefold()] for line in read_lines(list_path) if line)
        )
    except KeyError as error:
        raise UserError(f"{list_path}: cannot find the image {error.args[0]} in {directory}") from error


def _read_objects(label_path: Path, image_path: Path) -> list[tuple[str, tuple[float, ...]]]:
    """Each object's class name, and its left, top, width and height."""
    try:
        annotation = ElementTree.parse(label_path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{label_path} is not valid XML: {error}") from error
    if annotation.tag != "annotation":
        raise UserError(f"{label_path} is not Pascal VOC: the root element is <{annotation.tag}>, not <annotation>")
    check_image_size(label_path, image_path, annotation.findtext("size/width"), annotation.findtext("size/height"))
    objects: list[tuple[str, tuple[float, ...]]] = []
    for number, element in enumerate(annotation.findall("object"), 1):
        name = element.findtext("name", "").strip()
        try:
            corners = [float(element.findtext(f"bndbox/{tag}", "")) for tag in ("xmin", "ymin", "xmax", "ymax")]
        except ValueError:
            corners = [math.nan]
        if not name or not all(map(math.isfinite, corners)):
            raise UserError(f"{label_path}: object {number} needs a <name> and a <bndbox> of four numbers")
        is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        if not is_difficult and normalize_class_name(name) not in _IGNORED_CLASSES:
            (left, right), (top, bottom) = sorted(corners[::2]), sorted(corners[1::2])
            objects.append((name, (left, top, right - left, bottom - top)))
    return objects
