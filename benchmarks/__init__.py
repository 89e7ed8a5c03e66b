"""Long measurements of accuracy and speed. They need the benchmark data, given as --data."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
