import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
from labels.file_tree import write_files, write_image, write_text

from uav_detector import UserError
from uav_detector.datasets import load_dataset
from uav_detector.detection.class_names import normalize_class_name

BOX = [[20, 10, 60, 30]]
YOLO_ROW = "1 0.4 0.4 0.4 0.4"
YOLO_CONFIG = "train: images/train\nnames: [boat, no]"
COCO_IMAGE = {"id": 7, "file_name": "a.jpg", "width": 100, "height": 50}


def write_visdrone(directory, labels):
    return write_files(directory, {"images/a.JPG": None, "images/unlabelled.jpg": None, "annotations/a.txt": labels})


def write_yolo(directory, labels=YOLO_ROW, config=YOLO_CONFIG, rotated=False, label_path="labels/train/a.txt"):
    write_image(directory / "images/train/a.JPG", rotated)
    write_files(directory, {"images/train/unlabelled.jpg": None, label_path: labels})
    return write_text(directory / "data.yaml", config)


def format_coco(annotation=(), **content):
    default = {
        "images": [COCO_IMAGE],
        "categories": [{"id": 9, "name": "no"}, {"id": 3, "name": "boat"}],
        "annotations": [{"image_id": 7, "category_id": 9, "bbox": [20, 10, 40, 20], **dict(annotation)}],
    }
    return "\ufeff" + json.dumps(default | content)


def write_coco(directory, **changes):
    write_image(directory / "images/a.jpg")
    return write_text(directory / "train.json", format_coco(**changes))


def format_voc(*names, difficult=0, size_wh=(100, 50), xmin=20):
    box = f"<bndbox><xmin>{xmin}</xmin><ymin> 10.0 </ymin><xmax>60</xmax><ymax>30</ymax></bndbox>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    objects = "".join(
        f"<object>{part}<name>{name}</name><difficult>{difficult}</difficult>{box}</object>" for name in names
    )
    return "\ufeff<annotation>\r\n<size><width>{}</width><height>{}</height></size>{}</annotation>".format(
        *size_wh, objects
    )


def write_voc(directory, labels, **extra_files):
    return write_files(directory, {"JPEGImages/a.jpg": None, "Annotations/a.xml": labels, **extra_files})


def list_objects(dataset):
    return [
        (dataset.class_names[class_id], np.round(box).tolist())
        for image in dataset.images
        for class_id, box in zip(image.class_ids, image.xyxy, strict=True)
    ]


@pytest.mark.parametrize(
    "labels",
    [
        "20,10,40,20,1,4,0,0",
        'sep=;\n# exported\n"20,0";10;40;20;1;4;0;0\n;;;',
        "20\t10\t40\t20\t1\t4\t0\t0",
        "\ufeff20,10,40,20,1,4,0,0,\r\n\r\n",
        "20, 10, 40, 20, 1, 4, 0, 0\n5,5,0,9,1,4,0,0\n5,5,9,9,0,0,0,0\n5,5,9,9,1,11,0,0\n",
    ],
)
def test_visdrone_variants(tmp_path, labels):
    dataset = load_dataset(write_visdrone(tmp_path, labels), "train")
    assert [image.xyxy.tolist() for image in dataset.images] == [BOX, []]
    assert dataset.class_names[dataset.images[0].class_ids[0]] == "car"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"rotated": True},
        {"labels": "\ufeff1.0\t0.4 0.4  0.4 0.4 \r\n\r\n0 0.5 0.5 0 0.1\r\n"},
        {"labels": "1 0.2 0.2 0.6 0.2 0.5 0.6"},
        {"labels": "1 0,4 0,400 0,4 0,4"},
        {"labels": f"{YOLO_ROW} 17"},
        {"labels": f"{YOLO_ROW} 0.93"},
        {"labels": "1 0.2 0.2 0.6 0.2 0.6 0.6 0.2 0.6 17"},
        {"labels": f"{YOLO_ROW} 0.3 0.3 0.5 0.3", "config": f"{YOLO_CONFIG}\nkpt_shape: [2, 2]"},
        {"labels": f"{YOLO_ROW} 0.3 0.3 1 0 0 0 17", "config": f"{YOLO_CONFIG}\nkpt_shape: [2, 3]"},
        {"labels": f"{YOLO_ROW} 0.3 0.3 2 0 0 0"},
        {"label_path": "labels/train/a.TXT"},
        {"label_path": "Labels/Train/A.txt"},
        {"label_path": "images/train/a.txt"},
        {"config": "\ufeffpath: /moved/away\r\ntrain: ../images/train\r\nnames:\r\n  1: no\r\n  0: boat\r\n"},
        {"config": "train: ['images\\train']\nnc: 2\nnames: ['boat', 'no']"},
        {"config": "Train: [Images/train, images/train]\nnames: [boat, no]"},
    ],
)
def test_yolo_variants(tmp_path, changes):
    write_yolo(tmp_path, **changes)
    dataset = load_dataset(tmp_path, "train")
    np.testing.assert_allclose(dataset.images[0].xyxy, BOX, atol=1e-4)
    assert dataset.class_names == ("boat", "no")
    assert [image.class_ids.tolist() for image in dataset.images] == [[1], []]


