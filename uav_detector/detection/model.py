"""What a model file states: class names, input size and output layout."""

import ast
import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from uav_detector.detection.class_names import infer_groups
from uav_detector.detection.engine_file import FORMAT_VERSION, METADATA_KEY, unpack
from uav_detector.detection.output_layout import CELLS, END_TO_END, LAYOUTS, ULTRALYTICS, OutputLayout, find_layout
from uav_detector.errors import UserError, format_suggestion
from uav_detector.settings import DEFAULT_MEGAPIXELS

BUNDLED = Path(__file__).parents[1] / "models"
_OTHER_TASKS = {
    "obb": "an oriented-box (OBB)",
    "segment": "a segmentation",
    "semantic": "a segmentation",
    "pose": "a pose",
    "classify": "a classification",
    "rtdetr": "an RT-DETR",
}


@dataclass(frozen=True)
class Model:
    """The input is [batch, channel_count, height, width] of RGB or grey, in 0..1."""

    path: Path
    content: bytes = field(repr=False)  # the ONNX file, or the engine without any header
    class_names: tuple[str, ...] = ()  # empty for a bare engine, until a back end has loaded it
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    layout: OutputLayout = CELLS
    fixed_wh: tuple[int, int] | None = None
    fixed_batch: int | None = None
    is_engine: bool = False
    channel_count: int = 3
    stride: int = 32  # the input's width and height are multiples of it
    megapixels: float = DEFAULT_MEGAPIXELS  # the default of the setting
    # By tensor name, for INT8 on the CPU. Empty if the model is not calibrated.
    activation_ranges: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def check_class_count(self, class_count: int | None) -> None:
        """`class_count` is that of the output, or None if unknown."""
        if class_count not in (None, len(self.class_names)):
            raise UserError(
                f"model {self.path} scores {class_count} classes, but has {len(self.class_names)} class names; "
                "set class_names to one name for each class"
            )

    def describe_engine(self, input_wh: tuple[int, int], batch: int) -> dict[str, Any]:
        """The header that makes an engine built from this model usable by itself."""
        description = {name: getattr(self, name) for name in ("class_names", "channel_count", "megapixels")}
        return description | {
            "groups": {**self.groups},
            "layout": self.layout.name,
            "input_wh": input_wh,
            "batch": batch,
        }


def find_model(name: str, suffix: str = ".onnx") -> Path:
    """The file meant by a bundled name or a path."""
    bundled = {path.stem: path for path in BUNDLED.glob(f"*{suffix}")}
    path = bundled.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"model {name!r} is neither a file nor a bundled name{format_suggestion(name, bundled)}")
    if path.suffix.lower() in (".pt", ".pth"):
        raise UserError(f"{path} is a PyTorch pickle, which is never loaded; export it to ONNX first")
    return path


