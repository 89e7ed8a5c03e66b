"""What reaches the tracking server, and what a regressor gives away."""

import io
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import mlflow_autoeval as autoeval
from plugin_tests import servers, support
from plugin_tests.support import QUICK, QUICK_FLAGS, command
from plugin_tests.test_other_frameworks import reviews

MARKER = "zq7marker"


@pytest.fixture
def server_files(store, tmp_path):
    """A store of the test's own, whose database and artifacts all lie in this folder."""
    folder = tmp_path / "server"
    folder.mkdir()
    uri = f"sqlite:///{folder}/mlflow.db"
    mlflow.MlflowClient(uri).create_experiment("private", (folder / "files").as_uri())
    with servers.using(uri, "private"):
        yield folder


def contents(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_csv().encode()
    if zipfile.is_zipfile(path):
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        return b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()


def files_holding(text, folder):
    spellings = [text.encode(encoding) for encoding in ("utf-8", "utf-32-le")]  # NumPy's is wide
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.name
        for path in paths
        if any(spelling in str(path).encode() + contents(path) for spelling in spellings)
    }


def run_every_command(model, data, labelled, labels, cut, *flags):
    flags = [*QUICK_FLAGS, *flags]
    for arguments in (
        ["estimate", model, data, "--labels", labels],
        ["monitor", model, data, *cut],
        ["monitor", model, data, *cut, "--labels", labels],
        ["backtest", model, labelled, "--evaluators=dal,atc"],
        ["audit", model, data, "-n", 20],
    ):
        result = command(*arguments, *flags)
        assert result.exit_code == 0, result.stderr
    sheet = pd.read_csv("audit.csv")
    sheet.assign(label="other", comment=MARKER).to_csv("audit.csv")
    assert command("audit", "--labels=audit.csv").exit_code == 0
    Path("audit.csv").unlink()


