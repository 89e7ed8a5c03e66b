"""Stores as teams keep them, and what a call leaves behind in the process."""

import secrets
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests import servers, support
from plugin_tests.support import QUICK, evaluate

pytestmark = pytest.mark.usefixtures("store")


def test_calls_go_on_after_a_fits_run_is_collected(pipeline, table, tmp_path):
    with servers.using(f"sqlite:///{tmp_path}/own.db", "collected") as store:
        uri = support.log_sklearn(pipeline)
        info = autoeval.fit_regressor(uri, table.reference, **QUICK)
        before = evaluate(uri, table.new, **QUICK)
        autoeval.monitor(uri, table.new[:500], series="s", size=500, **QUICK)
        mlflow.delete_run(info.run_id)
        support.finish(support.start("-m", "mlflow", "gc", "--backend-store-uri", store))
        with pytest.raises(mlflow.MlflowException, match="not found"):
            mlflow.get_run(info.run_id)
        assert evaluate(uri, table.new, **QUICK) == before
        assert len(autoeval.monitor(uri, table.new, series="s", size=500)) == 2


def test_a_space_in_a_datasets_name_leaves_a_file_store_readable(table, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    table.new.to_csv("April loans.csv")
    with servers.using((tmp_path / "files").as_uri(), "spaces"):
        uri = support.log_table_model(table)
        for data in ("April loans.csv", mlflow.data.from_pandas(table.new, name="May loans")):
            estimate = evaluate(uri, data, **QUICK)["estimated_accuracy"]
        assert (
            list(mlflow.search_runs()["metrics.dal/estimated_accuracy"].dropna()) == [estimate] * 2
        )
        assert mlflow.search_logged_models(output_format="list")


def test_no_search_names_more_than_a_hundred_experiments(pipeline, table, tmp_path, monkeypatch):
    sizes = []

    def counting(name):
        real = getattr(mlflow, name)
        monkeypatch.setattr(
            mlflow,
            name,
            lambda *a, **k: sizes.append(len(a[0] if a else k["experiment_ids"])) or real(*a, **k),
        )

    with servers.using(f"sqlite:///{tmp_path}/own.db", "first"):
        pinned = autoeval.fit_regressor(pipeline, table.reference, **QUICK).model_uri
        for number in range(120):
            mlflow.set_experiment(f"later {number}")
        counting("search_runs")
        counting("search_logged_models")
        evaluate(pipeline, table.new, **QUICK)
        assert support.tags()["autoeval.regressor_uri"] == pinned and max(sizes) == 100


def test_a_model_folder_from_another_store(table_uri, table, right, tmp_path):
    folder = shutil.copytree(mlflow.artifacts.download_artifacts(table_uri), "downloaded")
    with servers.using(f"sqlite:///{tmp_path}/own.db", "elsewhere"):
        autoeval.log_reference(folder, table.reference)
        assert (
            evaluate(folder, table.new, targets="label", **QUICK)["actual_accuracy"] == right.mean()
        )


def test_a_registered_version_whose_logged_model_was_deleted(table, right):
    uri = support.log_table_model(table)
    registered = f"models:/orphan/{mlflow.register_model(uri, 'orphan').version}"
    mlflow.MlflowClient().delete_logged_model(uri.split("/")[-1])
    assert (
        evaluate(registered, table.new, targets="label", **QUICK)["actual_accuracy"] == right.mean()
    )


def test_the_regressor_has_a_signature_and_takes_params(table_uri, table):
    uri = autoeval.fit_regressor(table_uri, **QUICK).model_uri
    regressor = mlflow.pyfunc.load_model(uri)
    signature = regressor.metadata.signature
    assert "dal/estimated_accuracy" in signature.outputs.input_names()
    # Unity Catalog's own check, which needs no server.
    UcModelRegistryStore._validate_model_signature(None, mlflow.artifacts.download_artifacts(uri))
    table.new.to_csv("new.csv")
    found = regressor.predict("new.csv", {"confidence_level": 0.5}).iloc[0]
    assert (
        found["dal/accuracy_lower"]
        == evaluate(table_uri, table.new, regressor=uri, confidence_level=0.5)["accuracy_lower"]
    )


def test_runs_get_names_of_their_own(table_uri, table):
    names = set()
    for _ in range(3):
        evaluate(table_uri, table.new[:50], **QUICK)
        names.add(mlflow.last_active_run().info.run_name)
    assert len(names) == 3


def test_a_fit_is_not_autologged_and_is_not_the_last_logged_model(table):
    table.reference.to_parquet("reference.parquet")
    output = support.run_python(
        f"""
        import mlflow, mlflow_autoeval as autoeval, pandas as pd
        from sklearn.linear_model import LogisticRegression
        mlflow.set_experiment("autologged")
        frame = pd.read_parquet("reference.parquet")[["income", "label"]]
        model = LogisticRegression().fit(frame[["income"]], frame.label)
        own = mlflow.sklearn.log_model(model, name="own", pip_requirements=[])
        mlflow.sklearn.autolog()
        info = autoeval.fit_regressor(own.model_uri, frame, **{QUICK})
        print(mlflow.last_logged_model().name, len(mlflow.search_logged_models()))
        print(len(mlflow.get_run(info.run_id).data.params))
    """,
        MLFLOW_EXPERIMENT_ID="",
        MLFLOW_EXPERIMENT_NAME="",
    )
    assert output.split()[-3:] == ["own", "2", "0"]


@pytest.fixture(scope="module")
def guarded(store, tmp_path_factory, table):
    """A server with basic auth, a model of the administrator's, and a user who may only read it."""
    from mlflow.server.auth.client import AuthServiceClient

    folder, password = tmp_path_factory.mktemp("guarded"), secrets.token_hex(16)
    Path(folder, "auth.ini").write_text(
        "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
        f"admin_username = admin\nadmin_password = {password}\nauth_cache_ttl_seconds = 600\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    settings = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": password}
    with (
        servers.tracking_server(folder, "--app-name", "basic-auth", **settings) as address,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        patch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        with servers.using(address, "models"):
            uri = support.log_table_model(table)
            AuthServiceClient(address).create_user("reader", password)
        patch.setenv("MLFLOW_TRACKING_USERNAME", "reader")
        yield address, uri


def test_a_reader_can_estimate_audit_backtest_and_monitor(guarded, table, right):
    address, uri = guarded
    with servers.using(address, "the reader's"):
        found = evaluate(uri, table.new, targets="label", **QUICK)
        assert mlflow.last_active_run().data.metrics["dal/actual_accuracy"] == right.mean()
        sheet = pd.read_csv(autoeval.audit(uri, table.new, **QUICK))
        sheet.assign(label=table.new.label[sheet.row].to_numpy()).to_csv("audit.csv")
        assert autoeval.audit_result("audit.csv")["audit/labels"] == 100
        ranking = autoeval.backtest(uri, {"new": table.new}, evaluators=["dal"], **QUICK)
        assert ranking.bias[0] == pytest.approx(found["estimated_accuracy"] - right.mean())
        assert len(autoeval.monitor(uri, table.new, size=500, **QUICK)) == 2


def test_a_readers_reference_holds_only_in_their_experiment(guarded, pipeline, table):
    address, uri = guarded
    with servers.using(address, "with a reference"):
        with pytest.warns(UserWarning, match="EDIT on the model's experiment"):
            autoeval.log_reference(uri, table.new[:100])
        own = evaluate(uri, table.new, **QUICK)["reference_accuracy"]
    with servers.using(address, "without one"):
        shared = evaluate(uri, table.new, **QUICK)["reference_accuracy"]
    assert [own, shared] == [pipeline.score(f, f.label) for f in (table.new[:100], table.reference)]


def test_a_reader_in_anothers_experiment_is_told_which_permission_is_missing(guarded, table):
    address, uri = guarded
    calls = [
        lambda: evaluate(uri, table.new),
        lambda: autoeval.log_reference(uri, table.new),
        lambda: autoeval.audit(uri, table.new),
        lambda: autoeval.backtest(uri, {"new": table.new}),
        lambda: autoeval.monitor(uri, table.new, size=500, **QUICK),
    ]
    with servers.using(address, "models"):
        for call in calls:
            with pytest.raises(AutoEvalError, match="permission EDIT on the active experiment"):
                call()
