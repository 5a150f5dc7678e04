"""AP50 against camera-to-consumer latency, for each bundled model at three sizes, beside the peer."""

import os
from pathlib import Path

import report
from cases import Assets, Case
from matplotlib.figure import Figure
from nodes import OURS, get_cpu_precision, measure_nodes

from uav_detector import Detector
from uav_detector.datasets import load_dataset
from uav_detector.detection.model import load_model
from uav_detector.evaluation import PROTOCOL, evaluate

THERMAL_MODEL = "kestrel-n-thermal"
SIZES = {
    "kestrel-n": (0.41, 0.74, 1.3),
    "yolo11n-dc": (0.23, 0.41, 0.74),
    THERMAL_MODEL: (0.33, 0.5, 0.74),
}


def compare_models(assets: Assets, peer: str, data: tuple[Path, Path], rounds: int, plot_path: Path) -> None:
    """`data` has the colour and the thermal validation set. Each precision is one run, with the peer in it."""
    report.print_heading("precision", "model", "megapixels", "AP50", "median ms", "against the peer")
    figure = Figure((11, 7.4), layout="constrained")
    for row, precision in zip(figure.subplots(2, 2, width_ratios=(3, 2)), ("float", "int8"), strict=True):
        models = [model for model in SIZES if precision == "float" or load_model(model).activation_ranges]
        cases = [Case(model=model, megapixels=size, precision=precision) for model in models for size in SIZES[model]]
        scores = [compute_ap50(case, data[case.model == THERMAL_MODEL]) for case in cases]
        sides = [(peer, Case(precision=precision)), *((OURS, case) for case in cases)]
        peer_ms, *latencies_ms = (measurement.median_ms for measurement in measure_nodes(sides, assets, rounds))
        report.print_row(
            precision, f"Ultralytics on {peer}", "{}x{}".format(*assets.input_wh), "", f"{peer_ms:.1f}", ""
        )
        for case, ms, ap50 in zip(cases, latencies_ms, scores, strict=True):
            report.print_row(precision, case.model, case.megapixels, f"{ap50:.3f}", f"{ms:.1f}", f"{peer_ms / ms:.2f}×")
            row[int(case.model == THERMAL_MODEL)].annotate(
                f"{case.megapixels:g}", (ms, ap50), (5, -11), textcoords="offset points", size=8
            )
        for index, model in enumerate(models):
            points = slice(3 * index, 3 * index + 3)
            colour = f"C{list(SIZES).index(model)}"
            row[int(model == THERMAL_MODEL)].plot(latencies_ms[points], scores[points], "o-", c=colour, label=model)
        for axes, images in zip(row, ("colour", "thermal"), strict=True):
            axes.axvline(peer_ms, color="grey", linestyle="--", label="Ultralytics node, YOLO11n")
            title = f"{images} images, {'INT8' if precision == 'int8' else 'floating point'} on both sides"
            axes.set(title=title, xlabel="ms, camera to consumer (labels: megapixels)", ylabel="AP50", xlim=0)
            axes.margins(0.12)
            axes.grid(alpha=0.3)
            axes.legend(loc="lower right")
    figure.savefig(plot_path, dpi=90)


def compute_ap50(case: Case, data: Path) -> float:
    """Cached by the model's content, since it takes longer than the timing."""
    key = f"{load_model(case.model).sha256[:12]}-{case.megapixels}-{case.precision}-{data.name}"
    if not (path := Path(os.environ["PEER_CACHE"], f"ap50-{key}")).exists():
        settings = {"model": case.model, "megapixels": case.megapixels, "cpu_precision": get_cpu_precision(case)}
        with Detector(**settings, **PROTOCOL) as detector:
            path.write_text(str(evaluate(detector, load_dataset(data, "val")).ap50))
    return float(path.read_text())
