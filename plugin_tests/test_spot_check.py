from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.workflows.spot_check import Sample, choose_rows, combine
from plugin_tests.support import QUICK


def test_the_estimate_by_hand():
    sample = Sample(np.arange(2), np.array([0.5, 0.9]), np.array([0.5, 0.25]), 10, 0.7)
    assert combine(sample, np.array([False, True]), 0.9).value == pytest.approx(
        0.7 + (-1 + 0.4) / 10
    )


def test_rows_are_chosen_as_often_as_stated():
    right = np.random.default_rng(0).beta(2, 0.4, 30)
    samples = [choose_rows(right, 20, seed) for seed in range(2000)]
    assert all(len(set(sample.rows)) == 20 for sample in samples)
    frequency = np.bincount(np.concatenate([sample.rows for sample in samples])) / 2000
    assert frequency[samples[0].rows] == pytest.approx(samples[0].inclusion, abs=0.04)


@pytest.mark.parametrize("relabelled", [0, 0.3])
def test_it_is_unbiased_and_covers_even_when_the_probabilities_are_wrong(relabelled):
    rng = np.random.default_rng(1)
    right = rng.beta(1.2, 0.3, 3000)
    correct = rng.random(3000) < right * (1 - relabelled)
    checks = [
        combine(s := choose_rows(right, 100, seed), correct[s.rows], 0.9) for seed in range(600)
    ]
    assert np.mean([check.value for check in checks]) == pytest.approx(correct.mean(), abs=0.006)
    assert np.mean([check.lower <= correct.mean() <= check.upper for check in checks]) > 0.87


def test_labelling_every_row_gives_the_exact_accuracy():
    sample = choose_rows(np.linspace(0.2, 1, 12), 100, 0)
    check = combine(sample, sample.rows < 9, 0.9)
    assert (check.lower, check.upper) == pytest.approx((0.75, 0.75))


@pytest.fixture
def sheet(table_uri, table):
    """Filled in with the truth, after the outcome has flipped on a third of the rows."""
    flipped = table.new.label.mask(
        table.new.index % 3 == 0, table.new.label.map({"repaid": "default", "default": "repaid"})
    )
    written = pd.read_csv(autoeval.audit(table_uri, table.new, 150, **QUICK), keep_default_na=False)
    assert len(written) == 150 and "predicted" not in written
    return written.assign(label=flipped[written.row].to_numpy())


def test_a_sheet_catches_labels_that_changed_however_it_is_saved(sheet):
    sheet.to_csv("audit.csv", index=False)
    result = autoeval.audit_result("audit.csv")
    assert result["audit/accuracy_lower"] < 0.62 < result["audit/accuracy_upper"] < 0.75
    assert mlflow.last_active_run().data.metrics["dal/estimated_accuracy"] > 0.75
    resaved = (
        sheet.assign(label=sheet.label.mask(sheet.index % 2 == 0, sheet.label.str.title()))
        .sort_values("label")
        .rename(columns=str.title)
        .to_csv(index=False, sep=";", decimal=",")
    )
    Path("resaved.csv").write_text(f"\ufeffMarch audit\n\n{resaved};;;;;;\n", newline="\r\n")
    assert autoeval.audit_result("resaved.csv") == result


def test_incomplete_sheets_are_refused_and_never_overwritten(sheet, table_uri, table):
    for spoilt, message in (
        (sheet.assign(label=sheet.label.mask(sheet.index < 2)), "2 rows .* have no label"),
        (sheet[1:], "149 rows.*chose 150"),
        (sheet.assign(label=sheet.label + "?"), "not among the model's classes"),
        (sheet.drop(columns="audit_key"), "lacks the column 'audit_key'"),
    ):
        spoilt.to_csv("audit.csv", index=False)
        with pytest.raises(AutoEvalError, match=message):
            autoeval.audit_result("audit.csv")
    with pytest.raises(AutoEvalError, match="may hold labels"):
        autoeval.audit(table_uri, table.new)
