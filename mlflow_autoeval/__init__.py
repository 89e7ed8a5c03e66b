"""Estimate how well a model does on data that has no labels, in MLflow.

Importing this package lets `mlflow.evaluate(model, data, evaluators=["dal"])` work as written.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlflow_autoeval.errors import AutoEvalError, AutoEvalWarning
from mlflow_autoeval.tracking.wrapper import install

if TYPE_CHECKING:
    from mlflow_autoeval.tracking.auditing import audit, audit_result
    from mlflow_autoeval.tracking.backtesting import backtest
    from mlflow_autoeval.tracking.monitoring import monitor
    from mlflow_autoeval.tracking.references import log_reference
    from mlflow_autoeval.tracking.regressors import fit_regressor

__all__ = [
    "AutoEvalError",
    "AutoEvalWarning",
    "audit",
    "audit_result",
    "backtest",
    "fit_regressor",
    "log_reference",
    "monitor",
]
_HOMES = {
    "audit": "auditing",
    "audit_result": "auditing",
    "backtest": "backtesting",
    "fit_regressor": "regressors",
    "log_reference": "references",
    "monitor": "monitoring",
}


def __getattr__(name: str) -> Any:
    """The functions load on first use, which keeps the import and `--help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.tracking.{_HOMES[name]}"), name)


install()
