"""The timeline, the gate, segments and the report."""

import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.estimators.estimator import Estimate
from mlflow_autoeval.options import Options
from mlflow_autoeval.tasks.classification.metrics import Accuracy
from mlflow_autoeval.workflows.cuts import Cut
from mlflow_autoeval.workflows.gate import judge, limits_of
from plugin_tests import support
from plugin_tests.support import QUICK, write_images


def steps(timeline, key="dal/estimated_accuracy"):
    return sorted(
        point.step
        for point in mlflow.MlflowClient().get_metric_history(timeline.attrs["run_id"], key)
    )


def test_a_growing_folder_adds_only_new_closed_batches(cnn_uri, cnn, digits):
    images, labels = digits.new[0][:200], digits.new[1][:200]
    write_images("days/2026-03-01", images)
    write_images(f"days/{pd.Timestamp.today():%Y-%m-%d}", images[:5])
    assert list(autoeval.monitor(cnn_uri, "days").batch) == ["2026-03-01"]
    for day in ("2026-03-02", "2026-03-03"):
        write_images(f"days/{day}", support.blurred(images, 2.6))
    timeline = autoeval.monitor(cnn_uri, "days")
    assert list(timeline.alert) == [False, True, True] and steps(timeline) == [0, 1, 2]
    assert (
        "Alert since `2026-03-02`"
        in mlflow.get_run(timeline.attrs["run_id"]).data.tags["mlflow.note.content"]
    )

    late = pd.DataFrame(
        {"file": [f"2026-03-01/{row:04}.png" for row in range(200)], "label": labels}
    )
    late.to_csv("late.csv", index=False)
    for _ in range(2):
        timeline = autoeval.monitor(cnn_uri, "days", labels="late.csv")
    assert timeline.actual_accuracy[0] == support.accuracy(cnn, images, labels)
    assert steps(timeline, "dal/actual_accuracy") == [0] and steps(timeline) == [0, 1, 2]

    write_images("days/2026-03-01/more", images[:3])
    with pytest.warns(UserWarning, match="had 200 rows.*203 now"):
        autoeval.monitor(cnn_uri, "days")


def test_a_series_keeps_its_regressor_until_told_otherwise(store, table):
    uri = support.log_table_model(table)

    def regressor(rows, **options):
        timeline = autoeval.monitor(
            uri, table.new[:rows], series="kept", size=300, **QUICK, **options
        )
        assert len(timeline) == rows // 300
        return mlflow.get_run(timeline.attrs["run_id"]).data.tags["autoeval.regressor_uri"]

    first = regressor(350)
    newer = autoeval.fit_regressor(uri, table.reference[:500], **QUICK).model_uri
    assert (regressor(650), regressor(950, regressor=newer), regressor(950)) == (
        first,
        newer,
        newer,
    )
    with pytest.raises(AutoEvalError, match="no longer holds the rows"):
        autoeval.monitor(uri, table.new[100:], series="kept", size=300)
    with pytest.raises(AutoEvalError, match="cut by every 300 rows"):
        autoeval.monitor(uri, table.new, series="kept", size=100)


def closed(times, period, now="2027-01-02T10:30+00:00"):
    batches = Cut("time", period).closed_batches(
        collect(pd.DataFrame({"time": times})), pd.Timestamp(now)
    )
    return {name: list(rows) for name, rows in batches.items()}


def test_only_periods_that_have_ended_are_batches():
    times = ["2027-01-02 09:10", "2026-12-31", "2027-01-02 10:05", "2026-12-31T23:59"]
    assert (
        closed(times, "day")
        == closed(pd.to_datetime(times, format="mixed"), "D")
        == {"2026-12-31": [1, 3]}
    )
    assert list(closed(times, "hour"))[-1] == "2027-01-02 09:00"
    assert closed(["2027-01-02T01:00+05:00"], "day") == {"2027-01-01": [0]}
    assert closed(
        pd.to_datetime(["2027-01-02 08:00"]).tz_localize("Pacific/Kiritimati"), "day"
    ) == {"2027-01-02": [0]}


@pytest.mark.parametrize(
    ("times", "period", "message"),
    [
        (["01/02/2026"], "day", "year first"),
        ([17], "day", "'17' in data row 1"),
        (["2026-01-01"], "6h", "one of"),
    ],
)
def test_unclear_times_are_refused(times, period, message):
    with pytest.raises(AutoEvalError, match=message):
        closed(times, period)


