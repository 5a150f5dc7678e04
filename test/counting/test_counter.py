import tracemalloc

import numpy as np
import pytest

from uav_detector import Detections
from uav_detector.counting import CountingGeometry, Line, TrafficCounter, Zone
from uav_detector.detection.result import Header
from uav_detector.ground.stage import GroundStage
from uav_detector.ground.telemetry.camera_models import build_equivalent_lens, build_pose
from uav_detector.ground.view import CameraView
from uav_detector.settings.ground import GroundSettings

CLASS_NAMES = ("car", "van")
IMAGE_WH = (1000, 600)
GATE = Line("gate", [(500, 100), (500, 500)], "pixels")


def make_square(name, x, y, units="pixels", radius=60):
    return Zone(name, np.array([x, y]) + radius * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), units)


def make_detections(*objects):
    """Each object is track id, class id, x and y."""
    rows = np.array(objects, np.float32).reshape(-1, 4)
    xyxy = np.hstack([rows[:, 2:] - 15, rows[:, 2:] + 15])
    return Detections(xyxy, np.full(len(rows), 0.8, np.float32), rows[:, 1].astype(np.int32), rows[:, 0].astype(int))


def count_frames(frames, *shapes):
    counter = TrafficCounter(CountingGeometry(shapes or [GATE]), CLASS_NAMES)
    for index, objects in enumerate(frames):
        counter.update(index * 10**8, make_detections(*objects), IMAGE_WH)
    counter.finish()
    return counter.get_totals()


def make_track(xs, y=300, track_id=1, class_id=0):
    return [[(track_id, class_id, x, y)] for x in xs]


def test_each_direction_counts_once_however_often_an_object_crosses():
    xs = [*range(400, 600, 10), *range(600, 400, -10)] * 3
    assert count_frames(make_track(xs)) == {("gate", "right", "car"): 1, ("gate", "left", "car"): 1}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("end_x", "expected"), [(600, {("gate", "right", "car"): 1}), (400, {})])
def test_an_object_that_stops_and_jitters_on_the_line_counts_only_if_it_continues(seed, end_x, expected):
    jitter = 500 + np.random.default_rng(seed).uniform(-8, 8, 300)
    assert count_frames(make_track([*range(400, 500, 10), *jitter, *np.linspace(500, end_x, 10)])) == expected


def test_an_object_parked_on_the_line_is_not_counted():
    assert count_frames(make_track(500 + np.random.default_rng(0).uniform(-8, 8, 200))) == {}


def test_an_object_that_passes_beyond_the_end_of_the_line_is_not_counted():
    assert count_frames(make_track(range(400, 600, 10), y=540)) == {}


def test_the_class_is_voted_over_the_whole_track():
    frames = make_track(range(480, 530, 10)) + make_track(range(530, 700, 10), class_id=1)
    assert count_frames(frames) == {("gate", "right", "van"): 1}


def test_a_track_that_breaks_at_the_line_counts_once():
    frames = make_track(range(300, 480, 10)) + [[]] * 5 + make_track(range(530, 700, 10), track_id=2)
    assert count_frames(frames) == {("gate", "right", "car"): 1}


def test_a_new_track_behind_a_lost_one_is_another_object():
    frames = make_track(range(400, 600, 10)) + make_track(range(400, 600, 10), track_id=2)
    assert count_frames(frames) == {("gate", "right", "car"): 2}


def test_boxes_without_a_track_are_ignored():
    assert count_frames(make_track(range(400, 600, 10), track_id=-1)) == {}


def test_a_pair_of_zones_gives_one_movement():
    frames = make_track(range(200, 500, 10)) + [[(1, 0, 500, y)] for y in range(300, 520, 10)]
    totals = count_frames(frames, make_square("A", 200, 300), make_square("B", 500, 500), make_square("C", 800, 300))
    assert totals == {("A", "inside", "car"): 1, ("B", "inside", "car"): 1, ("A -> B", "movement", "car"): 1}


def test_jitter_between_adjacent_zones_is_no_movement():
    frames = make_track(500 + np.random.default_rng(0).uniform(-8, 8, 100))
    totals = count_frames(frames, make_square("A", 440, 300), make_square("B", 560, 300))
    assert {direction for _, direction, _ in totals} == {"inside"}


def test_occupancy_and_running_totals_are_available_before_the_end():
    counter = TrafficCounter(CountingGeometry([GATE, make_square("A", 600, 300)]), CLASS_NAMES)
    for index, objects in enumerate(make_track(range(400, 600, 10))):
        counter.update(index * 10**8, make_detections(*objects), IMAGE_WH)
    assert counter.get_totals() == {("gate", "right", "car"): 1, ("A", "inside", "car"): 1}
    assert counter.get_occupancy() == {("A", "car"): 1}


