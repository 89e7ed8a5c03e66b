"""Limits on any metric, through each way of calling."""

import io
import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, recall_score, zero_one_loss

import mlflow_autoeval as autoeval
from plugin_tests import support
from plugin_tests.support import QUICK_FLAGS, command, evaluate
from plugin_tests.test_metrics import AT_A_FIFTH, COSTS, by_scikit_learn

pytestmark = pytest.mark.usefixtures("store")
FLAGS = ["--threshold=0.2", "--pos-label=default", f"--costs={json.dumps(COSTS)}", *QUICK_FLAGS]


@pytest.mark.parametrize(
    ("limits", "gate"),
    [
        ({"recall": 0.7}, "pass"),
        ({"recall": 0.999}, "fail"),
        ({"cost": 2}, "pass"),
        ({"cost": 0.05}, "fail"),
        ({"recall": 0.7, "cost": 0.05}, "fail"),
        ({"zero_one_loss": 0.5}, "pass"),
        ({"zero_one_loss": 0.01}, "fail"),
    ],
)
def test_each_metric_is_gated_in_its_own_direction(table_uri, table, limits, gate):
    evaluate(
        table_uri, table.new, limits=limits, costs=COSTS, metrics=[zero_one_loss], **AT_A_FIFTH
    )
    assert support.tags()["autoeval.gate"] == gate
    deciding = list(limits)[-1]
    assert f"estimated {deciding}" in support.note()
    assert f"<title>Estimated {deciding}" in support.report()


def test_labels_overrule_an_estimate_of_recall(table_uri, table):
    labels = support.flipped(table.new.label).where(np.arange(1000) < 200)
    rows = table.new.drop(columns="label")
    found = evaluate(table_uri, rows, targets=labels, limits={"recall": 0.7}, **AT_A_FIFTH)
    assert found["recall_lower"] > 0.7 > found["actual_recall_upper"]
    assert support.tags()["autoeval.gate"] == "fail"


def test_the_command_exits_by_its_limits(table_uri, table):
    table.new.to_csv("new.csv", index=False)

    def estimate(*flags):
        return command("estimate", table_uri, "new.csv", *FLAGS, *flags)

    passed = estimate("--limit", "recall=0.7", "--limit", "cost=2")
    assert passed.exit_code == 0 and "  recall: 0." in passed.stdout
    assert estimate("--limits", "recall=0.7,cost=0.05").exit_code == 3
    assert estimate("--limits", '{"recall": 0.999}').exit_code == 3
    recall = json.loads(estimate("--json").stdout)["metrics"]["dal/estimated_recall"]
    assert estimate("--limit", f"recall={recall}").exit_code == 4
    assert estimate("--limit", "recall=0,7").exit_code == 2


def test_mlflow_run_fails_on_a_missed_limit(table_uri, table, tmp_path):
    table.new.to_csv("new.csv", index=False)
    given = {"model_uri": table_uri, "data": tmp_path / "new.csv", "limit": "recall=0.999"}
    parameters = [f"-P{key}={value}" for key, value in (given | support.QUICK).items()]
    process = support.start(
        "-m", "mlflow", "run", support.ROOT, "-e", "estimate", "--env-manager=local", *parameters,
        "--experiment-name=limits", MLFLOW_EXPERIMENT_ID="", MLFLOW_EXPERIMENT_NAME="",
    )  # fmt: skip
    output, _ = process.communicate(timeout=600)
    assert process.returncode != 0 and "gate: fail" in output


def test_a_series_keeps_its_limits_and_charts_every_metric(experiment, table_uri, pipeline, table):
    rows = table.new.reset_index(drop=True)
    rows.loc[500:, "label"] = support.flipped(rows.label[500:])
    options = {"series": "loans", "size": 500, "costs": COSTS, **AT_A_FIFTH}
    unlabelled = rows.drop(columns="label")
    first = autoeval.monitor(table_uri, unlabelled, limits={"recall": 0.7, "cost": 2}, **options)
    assert list(first.gate) == ["pass", "pass"] and list(first.recall_limit) == [0.7, 0.7]
    later = autoeval.monitor(table_uri, rows, labels="label", **options)
    assert list(later.gate) == ["pass", "fail"] and list(later.alert) == [False, True]
    assert list(later.estimated_recall) == list(first.estimated_recall)
    assert later.actual_cost[1] == pytest.approx(by_scikit_learn(pipeline, rows[500:])["cost"])
    history = mlflow.MlflowClient().get_metric_history(later.attrs["run_id"], "dal/actual_recall")
    assert sorted(point.value for point in history) == sorted(later.actual_recall)
    rows.to_csv("rows.csv", index=False)
    arguments = ("monitor", table_uri, "rows.csv", "--series=loans", "--size=500", *FLAGS)
    assert command(*arguments, "--limit", "recall=0.7").exit_code == 3
    assert command(*arguments, "--limit", "recall=0").exit_code == 0


