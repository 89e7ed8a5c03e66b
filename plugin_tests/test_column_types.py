"""The model gets each column as the reference had it, from any frame and any file."""

import unicodedata
from datetime import date
from decimal import Decimal
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")
TEXT_COLUMNS = {
    "version": ["1.10", "1.1", "2.0"],
    "member": ["true", "false"],
    "postcode": ["02134", "10115", "00501"],
    "town": ["Zürich", "Málaga", "NA"],
}


def accounts(seed, rows=500):
    """A made-up table in which every column matters, and most look like another type."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"income": rng.integers(20_000, 90_000, rows), "rate": rng.normal(3, 1, rows).round(2)}
    )
    merit = (frame.income - 55_000) / 15_000 + frame.rate - 3 + rng.logistic(size=rows) / 2
    for name, values in TEXT_COLUMNS.items():
        frame[name] = rng.choice(values, rows)
        merit += 2 * (frame[name] == values[0]) - 0.7
    return frame.assign(label=np.where(merit > 0, "kept", "lost"))


@pytest.fixture(scope="module")
def model():
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (StandardScaler(), ["income", "rate"]), (encoder, list(TEXT_COLUMNS))
    )
    training = accounts(0)
    return make_pipeline(columns, LogisticRegression()).fit(
        training.drop(columns="label"), training.label
    )


@pytest.fixture(scope="module")
def uri(store, model):
    uri = support.log_sklearn(model)
    autoeval.log_reference(uri, accounts(1))
    return uri


@pytest.fixture(scope="module")
def clean(uri, model):
    found = evaluate(uri, accounts(2), targets="label", **QUICK)
    assert found["actual_accuracy"] == model.score(accounts(2), accounts(2).label)
    return found


def csv(frame, name="table.csv", **style):
    frame.to_csv(name, index=False, **style)
    return name


def workbook(frame, **placing):
    with pd.ExcelWriter("table.xlsx") as book:
        pd.DataFrame({"notes": ["exported on Monday"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="rows", index=False, **placing)
    return "table.xlsx"


def parts(frame):
    Path("parts/_temporary").mkdir(parents=True)
    Path("parts/_SUCCESS").touch()
    for name, rows in {"part-0": frame[:200], "part-1": frame[200:], "_temporary/p": frame}.items():
        rows.to_parquet(f"parts/{name}.parquet", index=False)
    return "parts"


def grouped(frame, mark):
    return frame.assign(income=frame.income.map("{:,}".format).str.replace(",", mark))


FILES = {
    "plain": csv,
    "Windows-1252": lambda f: csv(f, encoding="cp1252", sep=";", decimal=","),
    "UTF-16": lambda f: csv(f, "table.txt", encoding="utf-16", sep="\t"),
    "gzip": lambda f: csv(f, "table.csv.gz"),
    "capitals": lambda f: csv(f.rename(columns=str.upper), "TABLE.CSV"),
    "thousands in a tab file": lambda f: csv(grouped(f, ","), "table.tsv", sep="\t"),
    "thousands in quotes": lambda f: csv(grouped(f, ",")),
    "European thousands": lambda f: csv(grouped(f, "."), sep=";", decimal=","),
    "spaced thousands": lambda f: csv(
        grouped(f, "\N{NARROW NO-BREAK SPACE}"), sep=";", decimal=","
    ),
    "decomposed accents": lambda f: csv(f.assign(town=f.town.str.normalize("NFD"))),
    "retyped by a spreadsheet": lambda f: csv(
        f.assign(member=f.member.str.upper(), postcode=f.postcode.astype(int))
    ),
    "padded cells": lambda f: csv(f.map(" {} ".format)),
    "JSON lines": lambda f: f.to_json("table.jsonl", orient="records", lines=True) or "table.jsonl",
    "workbook": workbook,
    "workbook with a margin": lambda f: workbook(
        f.astype({"postcode": int}), startrow=3, startcol=1
    ),
    "Parquet parts": parts,
    "partitioned Parquet": lambda f: f.to_parquet("towns", partition_cols=["town"]) or "towns",
    "pyarrow frame": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "pyarrow table": pa.Table.from_pandas,
    "sparse frame": lambda f: f.astype({"rate": pd.SparseDtype(float, 0)}),
    "Polars": pl.from_pandas,
    "lazy Polars": lambda f: pl.from_pandas(f).lazy(),
    "decimals": lambda f: f.assign(rate=f.rate.astype(str).map(Decimal)),
}


@pytest.mark.parametrize("form", FILES)
def test_each_form_gives_the_clean_result_as_batch_and_as_reference(
    uri, clean, form, tmp_path, monkeypatch
):
    assert evaluate(uri, FILES[form](accounts(2)), targets="label", **QUICK) == clean
    (tmp_path / "reference").mkdir()
    monkeypatch.chdir(tmp_path / "reference")
    reference = FILES[form](accounts(1))
    found = evaluate(uri, accounts(2), targets="label", reference=reference, **QUICK)
    assert found == pytest.approx(clean, abs=1e-6)


def test_a_signature_or_a_boosted_models_encoder_types_a_csv_reference(model):
    class Scorer(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return model.predict_proba(model_input)

    training, reference = accounts(0), accounts(1)
    rows = training.drop(columns="label")
    custom = mlflow.pyfunc.log_model(
        name="custom", python_model=Scorer(), input_example=rows[:2], pip_requirements=[]
    )
    boosted = HistGradientBoostingClassifier(
        max_iter=10, categorical_features=list(TEXT_COLUMNS)
    ).fit(rows, training.label)
    for given, own in ((custom, model), (boosted, boosted)):
        found = evaluate(given, reference, reference=csv(reference), **QUICK)
        assert found["reference_accuracy"] == own.score(reference[list(rows)], reference.label)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (
            lambda f: csv(f.assign(rate=f.rate.astype(object).mask(f.index == 6, "#DIV/0!"))),
            "'rate' holds '#DIV/0!' in data row 7",
        ),
        (
            lambda f: workbook(f.assign(rate=f.rate.astype(object).mask(f.index == 6, "#DIV/0!"))),
            "'rate' holds '#DIV/0!' in data row 7",
        ),
        (lambda f: f.astype({"version": float}), r"1\.1, which is ambiguous.*'1\.1', '1\.10'"),
        (
            lambda f: csv(f.assign(town="Москва"), encoding="cp1251"),
            "not UTF-8, UTF-16 or Windows-1252",
        ),
        (lambda f: Path("t.csv.gz").write_bytes(b"no gzip") and "t.csv.gz", "cannot be read"),
        (lambda f: Path("t.xlsx").write_bytes(b"no zip") and "t.xlsx", "damaged"),
    ],
)
def test_what_cannot_be_read_is_named(uri, save, message):
    with pytest.raises(AutoEvalError, match=message):
        evaluate(uri, save(accounts(2)), **QUICK)


def test_a_reference_names_a_failed_formula_and_numbers_with_two_readings(model):
    frame = accounts(1)
    with pytest.raises(AutoEvalError, match="'rate' holds '#DIV/0!' in data row 1"):
        autoeval.log_reference(model, csv(frame.assign(rate=["#DIV/0!", *frame.rate[1:]])))
    with pytest.raises(AutoEvalError, match=r"'income' holds '\d\d,\d{3}'.*ambiguous"):
        autoeval.log_reference(model, csv(grouped(frame, ",").assign(rate=3), sep="\t"))


def test_a_compressed_file_past_the_limit_is_refused(uri, monkeypatch):
    monkeypatch.setattr("mlflow_autoeval.data.files.MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(AutoEvalError, match="more than the limit"):
        evaluate(uri, csv(accounts(2), "table.csv.gz"))


def cycle(values, dtype=None):
    return pd.Series([values[row % len(values)] for row in range(120)], dtype=dtype)


COLUMNS = {
    "ordered": cycle(["low", "high", "mid"], pd.CategoricalDtype(["low", "mid", "high"], True)),
    "rare categories": pd.Series(
        pd.Categorical([f"n{row}" for row in range(120)], [f"n{row}" for row in range(120)][::-1])
    ),
    "numbered categories": cycle([3, 1, None], pd.CategoricalDtype([3, 2, 1])),
    "pd.cut": pd.cut(cycle([1, 15, 70]), [0, 10, 20, np.inf]),
    "pd.qcut": pd.qcut(pd.Series(range(120)), 3),
    "text and numbers": cycle([1, "many", 2.5], object),
    "lists": cycle([[1, 2], [3], []], object),
    "lists of text": cycle([["a", "b"], ["c"]], object),
    "booleans": cycle([True, False]),
    "booleans with gaps": cycle([True, None, False], object),
    "nullable integers": cycle([1, None, 3], "Int64"),
    "text with None": cycle(["a", None, "None"], object),
    "padded text": cycle([" Private", " State"]),
    "decomposed text": cycle([unicodedata.normalize("NFD", "Zürich"), "Bern"]),
    "rare postcodes": pd.Series([f"{row * 37:05}" for row in range(120)], dtype=object),
    "times": pd.Series(pd.date_range("2026-03-20", periods=120, freq="5h", tz="Europe/Berlin")),
    "dates": cycle([date(2026, 1, 31), date(2026, 2, 1)], object),
    "durations": cycle([pd.Timedelta(days=1), pd.Timedelta(hours=5)]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_reaches_the_model_as_it_came(kind):
    frame = pd.DataFrame({"row": range(120), "odd": COLUMNS[kind], "x": np.linspace(-3, 3, 120)})
    seen = []

    def scores(batch):
        seen.append(batch)
        return batch.x.fillna(0).to_numpy() + 0.01

    reference = autoeval.log_reference(scores, frame, (frame.x > 0) ^ (frame.row % 9 == 0))
    for data in (frame, csv(frame)):
        evaluate(scores, data, reference=reference, meta_sets=8, meta_set_size=16)
        batch = [each for each in seen if len(each) == 120 and list(each.row) == list(range(120))][
            -1
        ]
        pd.testing.assert_series_equal(batch.odd.sort_index(), frame.odd)
        seen.clear()


@pytest.mark.parametrize("stray", ["-", "inf", "12 000 EUR"])
def test_a_stray_cell_among_a_references_numbers_is_named(model, stray):
    frame = accounts(1).astype({"income": object})
    frame.loc[6, "income"] = stray
    frame.to_csv("reference.csv", index=False)
    with pytest.raises(AutoEvalError, match=f"'income' holds '{stray}' in data row 7"):
        autoeval.log_reference(model, "reference.csv")


def test_a_no_break_space_in_a_category_is_a_space():
    frame = accounts(1).replace({"town": {"Zürich": "New York"}})
    frame.to_csv("batch.csv", index=False)
    frame.replace({"town": {"New York": "New\N{NO-BREAK SPACE}York"}}).to_csv(
        "pasted.csv", index=False
    )
    assess = support.core_estimator(
        support.Model(predict=lambda rows: (rows.town == "New York") - 0.4),
        frame.drop(columns="label"),
        frame.town == "New York",
    )
    assert assess("pasted.csv").metrics("dal") == assess("batch.csv").metrics("dal")
