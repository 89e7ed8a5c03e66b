"""Real models and a real MLflow store, small enough to be quick."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["HF_HUB_OFFLINE"] = "1"  # with an empty cache, so that no test has the default encoder
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-such-cache")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test processes run side by side
os.environ.setdefault("TQDM_DISABLE", "1")

import mlflow
import pytest

from plugin_tests import support


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    uri = f"sqlite:///{folder}/mlflow.db"
    mlflow.set_tracking_uri(uri)
    experiment = mlflow.create_experiment("tests", artifact_location=(folder / "files").as_uri())
    mlflow.set_experiment(experiment_id=experiment)
    return uri


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def digits():
    return support.digit_splits()


@pytest.fixture(scope="session")
def cnn(digits):
    return support.train(support.DigitNet(), *digits.training)


@pytest.fixture(scope="session")
def cnn_uri(store, cnn, digits):
    """The CNN, logged with MLflow's defaults and linked to its reference."""
    return support.log_with_reference(cnn, digits)


@pytest.fixture(scope="session")
def fitted(cnn_uri):
    """A regressor with the default options and every evaluator."""
    import mlflow_autoeval as autoeval

    return autoeval.fit_regressor(cnn_uri, evaluators=support.EVALUATORS)


@pytest.fixture(scope="session")
def table():
    return support.loan_table()


@pytest.fixture(scope="session")
def table_uri(store, table):
    return support.log_table_model(table)


@pytest.fixture(scope="session")
def pipeline(table):
    return support.table_pipeline(table)


@pytest.fixture(scope="session")
def right(pipeline, table):
    """Whether the table's model gets each new row right."""
    return pipeline.predict(table.new.drop(columns="label")) == table.new.label.to_numpy()


@pytest.fixture
def experiment(store, request):
    """An active experiment of the test's own, so that its series meet no others."""
    yield mlflow.set_experiment(request.node.nodeid[-200:]).experiment_id
    mlflow.set_experiment("tests")
