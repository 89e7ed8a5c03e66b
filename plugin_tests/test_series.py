"""Which series a batch joins, and where in it."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, QUICK_FLAGS, command, note

pytestmark = pytest.mark.usefixtures("experiment")
DAILY = {"time_column": "day", "period": "day", **QUICK}


def charted(timeline, key):
    history = mlflow.MlflowClient().get_metric_history(timeline.attrs["run_id"], key)
    return [point.value for point in sorted(history, key=lambda point: point.step)]


@pytest.mark.parametrize("day", ["2026-04-03", "2026-04-04"])
def test_another_frame_does_not_get_the_first_ones_timeline(table_uri, table, day):
    first = table.new[:500].assign(day="2026-04-03")
    autoeval.monitor(table_uri, first, **DAILY)
    with pytest.raises(AutoEvalError, match="Pass series="):
        autoeval.monitor(table_uri, table.new[500:].assign(day=day), **DAILY)
    grown = pd.concat([table.new[500:].assign(day="2026-04-04"), first[::-1]])
    assert len(autoeval.monitor(table_uri, grown, **DAILY)) == 2


def test_a_batch_that_comes_late_takes_its_place_by_date(table_uri, table):
    days = {
        "2026-04-02": table.new,
        "2026-04-04": table.new.assign(label=support.flipped(table.new.label), income=0),
        "2026-04-03": table.new,
        "2026-04-01": table.new,
    }
    for day, frame in days.items():
        frame.assign(day=day).to_csv("log.csv")
        flags = ["--time-column=DAY", "--period=day", "--min-accuracy=0.6", "--labels=LABEL"]
        result = command("monitor", table_uri, "log.csv", *flags, "--json", *QUICK_FLAGS)
    assert result.exit_code == 3
    assert [row["batch"] for row in json.loads(result.stdout)] == sorted(days)
    timeline = autoeval.monitor(table_uri, "log.csv", **DAILY)
    assert charted(timeline, "dal/alert") == [0, 0, 0, 1]
    assert "Alert since `2026-04-04`" in note(timeline.attrs["run_id"])
    assert "Latest batch, `2026-04-04`" in note(timeline.attrs["run_id"])


@pytest.mark.parametrize("names", [["2026-03-31", "2026-04-02"], ["31.03.2026", "02.04.2026"]])
def test_dated_folders_are_in_date_order(cnn_uri, digits, names):
    for name, radius in zip(names[::-1], (3, 0), strict=True):
        support.write_images(f"days/{name}", support.blurred(digits.new[0][:80], radius))
        timeline = autoeval.monitor(cnn_uri, "days", **QUICK)
    assert list(timeline.batch) == names
    assert charted(timeline, "dal/estimated_accuracy") == list(timeline.estimated_accuracy)


def test_a_batch_that_has_grown_is_estimated_again_and_a_part_of_one_is_passed_over(
    table_uri, table, right
):
    frame = table.new.assign(day="2026-04-03")
    autoeval.monitor(table_uri, frame[:10], series="s", **DAILY)
    with pytest.warns(UserWarning, match="had 10 rows.*1000 now"):
        grown = autoeval.monitor(table_uri, frame, series="s", labels="label", **DAILY)
    whole = support.evaluate(table_uri, frame, **QUICK)
    assert grown.estimated_accuracy[0] == whole["estimated_accuracy"]
    assert grown.actual_accuracy[0] == right.mean()
    with pytest.warns(UserWarning, match="passed over"):
        part = autoeval.monitor(table_uri, frame[:50], series="s", labels="label", **DAILY)
    pd.testing.assert_frame_equal(part, grown)


@pytest.mark.parametrize("period", ["hour", "day", "week", "month", "quarter", "year"])
def test_steps_follow_dates_in_whatever_order_batches_come(period):
    from mlflow_autoeval.workflows.cuts import Cut
    from mlflow_autoeval.workflows.timeline import Entry, Timeline, step_for

    cut, logged = Cut("time", period), []
    frequency = "h" if period == "hour" else period[0].upper()
    names = [str(each) for each in pd.period_range("2001-01-01", periods=20, freq=frequency)]
    for name in np.random.default_rng(0).permutation(names)[:14]:
        logged.append(Entry(str(name), step_for(str(name), logged, cut), 0, 1, "", "dal", 0, {}))
    entries = Timeline.of(logged, cut).entries
    assert [entry.batch for entry in entries] == sorted(entry.batch for entry in logged)
    assert len({entry.step - names.index(entry.batch) for entry in entries}) == 1
