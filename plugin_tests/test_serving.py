import pytest
import requests

import mlflow_autoeval as autoeval
from plugin_tests import servers
from plugin_tests.support import QUICK, evaluate, write_images


def test_a_served_regressor_answers_a_posted_batch(cnn_uri, store, digits, tmp_path):
    uri = autoeval.fit_regressor(cnn_uri, **QUICK).model_uri
    expected = evaluate(cnn_uri, digits.new[0][:50], regressor=uri)["estimated_accuracy"]
    command = ["models", "serve", "-m", uri, "--env-manager", "local"]
    with servers.serving(tmp_path, *command, health="ping", MLFLOW_TRACKING_URI=store) as address:
        answer = requests.post(
            f"{address}/invocations", json={"inputs": digits.new[0][:50].tolist()}, timeout=120
        )
    assert answer.json()["predictions"][0]["dal/estimated_accuracy"] == pytest.approx(
        expected, abs=1e-6
    )


def test_a_served_regressor_reads_files_only_in_its_folder(cnn_uri, store, digits, tmp_path):
    uri = autoeval.fit_regressor(cnn_uri, **QUICK).model_uri
    for folder in ("open", "closed"):
        write_images(folder, digits.new[0][:2])
    command = ["models", "serve", "-m", uri, "--env-manager", "local"]
    settings = {"MLFLOW_TRACKING_URI": store, "MLFLOW_AUTOEVAL_SERVED_FOLDER": "open"}
    with servers.serving(tmp_path, *command, health="ping", **settings) as address:
        allowed, *refused = (
            requests.post(f"{address}/invocations", json={"inputs": inputs}, timeout=120)
            for inputs in (["open/0000.png"], ["open/../closed/0000.png"], "closed")
        )
    assert allowed.ok
    for answer in refused:
        assert "reads files only below" in answer.text


def test_a_served_regressor_takes_a_table_in_each_json_form(table_uri, store, table, tmp_path):
    uri, batch = autoeval.fit_regressor(table_uri, **QUICK).model_uri, table.new.dropna()[:200]
    expected = evaluate(table_uri, batch, regressor=uri, confidence_level=0.5)["accuracy_lower"]
    forms = [
        {"dataframe_split": batch.to_dict("split")},
        {"dataframe_records": batch.to_dict("records")},
        {"inputs": batch.to_dict("list")},
        {"inputs": batch.drop(columns="label").to_numpy().tolist()},
    ]
    command = ["models", "serve", "-m", uri, "--env-manager", "local"]
    with servers.serving(tmp_path, *command, health="ping", MLFLOW_TRACKING_URI=store) as address:
        for form in forms:
            body = form | {"params": {"confidence_level": 0.5}}
            answer = requests.post(f"{address}/invocations", json=body, timeout=120)
            assert answer.ok, answer.text
            assert answer.json()["predictions"][0]["dal/accuracy_lower"] == pytest.approx(expected)
