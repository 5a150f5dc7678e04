"""Speeds from a parabola fitted to each object's positions, one second before and after."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uav_detector.counting.objects import CountedObject
from uav_detector.counting.observations import Observations

HALF_WINDOW_S = 1.001
_MAX_HALF_WINDOW_S = 5.0  # at low frame rates the window widens to include the adjacent frames
_MIN_TIME_STD_S = 0.2  # of the fitted samples: about 0.7 s of track
_CURVATURE_PENALTY = 0.02  # (0.14 m of position noise / (2 m/s² / 2))²: short tracks fit nearly a straight line


class TrajectoryFrame(NamedTuple):
    """One frame's objects. Speeds are NaN without ground positions, and on very short tracks."""

    time_s: float
    objects: list[CountedObject]
    observations: Observations
    speeds_m_s: np.ndarray


class _Samples(NamedTuple):
    times_s: np.ndarray
    serial_numbers: np.ndarray
    points: np.ndarray


class SpeedEstimator:
    """Returns each frame once the window after it has been added."""

    def __init__(self) -> None:
        self._pending: deque[tuple[float, list[CountedObject], Observations]] = deque()
        self._window: deque[tuple[float, _Samples]] = deque()
        self._half_window_s = HALF_WINDOW_S

    def add_frame(self, time_s: float, objects: list[CountedObject], observations: Observations) -> None:
        self._pending.append((time_s, objects, observations))
        # The centre of a box that the image's edge cuts moves at half the object's speed.
        usable = np.isfinite(observations.ground_points) & ~observations.truncated
        if usable.any():
            serial_numbers = np.array([one.serial_number for one in objects])[usable]
            samples = _Samples(np.full(len(serial_numbers), time_s), serial_numbers, observations.ground_points[usable])
            self._window.append((time_s, samples))

    def pop_frames(self, now_s: float) -> Iterator[TrajectoryFrame]:
        if self._pending and math.isfinite(now_s):
            self._half_window_s = min(max(1.1 * (now_s - self._pending[-1][0]), HALF_WINDOW_S), _MAX_HALF_WINDOW_S)
        while self._pending and self._pending[0][0] < now_s - self._half_window_s:
            time_s, objects, observations = self._pending.popleft()
            while self._window and self._window[0][0] < time_s - self._half_window_s:
                self._window.popleft()
            yield TrajectoryFrame(time_s, objects, observations, self._fit_speeds(time_s, objects))

    def _fit_speeds(self, time_s: float, objects: list[CountedObject]) -> np.ndarray:
        window = [samples for sample_time_s, samples in self._window if sample_time_s <= time_s + self._half_window_s]
        if not window or not objects:
            return np.full(len(objects), np.nan)
        times_s, serial_numbers, points = map(np.concatenate, zip(*window, strict=True))
        times_s = times_s - time_s
        requested = np.array([one.serial_number for one in objects])
        order = np.argsort(requested)
        rows = order[np.searchsorted(requested, serial_numbers, sorter=order).clip(max=len(order) - 1)]
        rows[requested[rows] != serial_numbers] = len(objects)

        def compute_sums(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(rows, values, len(objects) + 1)

        counts = np.maximum(compute_sums(None), 1)
        mean_times_s = compute_sums(times_s) / counts
        times_s -= mean_times_s[rows]
        squares = compute_sums(times_s**2)
        squares[squares < counts * _MIN_TIME_STD_S**2] = np.nan
        # At a track's end the window is one-sided, so a line alone would give an earlier or later speed.
        skews = compute_sums(times_s**3) / squares
        quadratic = times_s**2 - skews[rows] * times_s - (squares / counts)[rows]  # orthogonal to 1 and times_s
        gains = (-2 * mean_times_s - skews) / (compute_sums(quadratic**2) + _CURVATURE_PENALTY)
        weights = times_s / squares[rows] + gains[rows] * quadratic
        speeds = np.hypot(compute_sums(weights * points.real), compute_sums(weights * points.imag))
        return np.where(np.isnan(squares), np.nan, speeds)[:-1]
