"""What a model decides for each row, which need not be the class of its top score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from mlflow_autoeval.data.names import label_name
from mlflow_autoeval.errors import AutoEvalError, listing
from mlflow_autoeval.tasks.classification.scores import ScoreReading

TIE = 4e-6  # a single-precision 0.7 is below 0.7, yet reaches a threshold of 0.7


@dataclass(frozen=True)
class DecisionRule:
    """Of two classes, `positive` is decided from the log-odds `cut`.

    With no cut, the model's own decisions hold, or else its top score.
    """

    positive: int = 1
    cut: float | None = None

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        reading: ScoreReading,
        threshold: float | None,
        pos_label: str | None,
        *,
        gives_margins: bool = False,
    ) -> "DecisionRule":
        if (threshold is not None or pos_label is not None) and len(classes) != 2:
            raise AutoEvalError(
                f"threshold and pos_label apply to two classes; the model has {len(classes)}."
            )
        positive = 1 if pos_label is None else positive_class(pos_label, classes)
        cut = None if threshold is None else log_odds_of(threshold, reading.scale, gives_margins)
        return cls(positive, cut)

    def by_scores(self, log_probs: np.ndarray) -> np.ndarray:
        if self.cut is None:
            return log_probs.argmax(axis=1)
        return np.where(self.margins(log_probs) >= -TIE, self.positive, 1 - self.positive)

    def margins(self, log_probs: np.ndarray) -> np.ndarray:
        """How far each row is from another decision. It is negative below a cut."""
        if self.cut is None:
            return np.ptp(np.sort(log_probs)[:, -2:], axis=1)
        return log_probs[:, self.positive] - log_probs[:, 1 - self.positive] - self.cut

    def imitating(self, log_probs: np.ndarray, decided: np.ndarray) -> "DecisionRule":
        """The cut that decides as many rows positive as a log did, for use on shifted scores."""
        if log_probs.shape[1] != 2:
            return self
        odds = np.sort(DecisionRule(self.positive, 0).margins(log_probs))
        negatives = int(np.count_nonzero(decided != self.positive))
        around = np.pad(odds, 1, constant_values=(odds[0] - 1, odds[-1] + 1))
        return DecisionRule(self.positive, float(around[negatives : negatives + 2].mean()))


def positive_class(pos_label: str, classes: Sequence[str]) -> int:
    if label_name(pos_label) not in classes:
        raise AutoEvalError(
            f"pos_label {pos_label!r} is not one of the classes {listing(classes)}."
        )
    return list(classes).index(label_name(pos_label))


def log_odds_of(threshold: float, scale: str, gives_margins: bool) -> float:
    """A threshold is in the scores' own scale, but for logits, which users turn into chances."""
    if scale == "logits":
        return threshold if gives_margins or not 0 < threshold < 1 else float(logit(threshold))
    lowest, whole = (1, 100) if scale == "percentages" else (0, 1)
    if not lowest < threshold < whole:
        raise AutoEvalError(
            f"The scores are {scale}, so threshold must be between {lowest} and {whole}, "
            f"not {threshold:g}."
        )
    return float(logit(threshold / whole))