def test_no_id_file_name_or_cell_of_new_data_reaches_the_server(
    server_files, pipeline, table, cnn, digits
):
    def marked(frame, name):
        ids = pd.Index([f"{MARKER}{row}@example.org" for row in range(len(frame))], name="email")
        frame = frame.set_axis(ids).assign(comment=MARKER, day="2026-04-03")
        frame.to_csv(f"{name}.csv")
        frame.to_parquet(f"{name}.parquet")
        frame.label.to_csv("late.csv")
        return frame

    daily = ["--time-column=day", "--period=day"]
    uri = support.log_table_model(table)
    loans = marked(table.new.assign(region=MARKER), "loans")
    run_every_command(uri, "loans.parquet", "loans.csv", "late.csv", daily)
    result = mlflow.models.evaluate(uri, loans, evaluators="dal", evaluator_config=QUICK)
    assert list(result.artifacts["dal_rows"].content.row) == list(loans.index)

    texts = reviews(0)
    uri = support.log_sklearn(
        make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts.text, texts.label)
    )
    autoeval.log_reference(uri, reviews(1))
    marked(texts.assign(text=f"{MARKER} " + texts.text), "texts")
    run_every_command(uri, "texts.csv", "texts.parquet", "late.csv", daily)

    log = pd.DataFrame({"score": pipeline.predict_proba(table.new)[:, 1], "label": table.new.label})
    reference = autoeval.log_reference(None, log)
    marked(log, "log")
    run_every_command(
        "none", "log.csv", "log.parquet", "late.csv", daily, f"--reference={reference}"
    )

    uri, names = support.log_with_reference(cnn, digits), {}
    for row, (image, label) in enumerate(zip(*(part[:60] for part in digits.new), strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{MARKER}{row}.png")
        names[f"{label}/{MARKER}{row}.png"] = label
    pd.Series(names, name="label").to_csv("late.csv")
    run_every_command(uri, "photos", "photos", "late.csv", ["--size=30"])
    assert command("estimate", uri, f"photos/{next(iter(names))}", *QUICK_FLAGS).exit_code == 0

    assert files_holding(MARKER, server_files) == set()
    command("estimate", uri, "photos", "--id-column=file", *QUICK_FLAGS)
    assert files_holding(MARKER, server_files) == {"dal_rows.csv", "dal_report.html"}


def test_ids_stay_out_of_a_large_table_of_rows_too(server_files, table):
    frame = table.new.sample(101_000, replace=True, random_state=0)
    support.evaluate(
        support.log_table_model(table), frame.set_axis(MARKER + frame.index.astype(str)), **QUICK
    )
    assert list(server_files.rglob("dal_rows.parquet")) and not files_holding(MARKER, server_files)


def test_work_inside_a_run_stays_in_that_runs_experiment(store, pipeline, table):
    private = mlflow.create_experiment("kept apart")
    with mlflow.start_run(experiment_id=private):
        uri = support.log_sklearn(pipeline)
        info = autoeval.fit_regressor(uri, table.reference, **QUICK)
        autoeval.audit(uri, table.new, **QUICK)
        autoeval.backtest(uri, {"new": table.new}, evaluators=["dal"], **QUICK)
    assert mlflow.get_logged_model(info.model_id).experiment_id == private
    names = {run.info.run_name for run in mlflow.search_runs([private], output_format="list")}
    assert names >= {f"autoeval {job}" for job in ("fit", "reference", "audit", "backtest")}


def stored_arrays(info):
    folder = Path(mlflow.artifacts.download_artifacts(info.model_uri, dst_path="regressor"))
    return dict(np.load(folder / "data/regressor/arrays.npz"))


def unit(vectors):
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


@pytest.mark.parametrize("columns", [8, 60])
def test_no_reference_row_can_be_recovered_from_a_regressor(store, columns):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, columns))
    rows[0] *= 5  # an outlier, which makes a cluster of its own
    frame = pd.DataFrame(rows).add_prefix("x")
    frame["name"] = [f"{MARKER}{row}" for row in range(50)]
    frame["doctor"] = frame.name.astype("category")
    labels = rows[:, 0] + rng.normal(0, 0.5, 50) > 0
    info = autoeval.fit_regressor(
        lambda batch: batch.iloc[:, :columns].fillna(0).to_numpy() @ [2, *[0.01] * (columns - 1)],
        (frame, labels),
        evaluators=["dal", "fid", "kcfca"],
        **QUICK,
    )
    arrays = stored_arrays(info)
    assert not files_holding(MARKER, "regressor")
    manifest = Path("regressor/data/regressor/regressor.json").read_text()
    assert not any(f"{value:.12f}"[:-1] in manifest for value in rows.ravel())

    # Any stored vector might point at a row, from any stored centre or from the mean.
    standard = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).clip(-6, 6)
    centres = [np.zeros(columns)] + [
        values[:columns] for key, values in arrays.items() if key.endswith(("centre", "mean"))
    ]
    matrices = {
        key: values
        for key, values in arrays.items()
        if values.ndim == 2 and values.shape[1] >= columns and values.dtype.kind == "f"
    }
    assert {
        "dal/state/folds/0/features/prototypes",
        "fid/factor",
        "kcfca/factor",
    } <= matrices.keys()
    for key, vectors in matrices.items():
        for centre in centres:
            cosines = np.abs(unit(vectors[:, :columns]) @ unit(standard - centre).T)
            assert cosines.max() < 0.999, key


def test_prototypes_are_means_of_several_distinct_rows_of_one_class():
    from mlflow_autoeval.estimators.dal.prototypes import prototypes

    points = np.vstack([np.eye(60), np.tile(np.eye(60)[59], (9, 1))])
    labels = np.array([0] * 23 + [1] * 34 + [2] * 2 + [3] * 10)
    means, classes = prototypes(points, labels)
    members = means > 0
    assert members.sum(axis=1).min() >= 5 and members.sum(axis=0).max() == 1
    assert [set(labels[:60][each]) for each in members] == [{label} for label in classes]
    assert set(classes) == {0, 1}
