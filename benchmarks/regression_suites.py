"""The regression suite: a fitted model, its reference, and batches in time order."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from benchmarks.table_suites import Case, cases_of

TABLES = ("appliances_energy", "beijing_pm25", "bike_sharing", "california_housing",
          "gas_turbine_nox", "green_taxi")  # fmt: skip
# A measured column of each classification table. These only add to what the calibration sees.
FURTHER_TARGETS = {
    "elec2": "nswdemand",
    "acs_employment_ma": "AGEP",
    "bank_marketing": "age",
    "hotel_bookings": "lead_time",
    "rain_australia": "Humidity3pm",
}


def regression_cases(data: Path) -> Iterator[Case]:
    frames = {
        name: pd.read_parquet(data / f"regression/{name}.parquet").rename(
            columns={"target": "label"}
        )
        for name in TABLES
    }
    for name, column in FURTHER_TARGETS.items():
        frame = pd.read_parquet(data / f"tabular/{name}.parquet").drop(columns="label")
        frames[name] = frame.rename(columns={column: "label"})
    for name, frame in frames.items():
        yield from cases_of(name, frame, HistGradientBoostingRegressor, {"linear": Ridge()})
