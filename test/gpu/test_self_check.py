"""An engine with honest rounding passes the self-check. Each mutant of it fails, with a message that names the fault.

The engine is the converted graph, run on the CPU with every FP16 tensor rounded.
"""

import functools
import re
import types

import numpy as np
import pytest
from gpu.models import make_random_model

pytest.importorskip("openvino")

from benchmarks.gpu.fp16 import compile_with_fp16_rounding
from uav_detector.detection.backends.cpu import network as cpu_network
from uav_detector.detection.backends.tensorrt import self_check
from uav_detector.detection.backends.tensorrt.conversion import convert, sparse_boxes
from uav_detector.detection.backends.tensorrt.conversion.quantization import quantize
from uav_detector.detection.backends.tensorrt.engine import EngineMismatchError
from uav_detector.detection.backends.tensorrt.kernels import NO_BOX
from uav_detector.detection.backends.tensorrt.self_check import comparison
from uav_detector.detection.model import BUNDLED, load_model
from uav_detector.errors import BackendError
from uav_detector.simulation.flight import SimulatedFlight

INPUT_WH = (192, 128)
ROWS_BY_STRIDE = {8: slice(0, 384), 16: slice(384, 480), 32: slice(480, 504)}
BUNDLED_NAMES = sorted(path.stem for path in BUNDLED.glob("*.onnx"))
MODEL_NAMES = [*BUNDLED_NAMES, "kestrel-n in INT8", "own classes", "own classes in INT8", "own thermal"]
pytestmark = pytest.mark.one_interpreter


def shift_boxes(engine, boxes, rows, distance_px):
    has_box = boxes[rows][:, :1] != NO_BOX
    boxes[rows] += has_box * np.float32([1, 0, not engine.model.layout.centred, 0]) * distance_px


def zero_level(stride):
    def mutate(engine, boxes, scores):
        scores[ROWS_BY_STRIDE[stride]] = 0
        return f"at stride {stride}"

    return mutate


def shift_level(stride, distance_px):
    def mutate(engine, boxes, scores):
        shift_boxes(engine, boxes, ROWS_BY_STRIDE[stride], distance_px)
        return f"the median box at stride {stride} is off"

    return mutate


def zero_classes(class_ids):
    def mutate(engine, boxes, scores):
        scores[:, class_ids] = 0
        return "|".join(f"the logit of '{engine.model.class_names[class_id]}'" for class_id in class_ids)

    return mutate


def zero_one_class_of_one_level(engine, boxes, scores):
    # The self-check cannot tell lower scores from 0, since they underflow FP16.
    class_id = np.flatnonzero(scores[ROWS_BY_STRIDE[32]].max(0) > 1e-7)[-1]
    scores[ROWS_BY_STRIDE[32], class_id] = 0
    return f"the logit of '{engine.model.class_names[class_id]}' at stride 32"


def shift_nine_best_boxes(engine, boxes, scores):
    shift_boxes(engine, boxes, np.argsort(-scores.max(1))[:9], 40)
    return "the best box at stride"


def keep_only_the_best_cell(engine, boxes, scores):
    scores[np.argsort(-scores.max(1))[1:]] = 0
    return "the logit of"


def drop_the_best_box(engine, boxes, scores):
    boxes[scores.max(1).argmax()] = NO_BOX
    return "of the best cells of an image have no box|the best box"


def reverse_cells(engine, boxes, scores):
    scores[ROWS_BY_STRIDE[8]] = scores[ROWS_BY_STRIDE[8]][::-1]
    return "at stride 8"


MUTANTS = {
    **{f"no scores at stride {stride}": zero_level(stride) for stride in ROWS_BY_STRIDE},
    "stride 32 shifted by 500 px": shift_level(32, 500),
    "stride 8 shifted by one cell": shift_level(8, 8),
    "no scores for the first two classes": zero_classes([0, 1]),
    "no scores for the last class": zero_classes([-1]),
    "no scores for one class at one level": zero_one_class_of_one_level,
    "nine best boxes wrong": shift_nine_best_boxes,
    "only the best cell": keep_only_the_best_cell,
    "no box for the best cell": drop_the_best_box,
    "cells in reverse order": reverse_cells,
}


