"""Each label's chance on damaged inputs, as networks learn it from the meta-sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from mlflow_autoeval.data.outputs import LABEL_LOGITS, REALIGNED, Labelled, Outputs
from mlflow_autoeval.estimators.dal import network, settings
from mlflow_autoeval.estimators.dal.drift import InputSummary, newness
from mlflow_autoeval.estimators.dal.label_calibration import LabelCalibration
from mlflow_autoeval.estimators.dal.network import Network

_CELLS_OF_A_SET = 1000
_MEMBERS = 4
_BASELINE_GROUPS = 50
_GROUP_SIGNALS = 4


@dataclass(frozen=True)
class LabelDamage:
    """Rows are judged in groups of the meta-sets' size, so that a batch's own cannot bias them.

    `usual_offset` is how far such a group of the reference lies from the whole.
    """

    calibration: LabelCalibration
    inputs: InputSummary
    group_rows: int
    usual_offset: float = 0
    ensemble: Network | None = None

    @classmethod
    def fit(cls, reference: Labelled, sets: Sequence[Labelled], seed: int) -> "LabelDamage":
        found = cls(
            LabelCalibration.fit(reference), InputSummary.fit(reference.outputs), len(sets[0])
        )
        first = reference.outputs.take(slice(_BASELINE_GROUPS * found.group_rows))
        found = replace(found, usual_offset=found._offset(first))
        return replace(found, ensemble=found._trained(sets, np.random.default_rng(seed)))

    def drift(self, sample: Outputs) -> float:
        return newness(self._offset(sample) - self.usual_offset)

    def chances(self, sample: Outputs) -> np.ndarray:
        assert self.ensemble is not None
        cells = np.vstack([self._signals(group) for group in self._groups(sample)])
        return self.ensemble.predict_proba(cells).mean(axis=0).reshape(len(sample), -1)

    def _groups(self, outputs: Outputs) -> list[Outputs]:
        count = max(1, round(len(outputs) / self.group_rows))
        return [outputs.take(rows) for rows in np.array_split(np.arange(len(outputs)), count)]

    def _offset(self, outputs: Outputs) -> float:
        return float(np.mean([self.inputs.squared_gaps(g).sum() for g in self._groups(outputs)]))

    def _signals(self, group: Outputs) -> np.ndarray:
        """A row for each cell: its own signals, its label's in this group, and the group's."""
        rates = self.calibration.rates
        log_odds = self.calibration.log_odds(group)
        chances = expit(log_odds)
        realigned = group.arrays.get(REALIGNED, group.arrays[LABEL_LOGITS])
        realigned = self.calibration.log_odds(Outputs({LABEL_LOGITS: realigned}))
        signals = [
            log_odds,
            chances,
            realigned,
            expit(realigned),
            logit(rates),
            np.log((chances.sum(axis=0) + 1) / (len(group) * rates + 1)),
            np.log(chances.sum() / (len(group) * rates.sum())),
            np.sum(chances * (1 - chances)) / chances.sum(),
            np.abs(expit(realigned) - chances).sum() / chances.sum(),
            self.drift(group),
        ]
        stacked = np.stack(np.broadcast_arrays(*signals), axis=-1, dtype=np.float32)
        return stacked.reshape(chances.size, -1)

    def _trained(self, sets: Sequence[Labelled], rng: np.random.Generator) -> Network:
        cells = []
        outcomes = []
        for each in sets:
            kept = rng.permutation(each.targets.size)[:_CELLS_OF_A_SET]
            cells.append(self._signals(each.outputs)[kept])
            outcomes.append(each.targets.ravel()[kept])
        signals = np.vstack(cells)
        # Most cells are plain negatives. Drawing by a signal does not bias the chances given it.
        weights = np.sqrt(signals[:, 1], dtype=float) + 0.02
        of_group = np.arange(signals.shape[1]) >= signals.shape[1] - _GROUP_SIGNALS
        return network.train(
            signals,
            np.concatenate(outcomes, dtype=np.float32),
            1,
            settings.MEMBER,
            rng,
            row_weights=np.tile(weights, (_MEMBERS, 1)),
            input_noise=np.where(of_group, settings.GROUP_SIGNAL_NOISE, 0).astype(np.float32),
        )
