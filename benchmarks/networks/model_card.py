"""The model card's table: each model at its defaults, on labelled sets and on terrain without people.

python -m benchmarks.networks.model_card DATA… [--terrain DIRECTORY] [--models MODEL…]
"""

import argparse
from pathlib import Path

from uav_detector import Detector
from uav_detector.datasets import Dataset, load_dataset
from uav_detector.detection.class_names import find_group_members, normalize_class_name
from uav_detector.detection.model import BUNDLED
from uav_detector.evaluation import PROTOCOL, evaluate
from uav_detector.evaluation.protocol import pair_dataset_classes
from uav_detector.imaging.image_io import read_image


def score_people(model: str, dataset: Dataset) -> str:
    """AP50 and recall at the default confidence, with all classes of people as one."""
    class_map = dict.fromkeys(find_group_members("person", dataset.class_names), "person")
    with Detector(model=model, **PROTOCOL) as detector:
        scores = evaluate(detector, dataset, pairing=pair_dataset_classes(detector, dataset, class_map))
    (row,) = (row for row in scores.build_tables()["classes"] if normalize_class_name(row["name"]) == "person")
    return f"{row['ap50']:.3f}, {row['recall']:.0%}"


def count_people(model: str, dataset: Dataset) -> int:
    with Detector(model=model, classes=["person"]) as detector:
        return sum(len(detector.detect(read_image(image.path))) for image in dataset.images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--terrain", type=Path)
    parser.add_argument("--models", nargs="+", default=sorted(path.stem for path in BUNDLED.glob("*.onnx")))
    arguments = parser.parse_args()
    print("| |", " | ".join(arguments.models), "|\n" + "| --- " * (1 + len(arguments.models)) + "|")
    for path in arguments.data:
        dataset = load_dataset(path, "val")
        cells = (score_people(model, dataset) for model in arguments.models)
        print(f"| {path.name}: people, AP50 and share found |", " | ".join(cells), "|", flush=True)
    if arguments.terrain:
        dataset = load_dataset(arguments.terrain, "train")
        cells = (str(count_people(model, dataset)) for model in arguments.models)
        print(f"| people reported in {len(dataset.images)} terrain images |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
