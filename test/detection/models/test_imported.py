"""The kinds of ONNX export that users bring."""

import numpy as np
import pytest
from detection.small_models import BOX_XYXY, save_small_model

from uav_detector import BackendError, Detector, UserError
from uav_detector.detection.class_names import infer_groups
from uav_detector.detection.model import load_model

BGR = np.full((128, 192, 3), (204, 51, 102), np.uint8)
DYNAMIC = ("batch", 3, "height", "width")
GREY_LEVEL = (0.114 * 204 + 0.587 * 51 + 0.299 * 102) / 255
EXPORTS = {
    "plain": ({}, 1, 0.8),
    "fixed batch": ({"shape": (4, 3, 128, 192)}, 1, 0.8),
    "dynamic": ({"shape": DYNAMIC}, 1, 0.8),
    "one channel": ({"shape": (1, 1, 128, 192)}, 0, GREY_LEVEL),
    "end2end": ({"is_end_to_end": True}, 1, 0.4),
    "end2end with a batch": ({"is_end_to_end": True, "shape": (2, 3, 128, 192)}, 1, 0.4),
    "end2end without the flag": ({"is_end_to_end": True, "end2end": None}, 1, 0.4),
}


def open_detector(path, **settings):
    return Detector(model=path, backend="cpu", cpu_precision="fp32", **settings)


@pytest.mark.parametrize(("options", "class_id", "score"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_its_box(tmp_path, options, class_id, score):
    with open_detector(save_small_model(tmp_path / "m.onnx", **options), megapixels=0.0246) as detector:
        (detection,) = detector.detect(BGR)
    assert (detection.xyxy.tolist(), detection.class_id) == (BOX_XYXY, class_id)
    assert detection.score == pytest.approx(score, abs=1e-3)


def test_the_input_is_a_multiple_of_a_stride_of_64(tmp_path):
    with open_detector(save_small_model(tmp_path / "m.onnx", DYNAMIC, stride=64)) as detector:
        assert detector.prepare((1920, 1080)) == (832, 512)


@pytest.mark.parametrize(
    ("metadata", "kind"),
    [
        ({"task": "obb"}, "oriented-box"),
        ({"task": "segment"}, "segmentation"),
        ({"task": "pose"}, "pose"),
        ({"task": "detect", "head": "RTDETRDecoder"}, "RT-DETR"),
        ({"description": "Ultralytics rtdetr-l model trained on coco.yaml"}, "RT-DETR"),
    ],
)
def test_another_task_is_refused_by_name(tmp_path, metadata, kind):
    with pytest.raises(UserError, match=kind):
        load_model(str(save_small_model(tmp_path / "m.onnx", **metadata)))


@pytest.mark.parametrize(("megapixels", "warning_count"), [(None, 0), (0.025, 0), (2, 1)])
def test_megapixels_on_a_fixed_size_is_reported(tmp_path, megapixels, warning_count):
    messages = []
    open_detector(save_small_model(tmp_path / "m.onnx"), megapixels=megapixels, progress=messages.append).close()
    assert ["fixed at 192x128" in message for message in messages] == [True] * warning_count


def test_class_names_serve_a_file_without_names(tmp_path):
    path = save_small_model(tmp_path / "m.onnx", names=None)
    with pytest.raises(UserError, match="set class_names"):
        open_detector(path)
    with open_detector(path, class_names="Car,truck", classes="vehicle") as detector:
        assert [detector.class_names[detection.class_id] for detection in detector.detect(BGR)] == ["truck"]


@pytest.mark.parametrize("names", [["car"], ["car", "van", "bus"]])
def test_a_wrong_number_of_names_is_refused(tmp_path, names):
    with pytest.raises(UserError, match=f"scores 2 classes, but has {len(names)} class names"):
        open_detector(save_small_model(tmp_path / "m.onnx", names=dict(enumerate(names))))


def test_an_end2end_class_without_a_name_is_a_failure(tmp_path):
    path = save_small_model(tmp_path / "m.onnx", is_end_to_end=True, names={0: "car"})
    with pytest.raises(BackendError, match="class id 1"):
        open_detector(path).detect(BGR)


def test_known_class_names_get_groups(peer_model):
    assert load_model(str(peer_model)).groups == load_model("yolo11n-dc").groups
    assert infer_groups(["person", "Small Vehicle", "bus", "dog"]) == {"vehicle": ("Small Vehicle", "bus")}
    assert infer_groups(["Human", "LargeVehicle"]) == {"person": ("Human",), "vehicle": ("LargeVehicle",)}
