"""AP50 of a network during training."""

from collections.abc import Sequence

import numpy as np

from uav_detector.datasets.labelled import Dataset, select_evenly
from uav_detector.detection.class_names import normalize_class_name
from uav_detector.detection.detections import Detections
from uav_detector.errors import UserError
from uav_detector.evaluation import PROTOCOL, compute_scores
from uav_detector.imaging.image_io import read_image
from uav_detector.networks.base import Network
from uav_detector.training.prediction import predict_image

MAX_IMAGES = 300  # evenly spaced, so that validation stays a small part of a run


class Validator:
    """`class_names` are the network's. Classes that `dataset` does not label are not scored."""

    def __init__(self, dataset: Dataset, class_names: Sequence[str], megapixels: float) -> None:
        images = list(select_evenly(dataset.images, MAX_IMAGES))
        self._dataset, self._megapixels = Dataset(images, dataset.class_names), megapixels
        label_ids = {normalize_class_name(name): index for index, name in enumerate(dataset.class_names)}
        self._label_ids = np.array([label_ids.get(normalize_class_name(name), -1) for name in class_names], np.int32)
        if (self._label_ids < 0).all():
            raise UserError(f"the validation set labels {', '.join(dataset.class_names)}, and no training class")

    def compute_ap50(self, network: Network) -> float:
        results = []
        for image in self._dataset.images:
            found = predict_image(network, read_image(image.path), self._megapixels, PROTOCOL["confidence"])
            class_ids = self._label_ids[found.class_ids]
            results.append(Detections(found.xyxy, found.scores, class_ids)[class_ids >= 0])
        return compute_scores(self._dataset, results).ap50
