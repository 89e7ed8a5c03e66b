"""The examples of docs/architecture.md, each added by its one line and used as a user would."""

import sys
from dataclasses import dataclass
from types import ModuleType

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.outputs import PREDICTIONS, Outputs
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.evaluator_names import EVALUATORS
from mlflow_autoeval.modalities import registry as modalities
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.measuring import measure, prepare_passes
from mlflow_autoeval.pipeline.reference import prepare_reference
from mlflow_autoeval.tasks import registry as tasks
from mlflow_autoeval.tasks.metric import Metric
from mlflow_autoeval.tasks.task import Task
from plugin_tests import support
from plugin_tests.support import QUICK
from plugin_tests.test_docs import python_blocks

pytestmark = pytest.mark.usefixtures("store")


@pytest.fixture
def examples(monkeypatch):
    module = ModuleType("architecture")
    monkeypatch.setitem(sys.modules, "architecture", module)
    exec(python_blocks("docs/architecture.md"), vars(module))
    return module


def test_a_metric_gets_its_reference_actual_and_estimated_value(examples, pipeline, table):
    options = {"reference": table.reference, "metrics": [examples.Matthews()], **QUICK}
    found = support.evaluate(pipeline, table.new, targets="label", **options)
    for key, rows in (("reference_mcc", table.reference), ("actual_mcc", table.new)):
        assert found[key] == pytest.approx(matthews_corrcoef(rows.label, pipeline.predict(rows)))
    assert found["estimated_mcc"] == pytest.approx(found["actual_mcc"], abs=0.08)
    assert found["mcc_lower"] < found["estimated_mcc"] < found["mcc_upper"]


def test_a_task_and_its_estimator_are_monitored_gated_and_backtested(examples, monkeypatch):
    monkeypatch.setattr(tasks, "TASKS", [examples.Bearing, *tasks.TASKS])
    monkeypatch.setitem(EVALUATORS, "bootstrap", "architecture:Bootstrap")
    rng = np.random.default_rng(0)
    winds = pd.DataFrame({"vane": rng.uniform(0, 360, 1800)})
    errors = rng.normal(0, np.repeat([10, 10, 30], 600))
    winds["label"] = (winds.vane + errors) % 360

    def bearing(frame):
        return frame.vane.fillna(0).to_numpy()

    autoeval.log_reference(bearing, winds[:600], task="bearing")
    options = {"evaluators": ["bootstrap"], **QUICK}
    timeline = autoeval.monitor(bearing, winds[600:], size=600, labels="label", **options)
    truths = np.abs(errors[600:]).reshape(2, -1).mean(axis=1)
    estimate = timeline.estimated_angular_error[0]
    assert list(timeline.actual_angular_error) == pytest.approx(truths)
    assert estimate == pytest.approx(truths[0], rel=0.1)
    assert list(timeline.gate) == ["pass", "fail"]
    note = support.note(timeline.attrs["run_id"])
    assert "estimated angular error" in note and "is above the limit of" in note
    page = mlflow.artifacts.load_text(
        f"runs:/{timeline.attrs['run_id']}/batches/0001/bootstrap_report.html"
    )
    assert "Angular error has risen" in page and "ccuracy" not in page
    ranking = autoeval.backtest(bearing, {"calm": winds[600:1200]}, **options)
    assert ranking.rmse[0] == pytest.approx(abs(estimate - truths[0]))
    with pytest.raises(autoeval.AutoEvalError, match=r"'dal' is for classification.*bootstrap"):
        autoeval.fit_regressor(bearing, **QUICK)


def tones(rows, hiss, seed):
    rng = np.random.default_rng(seed)
    pitches = rng.integers(3, size=rows)
    waves = 0.1 * np.sin(2 * np.pi * np.outer(pitches + 1, np.arange(32)) / 32)
    return (2**15 * rng.normal(waves, hiss).clip(-0.99, 0.99)).astype(np.int16), pitches


def test_a_kind_of_input_is_stored_fitted_and_estimated(examples, monkeypatch):
    monkeypatch.setattr(modalities, "MODALITIES", [examples.Sound(), *modalities.MODALITIES])

    def pitch(waves):
        return waves @ np.sin(2 * np.pi * np.outer(np.arange(32), [1, 2, 3]) / 32)

    uri = autoeval.log_reference(pitch, *tones(1000, 0.12, 0))
    waves, pitches = tones(1000, 0.3, 1)
    found = support.evaluate(pitch, waves, targets=pitches, reference=uri, meta_sets=200)
    assert found["reference_accuracy"] > found["actual_accuracy"] + 0.2
    assert found["estimated_accuracy"] == pytest.approx(found["actual_accuracy"], abs=0.08)


def test_a_published_method_is_stored_and_follows_damage(examples, monkeypatch, cnn, digits):
    monkeypatch.setitem(EVALUATORS, "mean-gap", "architecture:MeanGap")
    uri = support.log_with_reference(cnn, digits)
    info = autoeval.fit_regressor(uri, evaluators=["mean-gap"], **QUICK)
    regressor = mlflow.pyfunc.load_model(info.model_uri)
    clean, damaged = (
        regressor.predict(support.blurred(digits.new[0], radius))["mean-gap/estimated_accuracy"][0]
        for radius in (0, 3)
    )
    assert clean > damaged + 0.1


def ragged(rows):
    return pd.Series(list(rows), dtype=object).to_numpy()


class AllFound(Metric):
    name = title = "all_found"

    def __call__(self, targets, outputs):
        return np.mean(
            [list(a) == list(b) for a, b in zip(targets, outputs.predictions, strict=True)]
        )


@dataclass(frozen=True)
class Clicks(Task):
    """Any number of positions in each sound."""

    name = "clicks"
    metrics = (AllFound(),)

    @classmethod
    def accepts(cls, targets, sample):
        return targets.dtype == object

    def read_outputs(self, raw):
        return Outputs({PREDICTIONS: ragged(row for part in raw for row in part.returned)})

    def read_targets(self, raw, *, partial=False):
        return raw


@pytest.mark.filterwarnings("ignore:The model gets the whole reference right")
def test_targets_may_be_ragged_and_a_shift_may_move_them(examples, monkeypatch):
    def reverse(waves, targets, severity, draw):
        return waves[:, ::-1], ragged(15 - each[::-1] for each in targets)

    monkeypatch.setattr(examples.Sound, "shifts", lambda self: {"reverse": reverse})
    monkeypatch.setattr(modalities, "MODALITIES", [examples.Sound()])
    monkeypatch.setattr(tasks, "TASKS", [Clicks])
    waves = np.random.default_rng(0).choice(np.int16([0, 20_000]), (100, 16), p=[0.8, 0.2])
    model = Model(predict=lambda batch: [np.flatnonzero(wave) for wave in batch])
    options = Options(targets=ragged(model.predict(waves)), **QUICK)
    reference, passes = prepare_passes(model, prepare_reference(model, waves, options), options)
    measured = measure(passes, reference, frozenset(), options, with_training_rows=False)
    drawn, moved = measured.meta_sets[-1], measured.sets[-1]
    assert AllFound()(moved.targets, moved.outputs) == 1
    assert AllFound()(reference.targets[drawn.rows], moved.outputs) < 0.2
    assert fit(model, reference, [], options).set_values == [1] * QUICK["meta_sets"]