def test_coco_classes_are_numbered_in_order_of_id(tmp_path):
    dataset = load_dataset(write_coco(tmp_path), "train")
    assert dataset.class_names == ("boat", "no")
    assert (dataset.images[0].xyxy.tolist(), dataset.images[0].class_ids.tolist()) == (BOX, [1])


def test_coco_categories_of_one_name_are_one_class(tmp_path):
    dataset = load_dataset(write_coco(tmp_path, categories=[{"id": 0, "name": "Car"}, {"id": 9, "name": "car"}]), "val")
    assert (dataset.class_names, list_objects(dataset)) == (("Car",), [("Car", BOX[0])])


@pytest.mark.parametrize(
    "file_name",
    [
        "../../tool/media/upload/3/a b.jpg",
        "/data/upload/3/a%20b.jpg",
        "/data/upload/3/0a1b2c3d-a%20b.jpg",
        "/data/local-files/?d=flights%2Fa%20b.jpg",
        "C:\\Users\\pilot\\images\\A B.JPG",
    ],
)
def test_coco_image_paths_from_another_machine(tmp_path, file_name):
    write_files(
        tmp_path, {"images/a b.jpg": None, "result.json": format_coco(images=[COCO_IMAGE | {"file_name": file_name}])}
    )
    assert [image.path for image in load_dataset(tmp_path, "val").images] == [tmp_path / "images/a b.jpg"]


