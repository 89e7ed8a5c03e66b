"""The Ray engine, on a real local cluster of two workers."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from mlflow_autoeval import AutoEvalError
from mlflow_autoeval.pipeline.engines import start_local_ray
from plugin_tests import support
from plugin_tests.support import core_estimator


@pytest.fixture(scope="module", autouse=True)
def cluster():
    import ray

    environment = {"env_vars": {"PYTHONPATH": str(support.ROOT)}}
    start_local_ray(num_cpus=2, runtime_env=environment, object_store_memory=2**28)
    yield
    ray.shutdown()


class DiesOnce:
    """A model that kills the first worker to reach its twentieth batch."""

    def __init__(self, model, marker):
        self.model, self.marker, self.driver, self.calls = model, marker, os.getpid(), 0

    def predict_proba(self, frame):
        self.calls += os.getpid() != self.driver
        if self.calls == 20 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.model.predict_proba(frame)


def test_ray_matches_the_local_engine_on_files(cnn, digits):
    model = torch.export.export(cnn, (torch.rand(1, 1, 16, 16),)).module()
    folder = support.write_images("new", np.tile(support.blurred(digits.new[0], 2), (3, 1, 1)))
    local, spread = (
        core_estimator(model, *digits.reference, ("dal", "fid"), engine=e) for e in ("local", "ray")
    )
    expected = local(folder)
    for name in ("dal", "fid"):
        assert spread(folder).metrics(name) == pytest.approx(expected.metrics(name), abs=1e-4)
    (folder / "0700.png").write_text("broken")
    with pytest.raises(AutoEvalError, match=r"0700\.png"):
        spread(folder)


def test_a_local_cluster_listens_on_loopback_only():
    import psutil

    sockets = [
        each for child in psutil.Process().children(True) for each in child.net_connections()
    ]
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    assert hosts and hosts <= {"127.0.0.1", "::1"}


def test_a_worker_killed_midway_changes_nothing(table):
    model = DiesOnce(support.table_pipeline(table), Path("killed").absolute())
    local, spread = (
        core_estimator(model, table.reference, "label", engine=e)(table.new)
        for e in ("local", "ray")
    )
    assert model.marker.exists() and spread.metrics("dal") == local.metrics("dal")
