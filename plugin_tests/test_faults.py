"""Unattended use by a team, against SQLite and against a server that proxies its artifacts."""

import signal
import time

import mlflow
import pytest

import mlflow_autoeval as autoeval
from plugin_tests import servers, support
from plugin_tests.support import QUICK, evaluate

CALL = """
import os, resource, signal, sys, mlflow, mlflow_autoeval as autoeval
{before}
config = {config}
result = mlflow.models.evaluate("{uri}", "new.parquet", evaluators=["dal"], evaluator_config=config)
print(result.metrics["dal/estimated_accuracy"])
"""
# Something happens to the process just before it calls the named function.
STRIKE = """
import {module} as target
original = target.{function}
def struck(*args, **kwargs):
    {action}
    return original(*args, **kwargs)
target.{function} = struck
"""
STAGES = [
    ("mlflow_autoeval.estimators.fitting", "learn"),
    ("mlflow", "MlflowClient.log_model_artifacts"),
    ("mlflow", "MlflowClient.finalize_logged_model"),
]


@pytest.fixture(scope="module", params=["sqlite", "server"])
def team_store(request, store, tmp_path_factory):
    if request.param == "sqlite":
        yield store
        return
    with (
        servers.tracking_server(tmp_path_factory.mktemp("server")) as address,
        servers.using(address, "team"),
    ):
        yield address


@pytest.fixture
def model_uri(team_store, table):
    table.new.to_parquet("new.parquet")
    return support.log_table_model(table)


def start_call(uri, before="", **environment):
    return support.start(
        "-c",
        CALL.format(uri=uri, before=before, config=QUICK),
        MLFLOW_EXPERIMENT_NAME="faults",
        MLFLOW_EXPERIMENT_ID="",
        **environment,
    )


def struck_call(uri, stage, action, **environment):
    mlflow.get_experiment_by_name("faults") or mlflow.create_experiment("faults")
    process = start_call(
        uri, STRIKE.format(module=stage[0], function=stage[1], action=action), **environment
    )
    process.errors = process.communicate(timeout=300)[1]
    return process


def assert_recovers(uri):
    assert support.regressor_count(uri) == 0
    assert 0.7 < evaluate(uri, "new.parquet", **QUICK)["estimated_accuracy"] < 0.95


def test_a_client_does_everything_across_experiments(team_store, cnn, digits):
    uri = support.log_with_reference(cnn, digits)
    version = mlflow.register_model(uri, "team-digits").version
    mlflow.MlflowClient().set_registered_model_alias("team-digits", "live", version)
    with mlflow.start_run(experiment_id=mlflow.create_experiment("fits")):
        info = autoeval.fit_regressor("models:/team-digits@live", **QUICK)
    with mlflow.start_run(experiment_id=mlflow.create_experiment("production")) as run:
        found = evaluate("models:/team-digits@live", digits.new[0], **QUICK)
    assert mlflow.get_run(run.info.run_id).data.tags["autoeval.regressor_uri"] == info.model_uri
    assert run.info.artifact_uri.startswith("mlflow-artifacts:") == team_store.startswith("http")
    registered = (
        f"models:/team-regressor/{mlflow.register_model(info.model_uri, 'team-regressor').version}"
    )
    assert evaluate(uri, digits.new[0], regressor=registered) == found


def test_a_fit_killed_at_any_stage_leaves_no_regressor(model_uri):
    for stage in STAGES:
        assert (
            struck_call(model_uri, stage, "os.kill(os.getpid(), signal.SIGKILL)").returncode
            == -signal.SIGKILL
        )
    assert_recovers(model_uri)


def test_ctrl_c_ends_the_runs(model_uri):
    process = struck_call(model_uri, STAGES[0], "os.kill(os.getpid(), signal.SIGINT)")
    assert "KeyboardInterrupt" in process.errors
    runs = mlflow.search_runs(experiment_names=["faults"], max_results=2, output_format="list")
    assert {run.info.status for run in runs} <= {"KILLED", "FAILED"}
    assert_recovers(model_uri)


def test_a_full_disk_leaves_no_regressor(model_uri):
    no_room = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    process = struck_call(
        model_uri, ("mlflow_autoeval.tracking.regressors", "save_regressor"), no_room
    )
    assert process.returncode == 1 and "File too large" in process.errors
    assert_recovers(model_uri)


def test_eight_first_calls_at_once_agree(model_uri):
    mlflow.get_experiment_by_name("faults") or mlflow.create_experiment("faults")
    calls = [start_call(model_uri) for _ in range(8)]
    assert len({support.finish(call).split()[-1] for call in calls}) == 1


def test_two_monitors_log_no_batch_twice(model_uri):
    autoeval.fit_regressor(model_uri, **QUICK)
    experiment = mlflow.create_experiment("two monitors")
    command = [
        "-m",
        "mlflow_autoeval",
        "monitor",
        model_uri,
        "new.parquet",
        "--size",
        100,
        "--labels",
        "label",
    ]
    flags = [f"--{key}={value}" for key, value in QUICK.items()]
    for process in [
        support.start(*command, *flags, MLFLOW_EXPERIMENT_ID=experiment, MLFLOW_EXPERIMENT_NAME="")
        for _ in "12"
    ]:
        support.finish(process)
    (series,) = mlflow.search_runs(
        [experiment], "tags.`autoeval.series` != ''", output_format="list"
    )
    for key in ("dal/estimated_accuracy", "dal/actual_accuracy"):
        history = mlflow.MlflowClient().get_metric_history(series.info.run_id, key)
        assert sorted(point.step for point in history) == list(range(10))


def test_a_server_that_goes_away_mid_fit(store, table, tmp_path):
    table.new.to_parquet("new.parquet")
    port, waiting = servers.free_port(), "open('waiting', 'w').close(); sys.stdin.read()"
    with servers.tracking_server(tmp_path, port=port) as address, servers.using(address, "faults"):
        uri = support.log_table_model(table)
        strike = STRIKE.format(module=STAGES[1][0], function=STAGES[1][1], action=waiting)
        process = start_call(uri, strike, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
        while not (tmp_path / "waiting").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
    assert "Connection" in process.communicate(timeout=300)[1] and process.returncode == 1
    with servers.tracking_server(tmp_path, port=port) as address, servers.using(address, "faults"):
        assert_recovers(uri)