def memoize_by_image(run):
    results = {}

    def run_once(image, *arguments):
        if (key := image.tobytes()) not in results:
            results[key] = [np.array(output) for output in run(image, *arguments)]
        return [output.copy() for output in results[key]]

    return run_once


@pytest.fixture(scope="module")
def load_engine(tmp_path_factory):
    @functools.lru_cache(maxsize=1)
    def load(name):
        directory = tmp_path_factory.mktemp("model")
        if name.startswith("own"):
            model = make_random_model(
                directory / "own.onnx", INPUT_WH, 1 if "thermal" in name else 3, "end2end" in name
            )
        else:
            model = load_model(name.split()[0])
        if "INT8" in name:
            quantize(model.path, SimulatedFlight(frames=1), directory / "int8.onnx")
            model = load_model(str(directory / "int8.onnx"))
        proto = convert(model, INPUT_WH, 1)
        compiled = compile_with_fp16_rounding(proto)
        return types.SimpleNamespace(
            model=model,
            plan=b"ftrt" + proto.SerializeToString(),
            run=memoize_by_image(lambda images: compiled([images.astype(np.float32)]).to_tuple()),
            run_on_cpu=memoize_by_image(cpu_network.CompiledNetwork(model, INPUT_WH, "fp32").run),
        )

    return load


@pytest.fixture
def check_engine(load_engine, make_runner, monkeypatch):
    """Runs the self-check on a model's engine, whose outputs pass through `mutate`."""
    # The sparse box branch then skips cells of this small input too.
    monkeypatch.setattr(sparse_boxes, "CELLS_PER_TOP_K", 200)
    monkeypatch.setattr(comparison, "MIN_BEST_CELL_COUNT", 160)

    def check(name, mutate):
        engine = load_engine(name)
        monkeypatch.setattr(cpu_network, "CompiledNetwork", lambda *_: types.SimpleNamespace(run=engine.run_on_cpu))

        def run_network(images):
            outputs = engine.run(images)
            boxes, scores, _ = engine.model.layout.split(outputs, 1)
            check.expected_message = mutate(engine, boxes[0], scores[0])
            return outputs

        runner = make_runner(engine.plan, run_network, class_count=len(engine.model.class_names))
        return self_check.run_self_check(runner, engine.model)

    return check


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_rounding_passes_and_every_mutant_fails(check_engine, model_name):
    report = check_engine(model_name, lambda *_: None)
    assert 0 < max(deviation.ratio for deviation in report.deviations) < (0.8 if "INT8" in model_name else 0.4)
    messages = {}
    for name, mutate in MUTANTS.items():
        try:
            messages[name] = f"passed: {check_engine(model_name, mutate)}"
        except EngineMismatchError as error:
            messages[name] = None if re.search(check_engine.expected_message, str(error)) else str(error)
    assert messages == dict.fromkeys(MUTANTS)


def test_an_end2end_model_is_compared_whatever_the_order_of_its_rows(check_engine):
    def reverse_rows(engine, boxes, scores):
        table = boxes.base.reshape(-1, 6)
        table[:] = table[::-1].copy()

    assert check_engine("own end2end", reverse_rows).deviations
    for mutate in (shift_nine_best_boxes, keep_only_the_best_cell):
        with pytest.raises(EngineMismatchError, match="in the output is off"):
            check_engine("own end2end", mutate)


def test_a_wrong_kernel_is_not_blamed_on_the_engine(check_engine, monkeypatch):
    def fill_with_black(frame, views, images):
        images[:] = 0

    monkeypatch.setattr(self_check, "fill_input", fill_with_black)
    with pytest.raises(BackendError, match="resampling on the GPU differs") as error_info:
        check_engine("own end2end", lambda *_: None)
    assert not isinstance(error_info.value, EngineMismatchError)
