"""Labels outrank the estimate, and no finding is hidden behind a better one."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import mlflow_autoeval as autoeval
from mlflow_autoeval.tasks.classification.metrics import Accuracy
from plugin_tests import support
from plugin_tests.support import command, evaluate, flipped, note, tags

pytestmark = pytest.mark.usefixtures("experiment")


@pytest.fixture
def changed(table):
    """The inputs are as ever, and half of the outcomes have turned."""
    return table.new.assign(
        label=table.new.label.mask(table.new.index % 2 == 0, flipped(table.new.label))
    )


def test_labels_that_refute_the_estimate_fail_the_gate(table_uri, changed):
    result = mlflow.models.evaluate(table_uri, changed, targets="label", evaluators="dal")
    assert (
        result.metrics["dal/accuracy_lower"] > 0.75 > 0.55 > result.metrics["dal/actual_accuracy"]
    )
    for text in (note(), result.artifacts["dal_report"].content):
        assert "has dropped" in text and "labels disagree" in text and "No action" not in text
    changed.to_csv("new.csv")
    arguments = ["estimate", table_uri, "new.csv", "--min-accuracy=0.7"]
    assert (command(*arguments).exit_code, command(*arguments, "--labels=label").exit_code) == (
        0,
        3,
    )


def test_labels_also_pass_what_the_estimate_doubts(table_uri, pipeline, table):
    odd = table.new.assign(income=table.new.income - 30)
    evaluate(table_uri, odd, min_accuracy=0.8)
    assert tags()["autoeval.gate"] != "pass"
    evaluate(table_uri, odd, targets=pipeline.predict(odd), min_accuracy=0.8)
    assert tags()["autoeval.gate"] == "pass"


def test_some_labels_decide_only_if_they_are_enough(table_uri, table, right):
    mistakes = table.new.label.mask(right, flipped(table.new.label))
    for count, gate in ((1, "pass"), (40, "fail")):
        evaluate(table_uri, table.new, targets=mistakes[:count], min_accuracy=0.7)
        assert tags()["autoeval.gate"] == gate


def test_labels_for_the_doubtful_rows_alone_do_not_fail_a_healthy_batch(table_uri, pipeline, table):
    doubtful = pipeline.predict_proba(table.new).max(axis=1) < 0.65
    found = evaluate(table_uri, table.new, targets=table.new.label[doubtful], min_accuracy=0.72)
    assert found["actual_accuracy"] < 0.65 and tags()["autoeval.gate"] == "pass"


def test_the_interval_of_partial_labels_is_clopper_and_pearsons_and_holds():
    few = Accuracy().batch_bounds(31 / 40, 40, 10**9, 0.9, 0)
    assert few == pytest.approx(binomtest(31, 40).proportion_ci(0.9), abs=1e-6)
    rng = np.random.default_rng(0)
    for count in (5, 100, 290):
        found = [
            Accuracy().batch_bounds(hits / count, count, 300, 0.9, 0)
            for hits in rng.hypergeometric(240, 60, count, 500)
        ]
        assert np.mean([lower <= 0.8 <= upper for lower, upper in found]) >= 0.88


def test_late_labels_raise_the_alert_and_can_be_corrected(table_uri, table, changed, right):
    table.new.drop(columns="label").assign(id=table.new.index).to_csv("log.csv", index=False)

    def monitored(labels):
        labels.rename_axis("id").to_csv("late.csv")
        flags = ["--size=1000", "--labels=late.csv", "--max-drop=0.1"]
        code = command("monitor", table_uri, "log.csv", *flags).exit_code
        timeline = autoeval.monitor(table_uri, "log.csv", size=1000)
        return code, timeline.iloc[0], mlflow.get_run(timeline.attrs["run_id"])

    code, day, run = monitored(changed.label[:400])
    assert (code, day.alert, day.gate, day.labels) == (3, True, "fail", 400)
    assert run.data.metrics["dal/alert"] == 1 and "labels disagree" in note(run.info.run_id)
    report = mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/batches/0000/dal_report.html")
    assert "labels disagree" in report
    estimate = day.estimated_accuracy

    code, day, run = monitored(table.new.label)
    assert (code, day.alert, day.actual_accuracy, day.labels) == (0, False, right.mean(), 1000)
    assert run.data.metrics["dal/alert"] == 0 and day.estimated_accuracy == estimate
    assert run.data.metrics["dal/actual_accuracy"] == right.mean()
    with pytest.warns(UserWarning, match="had 1000 labels and has 3 now"):
        few = autoeval.monitor(
            table_uri, "log.csv", size=1000, labels=changed.label[:3].rename_axis("id")
        )
    assert few.actual_accuracy[0] == right.mean()


def test_a_later_estimate_cannot_pass_while_the_newest_labels_refute_one(table_uri, changed):
    changed.assign(label=changed.label[:500]).to_csv("log.csv")
    flags = ["--size=500", "--labels=label", "--min-accuracy=0.7"]
    assert command("monitor", table_uri, "log.csv", *flags).exit_code == 4
    timeline = autoeval.monitor(table_uri, "log.csv", size=500)
    assert list(timeline.alert) == [True, False]
    assert "Alert from the labels of `rows 1-500`" in note(timeline.attrs["run_id"])


def test_a_spot_check_decides_the_gate(table_uri, changed):
    changed.to_csv("new.csv", index=False)
    command("audit", table_uri, "new.csv", "--min-accuracy=0.7")
    sheet = pd.read_csv("audit.csv")
    sheet.assign(label=changed.label.to_numpy()[sheet.row]).to_csv("audit.csv")
    assert command("audit", "--labels=audit.csv").exit_code == 3
    assert tags()["autoeval.gate"] == "fail" and "labels disagree" in note()
    assert command("audit", "--labels=audit.csv", "--min-accuracy=0.2").exit_code == 0


def test_the_verdict_names_a_weak_segment_of_a_healthy_batch(cnn_uri, cnn, digits):
    images, labels = np.tile(digits.new[0], (4, 1, 1)), np.tile(digits.new[1], 4)
    cameras = np.where(np.arange(len(labels)) < 60, "cellar", "hall")
    damaged = np.concatenate([support.blurred(images[:60], 3), images[60:]])
    mislabelled = np.where(cameras == "cellar", (labels + 1) % 10, labels)
    for pixels, targets in ((damaged, None), (images, mislabelled)):
        frame = pd.DataFrame({"image": list(pixels), "camera": cameras})
        evaluate(cnn_uri, frame, targets=targets, segment_by="camera", min_accuracy=0.8)
        assert tags()["autoeval.gate"] == "pass"
        assert "but not in `cellar`" in note() and "No action" not in note()
    timeline = autoeval.monitor(
        cnn_uri, frame, size=len(frame), labels=mislabelled, segment_by="camera", min_accuracy=0.8
    )
    assert "but not in `cellar`" in note(timeline.attrs["run_id"])


def test_a_run_keeps_every_evaluation_and_the_worst_gate(table_uri, table, changed):
    with mlflow.start_run():
        for name, frame in (("north", changed), ("south", table.new), ("north", table.new)):
            evaluate(
                table_uri,
                mlflow.data.from_pandas(frame, targets="label", name=name),
                min_accuracy=0.7,
            )
    assert tags()["autoeval.gate"] == tags()["dal/gate"] == "fail"
    headings = [line for line in note().splitlines() if line.startswith("###")]
    assert headings == [
        "### `north`: Gate: fail",
        "### `south`: Gate: pass",
        "### `north`: Gate: pass",
    ]


def test_a_description_that_runs_out_of_room_keeps_the_failure(table_uri, table, changed):
    with mlflow.start_run(description="x" * 3800):
        for frame in (table.new, table.new[1:], changed, table.new[2:]):
            evaluate(table_uri, frame, targets="label", min_accuracy=0.7)
    assert note().startswith("x" * 3800) and "Gate: fail" in note() and "More results" in note()