def test_a_series_holds_more_metrics_than_one_param_does(experiment, table_uri, table):
    scorer = make_scorer(zero_one_loss)
    metrics = {f"a_metric_with_a_very_long_name_number_{n}": scorer for n in range(25)}
    options = {"series": "wide", "size": 50, "metrics": metrics, **support.QUICK}
    timeline = autoeval.monitor(table_uri, table.new[:50], **options)
    again = autoeval.monitor(table_uri, table.new[:50], series="wide", size=50)
    columns = [f"estimated_{name}" for name in metrics]
    assert timeline[columns].notna().all(axis=None) and again[columns].equals(timeline[columns])


def test_segments_have_every_metric_and_go_by_the_limits(table_uri, pipeline, table):
    rows = table.new.copy()
    south = rows.region == "south"
    rows.loc[south, "label"] = support.flipped(rows.label[south])
    config = {"dal": {"segment_by": "region", "limits": {"recall": 0.6}, **AT_A_FIFTH}}
    result = mlflow.models.evaluate(
        table_uri, rows, targets="label", evaluators=["dal"], evaluator_config=config
    )
    segments = result.artifacts["dal_segments"].content
    assert list(segments.gate) == ["fail", "pass", "pass"] and segments.segment[0] == "south"
    assert segments.actual_recall[0] == pytest.approx(
        by_scikit_learn(pipeline, rows[south])["recall"]
    )
    assert (segments.roc_auc_lower < segments.estimated_roc_auc).all()
    assert "`south` (recall" in support.note()


def test_a_backtest_ranks_by_any_metric(table_uri, pipeline, table):
    batches = {"one": table.new[:500], "two": table.new[500:]}
    ranking = autoeval.backtest(table_uri, batches, metric="recall", **AT_A_FIFTH)
    assert set(ranking.evaluator) == {"dal", "cbpe", "pape"}

    def logged(name):
        text = mlflow.artifacts.load_text(f"runs:/{ranking.attrs['run_id']}/backtest/{name}.csv")
        return pd.read_csv(io.StringIO(text))

    ours = logged("estimates").query("evaluator == 'dal'")
    truths = [by_scikit_learn(pipeline, rows)["recall"] for rows in batches.values()]
    assert list(ours.actual_recall) == pytest.approx(truths)
    error = np.sqrt(np.mean((ours.estimated_recall - truths) ** 2))
    assert ranking.set_index("evaluator").rmse["dal"] == pytest.approx(error)
    assert {"accuracy", "roc_auc"} <= set(logged("metrics").metric)


def test_a_spot_check_gives_and_gates_every_metric(table_uri, pipeline, table):
    def missed(y_true, y_pred):
        return 1 - recall_score(y_true, y_pred, pos_label="default")

    options = {"costs": COSTS, "metrics": [missed], "limits": {"recall": 0.7}, **AT_A_FIFTH}
    sheet = autoeval.audit(table_uri, table.new.drop(columns="label"), 300, **options)
    rows = pd.read_csv(sheet)
    rows.assign(label=table.new.label[rows.row].to_numpy()).to_csv(sheet, index=False)
    found = autoeval.audit_result(sheet, metrics=[missed], confidence_level=0.99)
    truths = by_scikit_learn(pipeline, table.new)
    for name in ("accuracy", "recall", "precision", "roc_auc", "cost"):
        assert found[f"audit/{name}_lower"] <= truths[name] <= found[f"audit/{name}_upper"]
    assert found["audit/estimated_missed"] == pytest.approx(
        1 - found["audit/estimated_recall"], abs=0.01
    )
    assert command("audit", "--labels", sheet).exit_code == 0
    assert command("audit", "--labels", sheet, "--limit", "precision=0.95").exit_code == 3