def load_model(name: str, class_names: Sequence[str] = ()) -> Model:
    """`class_names`, if given, replace the file's own."""
    path = find_model(name)
    if path.suffix.lower() == ".safetensors":
        raise UserError(f"{path} holds training weights; make a model of it with `uav-detector export`")
    is_engine = path.suffix.lower() in (".engine", ".plan", ".trt")
    try:
        model, class_count = (_read_engine if is_engine else _read_onnx)(path)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"cannot read model {path}: {error.strerror}") from error
    except (DecodeError, LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        if is_engine:
            raise UserError(f"engine {path} is damaged or truncated; build or copy it again") from error
        raise UserError(f"model {path} is damaged or is not an ONNX file") from error
    if class_names:
        new_names = dict(zip(model.class_names, class_names, strict=False))
        groups = {group: tuple(map(new_names.get, members, members)) for group, members in model.groups.items()}
        groups = {group: members for group, members in groups.items() if group not in class_names}
        model = dataclasses.replace(model, class_names=tuple(class_names), groups=groups or infer_groups(class_names))
    if not model.class_names and not is_engine:
        raise UserError(f"model {path} names no classes; set class_names to its class names, in order")
    model.check_class_count(class_count)
    return model


def _read_onnx(path: Path) -> tuple[Model, int | None]:
    """The model, and its class count where the file determines it."""
    content = path.read_bytes()
    proto = onnx.load_model_from_string(content)
    if any(map(onnx.external_data_helper.uses_external_data, proto.graph.initializer)):
        try:
            onnx.load_external_data_for_model(proto, str(path.parent))
        except onnx.checker.ValidationError as error:
            raise UserError(f"model {path} needs its external data file: {error}") from error
        content = proto.SerializeToString()
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    input_shape, shapes = _get_shape(proto.graph.input[0]), {out.name: _get_shape(out) for out in proto.graph.output}
    if len(input_shape) != 4 or input_shape[1] not in (1, 3, None):
        raise UserError(f"model {path} takes {list(input_shape)}, not [batch, 1 or 3 channels, height, width]")
    batch, channel_count, height, width = input_shape
    fixed_wh = (width, height) if width and height else None
    model = Model(path, content, fixed_wh=fixed_wh, fixed_batch=batch, channel_count=channel_count or 3)
    if METADATA_KEY in metadata:
        return _apply_own_description(model, json.loads(metadata[METADATA_KEY])), CELLS.count_classes(shapes)

    layout = find_layout(shapes, fixed_wh)
    if "task" not in metadata and any(len(shape) == 4 and shape[1] == 32 for shape in list(shapes.values())[1:2]):
        metadata["task"] = "segment"  # the second output holds mask prototypes
    if layout is not ULTRALYTICS and any(node.op_type == "GridSample" for node in proto.graph.node):
        metadata.setdefault("head", "RTDETRDecoder")
    literals = ("names", "args", "stride", "end2end")
    model = _apply_ultralytics_description(
        model, {key: ast.literal_eval(value) if key in literals else value for key, value in metadata.items()}
    )
    if model.layout is END_TO_END and [len(shape) for shape in shapes.values()] == [3]:
        layout = END_TO_END if layout is not ULTRALYTICS or None in next(iter(shapes.values()))[2:] else layout
    if layout is None:
        found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise UserError(f"model {path} gives {found}, not [batch, 4 + classes, cells] or [batch, boxes, 6]")
    named_count = len(model.class_names) if layout is END_TO_END else 0
    return dataclasses.replace(model, layout=layout), named_count or layout.count_classes(shapes)


def _get_shape(tensor: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.type.tensor_type.shape.dim)


def _read_engine(path: Path) -> tuple[Model, int | None]:
    header, plan = unpack(path.read_bytes())
    model = Model(path, plan, is_engine=True)
    if description := header.get(METADATA_KEY):
        model = dataclasses.replace(
            _apply_own_description(model, description),
            layout=LAYOUTS[description["layout"]],
            fixed_wh=tuple(description["input_wh"]),
            fixed_batch=description["batch"],
            channel_count=description.get("channel_count", 3),
        )
    elif "names" in header:
        model = dataclasses.replace(
            _apply_ultralytics_description(model, header),
            fixed_wh=tuple(header["imgsz"][::-1]),
            fixed_batch=header.get("batch"),
            channel_count=header.get("channels", 3),
        )
    return model, len(model.class_names) or None


def _apply_own_description(model: Model, description: Mapping[str, Any]) -> Model:
    if description["format_version"] > FORMAT_VERSION:
        raise UserError(f"{model.path} has format {description['format_version']}; upgrade uav_detector to open it")
    megapixels = float(description.get("megapixels") or DEFAULT_MEGAPIXELS)
    groups = {group: tuple(members) for group, members in description["groups"].items()}
    return dataclasses.replace(
        model,
        class_names=tuple(description["class_names"]),
        groups=groups,
        megapixels=megapixels,
        activation_ranges=description.get("activation_ranges", {}),
    )


def _apply_ultralytics_description(model: Model, description: Mapping[str, Any]) -> Model:
    """Also serves a file without any description."""
    is_rtdetr = re.search(
        r"^RTDETR|\|Ultralytics rt-?detr", "{}|{}".format(*map(description.get, ("head", "description"))), re.I
    )
    if (task := "rtdetr" if is_rtdetr else description.get("task", "detect")) != "detect":
        kind = _OTHER_TASKS.get(task, f"a {task!r}")
        raise UserError(f"{model.path} is {kind} model, which is not supported; export a YOLO model of task `detect`")
    names = description.get("names", {})
    names = {int(index): name for index, name in names.items()} if isinstance(names, dict) else names
    class_names = tuple(str(names[index]) for index in range(len(names)))
    is_end_to_end = description.get("end2end") or description.get("args", {}).get("nms")
    return dataclasses.replace(
        model,
        class_names=class_names,
        groups=infer_groups(class_names),
        layout=END_TO_END if is_end_to_end else ULTRALYTICS,
        stride=max(int(description.get("stride", 64)), 32),  # multiples of 64 suit either
    )
