"""Detections from a network in PyTorch, without an export."""

import numpy as np
import torch
from torch import Tensor

from uav_detector.datasets.labelled import select_evenly
from uav_detector.detection.backends.cpu.nms import suppress
from uav_detector.detection.detections import Detections
from uav_detector.detection.views import PADDING, compute_input_size, plan_views
from uav_detector.imaging.resampling import resample
from uav_detector.networks.base import Network
from uav_detector.networks.cells import Cells, decode_boxes
from uav_detector.settings import Settings
from uav_detector.training.data.colours import convert_to_input
from uav_detector.training.data.image_store import ImageStore
from uav_detector.training.workers import enable_autocast

MAX_CANDIDATES = 4000
MINING_CONFIDENCE, MAX_MINED_IMAGES, MAX_MINED_PER_IMAGE = 0.1, 500, 8


@torch.no_grad()
def predict_image(network: Network, bgr: np.ndarray, megapixels: float, confidence: float) -> Detections:
    """Every class of every cell is a candidate, and NMS is by class, as in `eval`. `network` is in eval mode."""
    device, image_wh = next(network.parameters()).device, (bgr.shape[1], bgr.shape[0])
    input_wh = compute_input_size(image_wh, (1, 1), megapixels)
    (view,) = plan_views(image_wh, (1, 1), input_wh)
    x, y, width, height = view.placed_xywh
    canvas = np.full((1, input_wh[1], input_wh[0], 3), PADDING, np.uint8)
    canvas[0, y : y + height, x : x + width] = resample(bgr, (width, height))
    images = convert_to_input(torch.from_numpy(canvas).to(device))
    with enable_autocast(device):
        logits, features = network(images)
        scores, indices = logits.float().sigmoid().flatten().topk(min(MAX_CANDIDATES, logits.numel()))
        scores, indices = scores[scores > confidence], indices[scores > confidence]
        if len(scores) == 0:
            return Detections.empty()
        rows, class_ids = indices // logits.shape[1], indices % logits.shape[1]
        cells = Cells.from_input(images, network.strides).select_rows(rows)
        xyxy = decode_boxes(network.head.compute_side_logits(features, rows, cells), cells)
    found = Detections(view.to_frame(xyxy.cpu().numpy()), scores.cpu().numpy(), class_ids.int().cpu().numpy())
    return found[suppress(found.xyxy, found.class_ids, Settings.iou)]


def find_false_positives(network: Network, store: ImageStore, megapixels: float) -> Tensor:
    """The centres of detections in images without objects, as rows of image index, x and y."""
    index, rows = store.index, [np.empty((0, 3))]
    empty_images = np.setdiff1d(np.arange(len(index.sizes_wh)), index.object_images)
    for image in select_evenly(empty_images.tolist(), MAX_MINED_IMAGES):
        found = predict_image(network, store.get_image(image), megapixels, MINING_CONFIDENCE)
        xyxy = found.xyxy[index.labelled[image, found.class_ids]][:MAX_MINED_PER_IMAGE]
        rows.append(np.column_stack([np.full(len(xyxy), image), (xyxy[:, :2] + xyxy[:, 2:]) / 2]))
    return torch.from_numpy(np.concatenate(rows))