def test_a_recording_that_restarts_is_counted_again_without_a_crossing_at_the_jump():
    counter = TrafficCounter(CountingGeometry([GATE]), CLASS_NAMES)
    for index, objects in [*enumerate(make_track(range(400, 600, 10)))] * 2:
        counter.update(index * 10**8, make_detections(*objects), IMAGE_WH)
    assert counter.get_totals() == {("gate", "right", "car"): 2}


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (Line("far", [(2000, 0), (2000, 500)], "pixels"), "outside every frame"),
        (Line("far", [(0, 0), (0, 5)], "metres"), "no frame has ground positions"),
    ],
)
def test_a_shape_that_no_frame_shows_is_reported(shape, cause):
    counter = TrafficCounter(CountingGeometry([GATE, shape, make_square("all", 500, 300, radius=900)]), CLASS_NAMES)
    assert counter.update(0, make_detections(), IMAGE_WH).observed_shapes == ("gate", "all")
    (warning,) = counter.get_warnings()
    assert "'far'" in warning
    assert cause in warning


@pytest.mark.parametrize("rate_hz", [0.5, 1, 3, 10, 30])
def test_speed_is_smoothed_and_assigned_to_the_crossing(rate_hz):
    counter = TrafficCounter(CountingGeometry([Line("gate", [(0, -9), (0, 9)], "metres")]), CLASS_NAMES)
    random = np.random.default_rng(0)
    for time_s in np.arange(0, 8, 1 / rate_hz):
        xy = np.array([[12 * time_s - 45, 0]]) + random.normal(0, 0.1, 2)
        counter.update_objects(round(time_s * 1e9), [7], [0], [0.9], xy, [3.0])
    (counted,) = counter.finish().objects
    assert list(counted.passages) == [("gate", "east")]
    assert counted.passages["gate", "east"].speed_m_s == pytest.approx(12, abs=0.2)


def test_speed_of_a_braking_vehicle_is_right_at_both_ends_of_its_track():
    counter, frames = TrafficCounter(None, CLASS_NAMES), []
    for time_s in np.arange(0, 4, 1 / 30):
        xy = [[5000 + 14 * time_s - 1.25 * time_s**2, 0]]
        frames += counter.update_objects(round(time_s * 1e9), [7], [0], [0.9], xy, [3.0]).frames
    frames += counter.finish().frames
    assert len(frames) == 120
    for frame in frames:
        assert frame.speeds_m_s[0] == pytest.approx(14 - 2.5 * frame.time_s, abs=0.2)


def test_the_overlay_shows_the_line_and_changes_with_the_total():
    counter = TrafficCounter(CountingGeometry([GATE]), CLASS_NAMES)
    before, after = np.zeros((2, 300, 500, 3), np.uint8)
    counter.draw(before, source_wh=IMAGE_WH)
    for index, objects in enumerate(make_track(range(400, 600, 10))):
        counter.update(index * 10**8, make_detections(*objects), IMAGE_WH)
    counter.draw(after, source_wh=IMAGE_WH)
    assert (before[60:240, 250, 2] > 200).all()
    assert not before[260:].any()
    assert (before != after)[:50].any()


@pytest.mark.one_interpreter
def test_memory_does_not_grow_with_the_number_of_objects():
    counter, sizes = TrafficCounter(CountingGeometry([GATE]), CLASS_NAMES), []
    tracemalloc.start()
    try:
        for index in range(600):
            objects = [(index // 4 * 4 + lane, 0, 410 + 60 * (index % 4), 150 + 100 * lane) for lane in range(4)]
            counter.update(index * 5 * 10**8, make_detections(*objects), IMAGE_WH)
            if index in (99, 599):
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert counter.get_totals().total() == 600
    assert sizes[1] - sizes[0] < 50_000


def test_a_line_is_not_observed_once_the_drone_has_flown_away():
    counter = TrafficCounter(CountingGeometry([Line("gate", [(0, -9), (0, 9)], "metres")]), CLASS_NAMES)
    stage, observed = GroundStage(GroundSettings(ground_height=0), CLASS_NAMES), []
    for seconds, east_m in enumerate([500, 0, 20, 500]):
        view = CameraView(build_equivalent_lens(IMAGE_WH, 24), build_pose(np.array([east_m, 0, 70]), 0, -90, 0))
        stage.add_frame(Header(seconds * 10**9, ""), make_detections(), lambda view=view: view)
        (positions,) = stage.pop_completed()
        observed.append(counter.update(seconds * 10**9, positions.detections, IMAGE_WH, positions).observed_shapes)
    assert (observed, counter.get_warnings()) == ([(), ("gate",), ("gate",), ()], [])
