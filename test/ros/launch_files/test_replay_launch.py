"""replay.launch.py, with the real node and the real player."""

import functools
import itertools
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from rclpy.qos import DurabilityPolicy, HistoryPolicy, ReliabilityPolicy
from rclpy.serialization import serialize_message
from ros.harness import get_stamp_ns, make_header, make_image, read_bag, wait_until
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from uav_detector.imaging.image_io import read_image
from uav_detector.messages.types import DETECTIONS_2D, IMAGE, STRING
from uav_detector.recordings.bags.writer import BagWriter
from uav_detector.recordings.replay import replay
from uav_detector.simulation.flight import SimulatedFlight

ROOT = Path(__file__).parents[3]
SETTINGS = {"backend": "cpu", "megapixels": 0.1, "confidence": 0.05}
START_NS, STEP_NS = 1_700_000_000 * 10**9, 10**6  # a thousand frames a second, which no node keeps up with
DETECTIONS = "/uav_detector/detections"


@pytest.fixture
def launch(launch_replay):
    return functools.partial(launch_replay, **SETTINGS)


def write_frames(bag, topic, messages, step_ns=STEP_NS):
    for index, message in enumerate(messages):
        message.header = make_header(START_NS + index * step_ns)
        bag.write(topic, IMAGE, get_stamp_ns(message), serialize_message(message))


def test_the_node_replay_and_detect_agree_on_real_images(launch, peer, val_images, tmp_path):
    flight = tmp_path / "vol d'été #1"
    # The bag lasts 4 s, since the player does not wait for other listeners, whose discovery is slow under load.
    step_ns = 5 * 10**8
    with BagWriter(flight) as bag:
        images = [make_image(read_image(path)[:540, :960]) for path in val_images[::12]]
        write_frames(bag, "/down/image", images, step_ns)
        bag.write(DETECTIONS, DETECTIONS_2D, START_NS, serialize_message(Detection2DArray()))
        for step, topic in itertools.product(range(9), ("/command", "/note")):
            bag.write(topic, STRING, START_NS + step * step_ns, serialize_message(String(data=topic)))
    commands, notes = peer.subscribe(String, "/command"), peer.subscribe(String, "/note")

    launched = launch(bag=flight, output=tmp_path / "live", extra_topics="note")
    replay(flight, tmp_path / "offline", **SETTINGS)
    flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
    printed = subprocess.check_output(["uav-detector", "detect", flight, "--json", "-", *flags], text=True)
    status, log = launched.finish()

    assert status == 0
    assert "9 of 9 frames answered" in log and not re.search(r"\[ERROR\](?!.*overloaded)", log)
    assert ({note.data for note in notes}, commands) == ({"/note"}, [])
    live, offline = read_bag(tmp_path / "live"), read_bag(tmp_path / "offline")
    assert [get_stamp_ns(result) for result in live[DETECTIONS]] == [START_NS + index * step_ns for index in range(9)]
    assert live[DETECTIONS] == offline[DETECTIONS]
    assert sum(len(result.detections) for result in live[DETECTIONS]) > 20
    assert live["/uav_detector/vision_info"][0].method == offline["/uav_detector/vision_info"][0].method
    assert json.loads(offline["/uav_detector/run_info"][0].data)["backend"] == "cpu"
    for result, line in zip(live[DETECTIONS], printed.splitlines(), strict=True):
        for box, written in zip(result.detections, json.loads(line)["detections"], strict=True):
            centre = np.array([box.bbox.center.position.x, box.bbox.center.position.y])
            half = np.array([box.bbox.size_x, box.bbox.size_y]) / 2
            assert written["class"] == box.results[0].hypothesis.class_id
            assert written["score"] == pytest.approx(box.results[0].hypothesis.score, abs=1e-3)
            assert written["xyxy"] == pytest.approx([*(centre - half), *(centre + half)], abs=0.06)


@pytest.mark.one_distro
def test_tracks_and_positions_are_those_of_replay(launch, tmp_path):
    SimulatedFlight(frames=8, size_wh=(480, 270)).write_bag(tmp_path / "flight")
    settings = {"confidence": 0.01, "tracking": True, "ground.enabled": True, "ground.height": 0}
    launched = launch(bag=tmp_path / "flight", output=tmp_path / "live.mcap", namespace="uav1", rate=0, **settings)
    replay(tmp_path / "flight", tmp_path / "offline", **SETTINGS | settings)

    assert launched.finish()[0] == 0
    live, offline = read_bag(tmp_path / "live.mcap"), read_bag(tmp_path / "offline")
    for topic in (DETECTIONS, f"{DETECTIONS}_3d"):
        assert len(offline[topic]) == 8
        assert live[f"/uav1{topic}"] == offline[topic]
    assert live["/uav1/uav_detector/targets"][-1] == offline["/uav_detector/targets"][-1]