LAYOUTS = {
    "CVAT, Ultralytics YOLO": {
        "data.yaml": "path: .\nValidation: list.txt\nnames: {0: boat, 1: no}",
        "list.txt": "data/images/val/a.jpg\r\n",
        "images/val/a.jpg": None,
        "labels/val/a.txt": YOLO_ROW,
    },
    "CVAT, YOLO 1.1": {
        "obj.names": "boat\nno\n",
        "valid.txt": "data/obj_valid_data/a.jpg",
        "obj_valid_data/a.jpg": None,
        "obj_valid_data/a.txt": YOLO_ROW,
    },
    "Label Studio, YOLO": {
        "classes.txt": "boat\nno\n\n",
        "notes.json": "{}",
        "images/a.jpg": None,
        "labels/a.txt": YOLO_ROW,
    },
    "Roboflow, COCO": {"train/b.jpg": None, "valid/a.jpg": None, "valid/_annotations.coco.json": format_coco()},
    "COCO 2017": {
        "annotations/instances_train2017.json": format_coco(annotations=[]),
        "annotations/instances_val2017.json": format_coco(),
        "val2017/a.jpg": None,
    },
    "VOC": {"JPEGImages/a.jpg": None, "Annotations/a.xml": format_voc("no")},
    "VOC, other case": {"Images/a.JPG": None, "annotations/A.XML": format_voc("no", size_wh=(0, 0))},
    "VOC with splits": {
        "JPEGImages/a.1.jpg": None,
        "JPEGImages/b.jpg": None,
        "Annotations/a.1.xml": format_voc("no"),
        "Annotations/b.xml": format_voc("no"),
        "ImageSets/Main/val.txt": "\ufeffa.1\r\n\r\n",
    },
    "Roboflow, VOC": {"train/b.jpg": None, "valid/a.jpg": None, "valid/a.xml": format_voc("no")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_labelling_tools(tmp_path, layout):
    dataset = load_dataset(write_files(tmp_path, LAYOUTS[layout]), "val")
    assert (len(dataset.images), list_objects(dataset)) == (1, [("no", BOX[0])])


def test_voc_ignores_difficult_objects_and_dont_care_regions(tmp_path):
    write_voc(tmp_path, format_voc("Person", "DontCare", "OtherVehicle", "person"))
    write_files(tmp_path, {"JPEGImages/b.jpg": None, "Annotations/b.xml": format_voc("Car", difficult=1)})
    dataset = load_dataset(tmp_path, "train")
    assert dataset.class_names == ("OtherVehicle", "Person")
    assert [image.class_ids.tolist() for image in dataset.images] == [[1, 0, 1], []]


def test_class_names_are_normalized_across_unicode_forms():
    assert normalize_class_name("Cafe\u0301\u00a0Table") == normalize_class_name("caf\u00e9_table")


def test_voc_thermal_images(shared):
    dataset = load_dataset(shared / "thermal", "val")
    assert (len(dataset.images), len(list_objects(dataset))) == (79, 631)
    assert list(map(normalize_class_name, dataset.class_names)) == ["bicycle", "car", "other-vehicle", "person"]


def test_images_without_labels_are_a_training_set(tmp_path):
    files = {
        "images/a.JPG": None,
        "day2/b.jpg": None,
        ".thumbnails/c.jpg": None,
        "gcp_list.txt": "",
        "odm.yaml": "a: 1",
    }
    dataset = load_dataset(write_files(tmp_path, files), "train")
    assert dataset.class_names == ()
    assert [(image.path.name, image.xyxy.shape) for image in dataset.images] == [("b.jpg", (0, 4)), ("a.JPG", (0, 4))]
    with pytest.raises(UserError, match="is not a labelled data set"):
        load_dataset(tmp_path, "val")


@pytest.mark.parametrize(
    ("files", "subdirectory"),
    [
        ({"images/a.jpg": None, "labels/a.txt": YOLO_ROW}, ""),
        ({"images/a.jpg": None, "labels/a.txt": YOLO_ROW}, "images"),
        ({"images/train/a.jpg": None, "labels/train/a.txt": YOLO_ROW}, "images/train"),
        ({"images/train/a.jpg": None, "images/val/b.jpg": None}, ""),
        ({"images/a.jpg": None, "result.json": format_coco()}, "images"),
        ({"train2017/a.jpg": None, "annotations/instances_train2017.json": format_coco()}, "train2017"),
        ({"JPEGImages/a.jpg": None}, ""),
        ({"JPEGImages/a.jpg": None, "Annotations/a.xml": format_voc("no")}, "JPEGImages"),
        ({"a.jpg": None, "a.txt": YOLO_ROW}, ""),
        ({"a.jpg": None, "a.json": '{"shapes": []}'}, ""),
        ({"a.jpg": None, "_annotations.csv": "a.jpg,1,2,3,4"}, ""),
    ],
)
def test_a_labelled_set_is_never_read_as_background(tmp_path, files, subdirectory):
    with pytest.raises(UserError, match="appears to be part of a labelled data set"):
        load_dataset(write_files(tmp_path, files) / subdirectory, "train")


@pytest.mark.parametrize(
    ("write_dataset", "message"),
    [
        (lambda path: write_visdrone(path, "\n1,2,3"), "a.txt:2: expected left"),
        (lambda path: write_visdrone(path, "1,2,x,4,1,4,0,0"), "a.txt:1: expected numbers"),
        (lambda path: write_visdrone(path, "1,2,,4,1,4,1,0"), "a.txt:1: expected numbers"),
        (lambda path: write_visdrone(path, ""), "no labelled objects"),
        (lambda path: write_yolo(path, "2 0.5 0.5 0.1 0.1"), "a.txt:1: class 2"),
        (lambda path: write_yolo(path, "0 40 20 40 20"), "a.txt:1: coordinates must be normalized"),
        (lambda path: write_yolo(path, "0 0.4 0.4 O.1 0.1"), "a.txt:1: expected numbers"),
        (lambda path: write_visdrone(path, "1\t2\t\t4\t1\t4\t1\t0"), "a.txt:1: expected numbers"),
        (lambda path: write_visdrone(path, "1,200;2;3;4;1;4;0;0"), "a.txt:1: the comma in 1,200 is ambiguous"),
        (lambda path: write_yolo(path, "", "train: imgs\nnames: [a]"), "imgs does not exist"),
        (lambda path: write_yolo(path, "", "train: images"), "has no `names`"),
        (lambda path: write_coco(path, annotation={"category_id": 4}), "annotation 1"),
        (lambda path: write_coco(path, categories=[{"id": 9, "name": None}]), "id 9 has name=null"),
        (lambda path: write_coco(path, images=[COCO_IMAGE, COCO_IMAGE | {"file_name": "b.jpg"}]), "id 7 is used twice"),
        (lambda path: write_coco(path, images=[COCO_IMAGE, {"id": 8, "file_name": "day2/a.jpg"}]), "both resolve to"),
        (lambda path: write_coco(path, images=[COCO_IMAGE | {"file_name": "b.jpg"}]), "cannot find the image b.jpg"),
        (lambda path: write_coco(path, images=[COCO_IMAGE | {"width": 200}]), "labelled at 200x50, but is 100x50"),
        (lambda path: write_text(path / "a.json", '{\n"images": }'), "a.json:2"),
        (lambda path: write_voc(path, "<annotation>"), "a.xml is not valid XML"),
        (lambda path: write_voc(path, "<annotations/>"), "a.xml is not Pascal VOC"),
        (lambda path: write_voc(path, format_voc("no", xmin="nan")), "a.xml: object 1 needs"),
        (lambda path: write_voc(path, format_voc("no", size_wh=(50, 100))), "labelled at 50x100"),
        (lambda path: write_voc(path, format_voc("no"), **{"ImageSets/Main/val.txt": "a"}), "has no train.txt"),
        (
            lambda path: write_voc(path, format_voc("no"), **{"ImageSets/Main/train.txt": "b"}),
            "cannot find the image b",
        ),
        (lambda path: path, "is not a labelled data set"),
    ],
)
def test_errors_name_their_cause(tmp_path, write_dataset, message):
    with pytest.raises(UserError, match=message):
        load_dataset(write_dataset(tmp_path), "train")


def test_loading_needs_only_numpy_opencv_pillow_and_pyyaml(tmp_path):
    """A GPU machine for training often has no more than these and PyTorch."""
    blocked = ("av", "lz4", "onnx", "openvino", "rich", "rosbags", "scipy", "simplejpeg", "tifffile", "typer")
    script = f"""
import pathlib, sys
sys.modules.update(dict.fromkeys({blocked}))
from uav_detector.datasets import load_dataset
assert len(load_dataset(pathlib.Path(sys.argv[1]), "train").images) == 2
"""
    subprocess.run([sys.executable, "-c", script, write_yolo(tmp_path)], check=True)


@pytest.mark.parametrize("seed", range(5))
def test_corrupted_labels_are_read_or_refused_with_a_message(tmp_path, seed):
    generator = np.random.default_rng(seed)
    label_paths = {
        write_yolo(tmp_path / "config"): tmp_path / "config/data.yaml",
        write_yolo(tmp_path / "yolo"): tmp_path / "yolo/labels/train/a.txt",
        write_coco(tmp_path / "coco"): tmp_path / "coco/train.json",
        write_voc(tmp_path / "voc", format_voc("no")): tmp_path / "voc/Annotations/a.xml",
        write_visdrone(tmp_path / "visdrone", "20,10,40,20,1,4,0,0"): tmp_path / "visdrone/annotations/a.txt",
    }
    for dataset_path, label_path in label_paths.items():
        original = np.frombuffer(label_path.read_bytes(), np.uint8)
        for _ in range(10):
            corrupted = original.copy()
            corrupted[generator.integers(len(original))] = generator.choice(list(b'\0\n\xff ",-.09:;[]e{'))
            label_path.write_bytes(corrupted.tobytes())
            with contextlib.suppress(UserError):
                for image in load_dataset(dataset_path, "train").images:
                    assert np.isfinite(image.xyxy).all()
                    assert (image.xyxy[:, 2:] >= image.xyxy[:, :2]).all()
