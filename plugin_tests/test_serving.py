import pytest
import requests

import mlflow_autoeval as autoeval
from plugin_tests import servers
from plugin_tests.support import QUICK, evaluate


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