@pytest.mark.one_distro
def test_a_bad_frame_fails_the_run_and_the_others_have_results(launch, scene, tmp_path):
    with BagWriter(tmp_path / "flight") as bag:
        write_frames(
            bag,
            "/front",
            [make_image(scene), make_image(scene, "jpeg2000"), make_image(scene), make_image(scene, step=1)],
        )
        write_frames(bag, "/down", [make_image(scene)] * 3)
    cameras = {"cameras": "front,down", "front.image_topic": "/front", "down.image_topic": "/down"}

    status, log = launch(bag=tmp_path / "flight", output=tmp_path / "live", **cameras).finish()

    assert status != 0
    assert "5 of 7 frames answered" in log
    live = read_bag(tmp_path / "live")
    assert [get_stamp_ns(result) - START_NS for result in live["/uav_detector/front/detections"]] == [0, 2 * STEP_NS]
    assert len(live["/uav_detector/down/detections"]) == 3


@pytest.mark.one_distro
def test_an_interrupted_run_leaves_a_whole_bag(launch, peer, scene, tmp_path):
    with BagWriter(tmp_path / "flight") as bag:
        write_frames(bag, "/image", [make_image(scene[:64, :64])] * 1000, step_ns=2 * 10**8)
    results = peer.subscribe(Detection2DArray, "/stopped/uav_detector/detections")
    launched = launch(bag=tmp_path / "flight", output=tmp_path / "live", namespace="stopped", ahead=1)
    wait_until(lambda: len(results) >= 2)

    launched.send_signal(signal.SIGINT)

    assert "interrupted before the end of the bag" in launched.finish()[1]
    assert (tmp_path / "live/metadata.yaml").is_file()
    assert read_bag(tmp_path / "live")[f"/stopped{DETECTIONS}"]


@pytest.mark.one_distro
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "taken.mcap"}, "taken.mcap exists already; give overwrite:=true"),
        ({"ouput": "new"}, "did you mean 'output'"),
        ({"rate": "-1"}, "rate: '-1' must be from 0 to 1000"),
        ({"model": "taken.mcap", "output": "taken.mcap", "overwrite": True}, "taken.mcap is part of the input"),
        ({"model": "flight/metadata.yaml", "output": "taken.mcap", "overwrite": True}, "is not an ONNX file"),
    ],
)
def test_a_user_error_is_named_and_costs_no_earlier_result(launch, scene, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with BagWriter("flight") as bag:
        write_frames(bag, "/image", [make_image(scene)])
    with BagWriter("taken.mcap") as bag:
        bag.write(DETECTIONS, DETECTIONS_2D, START_NS, serialize_message(Detection2DArray()))
    earlier = Path("taken.mcap").read_bytes()

    status, log = launch(**{"bag": "flight"} | arguments).finish()

    assert status != 0
    assert message in log
    assert "Traceback" not in log
    assert Path("taken.mcap").read_bytes() == earlier


def test_the_overrides_for_ros2_bag_play_name_policies_that_ros_knows():
    overrides = yaml.safe_load((ROOT / "config/bag_play_qos.yaml").read_text())
    for policies in (overrides["/camera/image_raw"], overrides["/camera/image_raw/compressed"]):
        assert ReliabilityPolicy.get_from_short_key(policies["reliability"]) == ReliabilityPolicy.RELIABLE
        assert DurabilityPolicy.get_from_short_key(policies["durability"]) == DurabilityPolicy.VOLATILE
        assert HistoryPolicy.get_from_short_key(policies["history"]) == HistoryPolicy.KEEP_LAST


@pytest.mark.one_distro
@pytest.mark.parametrize("name", ["detector.launch.py", "replay.launch.py"])
def test_launch_files_need_nothing_from_pip(name):
    """`ros2 launch` runs in the system's Python, also where the package was built in a virtual environment."""
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script, ROOT / "launch" / name], text=True).split()
    assert not {"av", "cv2", "lz4", "onnx", "openvino", "rich", "rosbags", "typer"} & set(imported)


@pytest.mark.one_distro
@pytest.mark.parametrize("rmw", ["rmw_fastrtps_cpp", "rmw_cyclonedds_cpp"])
def test_a_truncated_message_fails_the_run_and_gives_no_result(launch, scene, tmp_path, rmw):
    with BagWriter(tmp_path / "flight") as bag:
        for index, size in enumerate([None, 200, None, 200]):
            cdr = serialize_message(make_image(scene, header=make_header(START_NS + index)))
            bag.write("/image", IMAGE, START_NS + index, cdr[:size])

    environment = {"RMW_IMPLEMENTATION": rmw, "ROS_DOMAIN_ID": "100"}
    status, log = launch(environment, bag=tmp_path / "flight", output=tmp_path / "live", ahead=1).finish()

    assert (status, "2 of 4 frames answered" in log) == (1, True)
    assert [get_stamp_ns(result) - START_NS for result in read_bag(tmp_path / "live")[DETECTIONS]] == [0, 2]
