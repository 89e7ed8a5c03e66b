"""Labels reach the rows that they are for, or the error says why they cannot."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, QUICK_FLAGS, command, evaluate

pytestmark = pytest.mark.usefixtures("experiment")


@pytest.fixture
def log(table):
    return table.new.reset_index(drop=True).assign(id=np.arange(1, 1001))


@pytest.fixture
def actual(table_uri):
    def monitored(data, labels, **options):
        timeline = autoeval.monitor(table_uri, data, size=1000, labels=labels, **QUICK, **options)
        return timeline.actual_accuracy[0]

    return monitored


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def saved(frame, name="late.csv", **style):
    frame.to_csv(name, **{"index": False} | style)
    return name


LABEL_FILES = {
    "id first": lambda log: saved(log[["id", "label"]]),
    "label first": lambda log: saved(shuffled(log[["label", "id"]])),
    "capitals": lambda log: saved(log[["id", "label"]].rename(columns=str.upper), "LATE.CSV"),
    "more columns": lambda log: saved(log[["region", "id", "label"]].assign(by="x")),
    "with row names": lambda log: saved(
        shuffled(log[["id", "label"]]).reset_index(drop=True), index=True
    ),
    "ids as floats": lambda log: saved(log[["id", "label"]].astype({"id": float})),
    "padded ids": lambda log: saved(log[["label"]].assign(id=log.id.map("{:05}".format))),
    "grouped ids": lambda log: saved(log[["label"]].assign(id=log.id.map("{:,}".format)), sep=";"),
    "another name for labels": lambda log: saved(log[["id"]].assign(outcome=log.label)),
    "repeated and unknown rows": lambda log: saved(
        pd.concat([log, log[:5], log.assign(id=-log.id)])[["id", "label"]]
    ),
    "UTF-16 tabs": lambda log: saved(log[["id", "label"]], "late.txt", sep="\t", encoding="utf-16"),
    "gzip": lambda log: saved(log[["id", "label"]], "late.csv.gz"),
    "workbook": lambda log: log[["id", "label"]].to_excel("late.xlsx", index=False) or "late.xlsx",
    "parquet": lambda log: log[["id", "label"]].to_parquet("late.parquet") or Path("late.parquet"),
    "frame": lambda log: shuffled(log[["id", "label"]]),
    "series": lambda log: shuffled(log.set_index("id").label),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_join_on_the_column_that_both_have(actual, log, right, form):
    data = saved(log.drop(columns="label"), "log.csv")
    assert actual(data, LABEL_FILES[form](log)) == right.mean()


@pytest.mark.parametrize(
    "form",
    [
        lambda log: saved(log[["label"]].assign(loan=log.id)),
        lambda log: dict(zip(log.id, log.label, strict=True)),
        lambda log: shuffled(log.label.set_axis(log.id.to_numpy())),
        lambda log: shuffled(log.label),
    ],
)
def test_labels_join_on_the_id_column(actual, log, right, form):
    assert actual(log.drop(columns="label"), form(log), id_column="ID") == right.mean()


def test_estimate_takes_a_file_of_labels_too(table_uri, log, right):
    data, labels = (
        saved(log.drop(columns="label"), "log.csv"),
        saved(shuffled(log)[["label", "id"]]),
    )
    result = command("estimate", table_uri, data, "--labels", labels, "--json", *QUICK_FLAGS)
    assert json.loads(result.stdout)["metrics"]["dal/actual_accuracy"] == right.mean()


def test_columns_that_name_a_row_only_together(actual, log, right):
    log = log.assign(day=log.index // 100, id=log.index % 100)
    assert actual(log.drop(columns="label"), shuffled(log)[["day", "id", "label"]]) == right.mean()


def test_positions_count_only_where_they_are_called_so(actual, log, right):
    data = saved(log.drop(columns=["label", "id"]), "log.csv")
    with pytest.raises(AutoEvalError, match=r"names its rows by 'id'.*id_column"):
        actual(data, saved(log[["id", "label"]][:500]))
    with pytest.raises(AutoEvalError, match="positions run from 0 to 999"):
        actual(data, dict(zip(log.id, log.label, strict=True)))
    assert actual(data, saved(log[["label"]].assign(row=log.index))) == right.mean()


def test_keys_that_fit_both_the_index_and_a_column_are_ambiguous(actual, log, right):
    data, labels = log.drop(columns="label"), log.label[5:500].to_dict()
    with pytest.raises(AutoEvalError, match="index or its column 'id'"):
        actual(data, labels)
    assert actual(data, labels, id_column="row") == right[5:500].mean()


@pytest.mark.parametrize(
    "form",
    [
        lambda day: day.label.to_dict(),
        lambda day: day.label,
        lambda day: saved(day[["label"]], index=True),
    ],
)
def test_a_repeated_index_is_refused(actual, table, form):
    days = [part.reset_index(drop=True) for part in (table.new[:500], table.new[500:])]
    with pytest.raises(AutoEvalError, match="ids are not unique"):
        actual(pd.concat(days).drop(columns="label"), form(days[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f: pd.concat([f, f[:1].assign(label="other")]),
            "different labels for the rows '1'",
        ),
        (lambda f: f.assign(id="1.23457E+11"), "a spreadsheet has rounded"),
        (lambda f: f.assign(id=f.id + 5000), "are for '5001'.*named '1'"),
        (lambda f: f[["label"]], "no column of row ids"),
    ],
)
def test_labels_that_fit_no_row_or_several_ways_are_refused(actual, log, change, message):
    with pytest.raises(AutoEvalError, match=message):
        actual(log.drop(columns="label"), saved(change(log[["id", "label"]])))


def test_a_series_in_another_order(actual, table_uri, table, right):
    data, labels = table.new.drop(columns="label"), shuffled(table.new.label)
    assert actual(data, labels) == right.mean()
    with pytest.raises(AutoEvalError, match="labels' index"):
        evaluate(table_uri, data, targets=labels)
    with pytest.raises(AutoEvalError, match="labels' index"):
        autoeval.log_reference(table_uri, data, labels)
    unrelated = table.new.label.reset_index(drop=True)
    assert evaluate(table_uri, data, targets=unrelated, **QUICK)["actual_accuracy"] == right.mean()


@pytest.mark.parametrize("blank", [None, np.nan, "", " ", "NULL", "N/A"])
def test_partial_labels_give_their_figure_count_and_an_interval(table_uri, table, right, blank):
    known = np.arange(1000) % 100 > 0
    labels = [label if kept else blank for label, kept in zip(table.new.label, known, strict=True)]
    found = evaluate(table_uri, table.new, targets=labels, **QUICK)
    assert (found["actual_accuracy"], found["labels"]) == (right[known].mean(), 990)
    lower, upper = found["actual_accuracy_lower"], found["actual_accuracy_upper"]
    assert lower <= right.mean() <= upper < lower + 0.01


def test_other_is_always_a_mistake(actual, table_uri, table, right):
    labels = table.new.label.mask(table.new.index % 4 == 0, "Other")
    truth = np.mean(right & (labels != "Other"))
    assert evaluate(table_uri, table.new, targets=labels, **QUICK)["actual_accuracy"] == truth
    assert actual(table.new, labels.to_dict()) == truth
    sheet = pd.read_csv(autoeval.audit(table_uri, table.new, 1000, **QUICK))
    sheet.assign(label=labels[sheet.row].to_numpy()).to_csv("audit.csv")
    assert autoeval.audit_result("audit.csv")["audit/estimated_accuracy"] == pytest.approx(truth)


def test_other_in_a_reference_lowers_the_estimate(cnn, digits):
    images, labels = digits.reference
    labels = np.where(np.arange(len(labels)) % 5 == 0, "other", labels.astype(str))
    truth = np.mean(support.logits(cnn, images).argmax(1).astype(str) == labels)
    assessment = support.core_estimator(cnn, images, labels, support.EVALUATORS, meta_sets=60)(
        digits.new[0]
    )
    assert assessment.regressor.reference_value == truth
    assert assessment.estimates["dal"].value == pytest.approx(truth, abs=0.06)


def test_a_class_that_is_called_other_stays_a_class(table):
    renamed = support.Splits(*(part.replace({"label": {"default": "other"}}) for part in table))
    model = support.table_pipeline(renamed)
    found = evaluate(model, renamed.new, targets="label", reference=renamed.reference, **QUICK)
    assert found["actual_accuracy"] == model.score(renamed.new, renamed.new.label)


def test_an_id_column_is_never_a_feature(table):
    numbered = support.Splits(*(part.assign(id=part.index) for part in table))
    uri = support.log_table_model(numbered)  # its pipeline asks for the column, and drops it
    first, second = (
        evaluate(uri, numbered.new.assign(id=ids), id_column="id", **QUICK)
        for ids in (np.arange(1000, 2000), np.arange(10**6, 10**6 + 1000))
    )
    assert first == second and support.regressor_count(uri) == 1
