"""The calibration of a boosted classifier's scores, inside the graph."""

from committee.core.rules.calibration import KEPT_DISTANCE, TIE_BREAK, ScoreCalibration
from committee.interop.onnx.graph import Tensor, apply, gather, hstack


def calibrated_probabilities(calibration: ScoreCalibration, raw: Tensor, width: int) -> Tensor:
    """As `ScoreCalibration.apply`, of a raw score that has so many columns."""
    scores = hstack(raw * 0.0, raw) if width == 1 else raw
    labels = scores.argmax()
    distances = (scores - scores.reduce("Max")) * calibration.scale
    log_odds = distances + apply("Sub", calibration.bias, gather(calibration.bias, labels))
    held_down = apply("Min", log_odds, distances * KEPT_DISTANCE - TIE_BREAK)
    return (held_down * (1.0 - labels.one_hot(len(calibration.bias)))).softmax()
