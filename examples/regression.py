"""A model that predicts a number, before and after one column changes its unit."""

import mlflow
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import mlflow_autoeval as autoeval

rng = np.random.default_rng(0)
trips = pd.DataFrame({"km": rng.gamma(3, 3, 6000), "hour": rng.integers(24, size=6000)})
pace = 2 + trips.hour.isin([7, 8, 16, 17]) + rng.normal(0, 0.3, len(trips))
trips["minutes"] = 4 + trips.km * pace  # made up
training, reference, new = trips[:2000], trips[2000:4000], trips[4000:]

model = HistGradientBoostingRegressor().fit(training[["km", "hour"]], training.minutes)
autoeval.log_reference(model, reference, "minutes")

batches = {
    "as before": new,
    "short trips only": new[new.km < 6],
    "km in metres": new.assign(km=1000 * new.km),
}
for name, batch in batches.items():
    # The targets only give the truth to compare with.
    result = mlflow.evaluate(model, batch, targets="minutes", evaluators=["dal"])
    estimate, truth = (result.metrics[f"dal/{kind}_mae"] for kind in ("estimated", "actual"))
    print(f"{name}: estimate {estimate:.2f}, truth {truth:.2f} minutes of mean absolute error")
print(result.artifacts["dal_rows"].content.head())
