"""What any released format stored must open, and give what it gave."""

import json
import re
from dataclasses import replace
from io import StringIO
from itertools import product
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier

import mlflow_autoeval as autoeval
from mlflow_autoeval.data.collection import short_digest
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.estimators.dal.inference import evidence_in
from mlflow_autoeval.estimators.fitting import fit
from mlflow_autoeval.estimators.regressor import ALGORITHM_VERSION
from mlflow_autoeval.models.model import Model
from mlflow_autoeval.options import Options
from mlflow_autoeval.storage.manifest import FORMAT_VERSION
from mlflow_autoeval.storage.reference import load_reference
from mlflow_autoeval.storage.regressor import load_regressor, save_regressor
from mlflow_autoeval.storage.typed import to_arrays
from mlflow_autoeval.workflows.assessor import Assessor
from plugin_tests import support
from plugin_tests.stored_examples import (
    EXAMPLES,
    FIXTURES,
    FROM_FORMAT_2,
    OPTIONS,
    as_model,
    metrics,
)

every_example = pytest.mark.parametrize(
    ("version", "kind"), list(product(range(1, FORMAT_VERSION + 1), EXAMPLES))
)


@every_example
def test_a_stored_regressor_gives_its_estimates(version, kind):
    folder, (model, _, batch) = FIXTURES / f"format-{version}" / kind, EXAMPLES[kind]()
    regressor, _ = load_regressor(folder / "regressor", kind)
    expected = json.loads((folder / "expected.json").read_text())
    found = metrics(regressor, model, batch)
    # How dal weighs its opinions ships with the package, and is no part of a regressor.
    weighed = [key for key in expected if re.match("dal/(estimated_|.*_lower|.*_upper)", key)]
    before, now = ({key: each.pop(key) for key in weighed} for each in (expected, found))
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=2e-3, rel=2e-3)
    assert (
        before["dal/accuracy_lower"] < now["dal/estimated_accuracy"] < before["dal/accuracy_upper"]
    )
    assert now["dal/accuracy_lower"] < before["dal/estimated_accuracy"] < now["dal/accuracy_upper"]


@pytest.mark.parametrize("kind", FROM_FORMAT_2)
def test_what_is_stored_for_other_tasks_opens_and_gives_its_estimates(kind):
    folder, (model, (_, targets), batch) = FIXTURES / "format-2" / kind, FROM_FORMAT_2[kind]()
    expected = json.loads((folder / "expected.json").read_text())
    found = metrics(load_regressor(folder / "regressor", kind)[0], model, batch)
    for key, value in expected.items():
        assert found[key] == pytest.approx(value, rel=0.2 if key.startswith("dal") else 1e-3), key
    stored = load_reference(folder / "reference", kind).targets
    assert sorted(stored.tolist()) == sorted(np.asarray(targets).tolist())


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_members_of_a_first_format_ensemble_answer_as_they_did(kind):
    model, _, batch = EXAMPLES[kind]()
    regressor, _ = load_regressor(FIXTURES / "format-1" / kind / "regressor", kind)
    rows = regressor.format.read(collect(batch))
    observed = Assessor.of(regressor, as_model(model), rows, {"dal": Options()}).observe(rows)
    state = regressor.estimators["dal"].state
    before = json.loads((FIXTURES / "format-1/members.json").read_text())[kind]
    kept = before[: len(state.ensemble.output_bias)]
    assert len(kept) >= 5
    assert evidence_in(state, observed).facts["ensemble"] == pytest.approx(np.mean(kept), abs=1e-3)


@every_example
def test_a_stored_reference_opens_whole_and_can_be_fitted(version, kind):
    folder, (model, (data, labels), _) = FIXTURES / f"format-{version}" / kind, EXAMPLES[kind]()
    reference = load_reference(folder / "reference", kind)
    keys = reference.rows.format.keys

    def labelled(batch, names):
        return sorted(zip(keys(batch), map(str, names), strict=True))

    assert labelled(
        reference.rows.batch(), np.array(reference.task.classes)[reference.targets]
    ) == labelled(data, labels)
    assert sorted(keys(reference.training_rows.batch())) == sorted(keys(data[:30]))
    expected = json.loads((folder / "expected.json").read_text())["dal/reference_accuracy"]
    assert fit(as_model(model), reference, ["dal"], OPTIONS).reference_value == expected


def test_a_first_format_regressor_can_be_loaded_and_pinned(store):
    folder = FIXTURES / "format-1/scores"
    expected = json.loads((folder / "expected.json").read_text())
    uri = mlflow.pyfunc.log_model(
        name="autoeval-regressor",
        loader_module="mlflow_autoeval.tracking.flavor",
        data_path=str(folder / "regressor"),
        pip_requirements=["mlflow"],
    ).model_uri
    batch = EXAMPLES["scores"]()[2]
    loaded = mlflow.pyfunc.load_model(uri).predict(batch).iloc[0].to_dict()
    assert loaded.keys() >= expected.keys()
    assert (
        expected["dal/accuracy_lower"]
        < loaded["dal/estimated_accuracy"]
        < expected["dal/accuracy_upper"]
    )
    pinned = support.evaluate(None, batch, regressor=uri)
    assert pinned["estimated_accuracy"] == loaded["dal/estimated_accuracy"]