@pytest.mark.parametrize(
    ("options", "unfamiliar", "status"),
    [
        ({"min_accuracy": 0.75}, None, "pass"),
        ({"min_accuracy": 0.8}, None, "inconclusive"),
        ({"min_accuracy": 0.86}, None, "fail"),
        ({"max_drop": 0.2}, None, "pass"),
        ({"min_accuracy": 0.5, "max_drop": 0.02}, None, "fail"),
        ({"min_accuracy": 0.5}, "odd", "inconclusive"),
    ],
)
def test_the_gate(options, unfamiliar, status):
    assert (
        judge(
            Estimate(0.8, 0.75, 0.85, unfamiliar), limits_of([Accuracy()], 0.9, Options(**options))
        ).status
        == status
    )


def test_segments_come_worst_first_and_the_report_names_the_shift(cnn_uri, digits):
    write_images("cameras/north", digits.new[0][:150])
    write_images("cameras/south", support.blurred(digits.new[0], 2.6))
    config = {"dal": {"segment_by": "folder", "max_drop": 0.03}}
    result = mlflow.models.evaluate(cnn_uri, "cameras", evaluators=["dal"], evaluator_config=config)
    segments, tags = result.artifacts["dal_segments"].content, mlflow.last_active_run().data.tags
    assert list(segments.segment) == ["south", "north"] and tags["autoeval.gate"] == "fail"
    assert segments.estimated_accuracy[1] == pytest.approx(
        support.evaluate(cnn_uri, "cameras/north")["estimated_accuracy"], abs=1e-4
    )
    assert re.search("Looks like: .*(blur|downscaling)", tags["mlflow.note.content"])


@pytest.mark.parametrize(
    ("damage", "names"),
    [
        (lambda x: x // 8, "brightness|contrast"),
        (lambda x: 255 - x, "inversion"),
        (lambda x: (x + np.random.default_rng(0).normal(0, 110, x.shape)).clip(0, 255), "noise"),
    ],
)
def test_the_report_says_what_a_batch_looks_like(cnn_uri, digits, damage, names):
    result = mlflow.models.evaluate(
        cnn_uri, damage(digits.new[0]).astype(np.uint8), evaluators=["dal"]
    )
    assert re.search(f"Looks like: <b>({names})", result.artifacts["dal_report"].content)


def logged_files(model, data, **options):
    support.evaluate(model, data, **QUICK, **options)
    run = mlflow.last_active_run()
    folder = Path(
        mlflow.artifacts.download_artifacts(run_id=run.info.run_id, dst_path=run.info.run_id)
    )
    return {path.name: path.read_text() for path in folder.rglob("*.*")} | run.data.tags


def test_rows_reach_the_server_only_when_asked(cnn_uri, table_uri, digits, table):
    for model, data, trace in (
        (cnn_uri, digits.new[0], "data:image/png"),
        (table_uri, table.new, "income="),
    ):
        assert trace not in "".join(logged_files(model, data).values())
        page = logged_files(model, data, log_samples=True)["dal_report.html"]
        assert trace in page and not re.search("https?:|<script", page)


def test_users_text_stays_text(store, cnn, digits):
    classes = ["<script>alert(1)</script>", "=HYPERLINK(1)", *"cdefghij"]
    frame = pd.DataFrame({"image": list(digits.new[0]), "site": "` [x](//evil) <img src=x>"})
    frame.index = [f"@<b>{row}" for row in frame.index]
    files = logged_files(cnn, frame, reference=digits.reference, classes=classes, segment_by="site")
    assert (
        not re.search("<script|<img|<b>\\d", files["dal_report.html"])
        and "&lt;script" in files["dal_report.html"]
    )
    for name in ("dal_rows.csv", "dal_per_class.csv", "dal_confusion_matrix.csv"):
        assert "'=HYPERLINK" in files[name] and not re.search(
            "(^|,)[=@]", files[name], re.MULTILINE
        )
    outside_code = re.sub("`[^`]*`", "", files["mlflow.note.content"])
    assert "evil" in files["mlflow.note.content"] and "evil" not in outside_code


def test_a_gate_on_the_lower_bound_with_mlflows_own_validation(cnn_uri, digits):
    from mlflow.models import MetricThreshold

    limit = {"dal/accuracy_lower": MetricThreshold(threshold=0.85, greater_is_better=True)}
    good, bad = (
        mlflow.models.evaluate(cnn_uri, support.blurred(digits.new[0], r), evaluators=["dal"])
        for r in (0, 2.6)
    )
    mlflow.validate_evaluation_results(limit, good)
    with pytest.raises(mlflow.MlflowException, match="accuracy_lower"):
        mlflow.validate_evaluation_results(limit, bad)