@pytest.mark.parametrize("version", [0, ALGORITHM_VERSION + 1])
def test_a_regressor_of_an_unknown_algorithm_is_refused(tmp_path, version):
    regressor, origin = load_regressor(FIXTURES / "format-1/table/regressor", "table")
    (folder := tmp_path / "regressor").mkdir()
    save_regressor(replace(regressor, algorithm_version=version), origin, folder)
    with pytest.raises(autoeval.AutoEvalError, match=f"algorithm version {version}"):
        load_regressor(folder, "table")


@pytest.mark.parametrize("kind", EXAMPLES)
def test_no_array_of_a_first_format_regressor_is_lost(kind):
    folder = FIXTURES / "format-1" / kind / "regressor"
    regressor, _ = load_regressor(folder, kind)
    kept = {
        (name, values.astype(str).tobytes())
        for name, estimator in regressor.estimators.items()
        for values in to_arrays(estimator, name).values()
    }
    for key, values in np.load(folder / "arrays.npz").items():
        name, _, part = key.partition("/")
        derived = name == "channels" or part == "held_out" or key == "dal/set_scores"
        of_stacker = kind in ("images", "text") and re.search(
            "stacker|correctness|familiarity", part
        )
        if values.size > 1 and not (derived or of_stacker):
            assert (name, values.astype(str).tobytes()) in kept, key


def test_a_first_format_regressor_refuses_decisions_that_it_was_not_fitted_for():
    model, _, batch = EXAMPLES["table"]()
    regressor, _ = load_regressor(FIXTURES / "format-1/table/regressor", "table")

    def strict(frame):
        scores = model.predict(frame)
        return {"scores": scores, "decision": np.where(scores > 2, "repaid", "default")}

    with pytest.raises(autoeval.AutoEvalError, match="Fit a new one"):
        metrics(regressor, Model(predict=strict), batch)


def test_one_is_fitted_again_where_the_model_and_its_reference_allow(
    experiment, pipeline, table, monkeypatch
):
    model = FixedThresholdClassifier(pipeline, threshold=0.9)
    model.fit(table.training.drop(columns="label"), table.training.label)
    autoeval.log_reference(model, table.reference)
    with monkeypatch.context() as patch:
        patch.setattr("mlflow_autoeval.tracking.regressors.ALGORITHM_VERSION", 1)
        patch.setattr(
            "mlflow_autoeval.tracking.regressors.fit",
            lambda *arguments: replace(fit(*arguments), algorithm_version=1),
        )
        old = autoeval.fit_regressor(model, **support.QUICK).model_uri
    with pytest.warns(UserWarning, match="ignores the model's decisions"):
        found = support.evaluate(model, table.new, targets="label", regressor=old)
    assert found["actual_accuracy"] == model.score(table.new, table.new.label)
    assert support.tags()["autoeval.regressor_uri"] != old


def test_a_first_format_series_carries_on_and_its_labels_now_count(
    experiment, table_uri, table, right
):
    stored = json.loads((FIXTURES / "format-1/series/series.json").read_text())
    with mlflow.start_run() as ledger:
        mlflow.log_params(stored["ledger"])
    tags = {
        "autoeval.series_key": short_digest(["loans"]),
        "autoeval.ledger": ledger.info.run_id,
        "autoeval.cut": stored["cut"],
        "autoeval.regressor_uri": autoeval.fit_regressor(table_uri, **support.QUICK).model_uri,
    }
    mlflow.MlflowClient().create_run(experiment, tags=tags)
    frame = table.new.assign(day=[f"2026-04-0{(1, 2, 4, 4)[row // 250]}" for row in range(1000)])
    daily = {"series": "loans", "time_column": "day", "period": "day"}

    timeline = autoeval.monitor(table_uri, frame, **daily)
    before = pd.read_json(StringIO(stored["timeline"])).drop(columns=["gate", "alert"])
    pd.testing.assert_frame_equal(timeline[list(before)], before, check_dtype=False)
    assert list(timeline.alert) == [False, True, False]

    grown = pd.concat([frame, table.reference.assign(day="2026-04-03")])
    timeline = autoeval.monitor(table_uri, grown, labels="label", **daily)
    assert list(timeline.batch.str[-1]) == list("1234") and timeline.step.is_unique
    assert timeline.actual_accuracy[1] == right[250:500].mean() and not timeline.alert.any()


def test_a_first_format_audit_sheet_gives_its_result(store):
    folder = FIXTURES / "format-1/audit"
    expected = json.loads((folder / "expected.json").read_text())
    with mlflow.start_run() as run:
        mlflow.log_dict(json.loads((folder / "plan.json").read_text()), "audit/plan.json")
        mlflow.log_metric("dal/reference_accuracy", expected["metrics"]["dal/reference_accuracy"])
    sheet = (folder / "sheet.csv").read_text().replace(expected["run_id"], run.info.run_id)
    Path("sheet.csv").write_text(sheet)
    assert autoeval.audit_result("sheet.csv") == pytest.approx(expected["result"])
