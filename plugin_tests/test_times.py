"""A column of times gives the same days however it is written."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import mlflow_autoeval as autoeval
from mlflow_autoeval import AutoEvalError
from plugin_tests.support import QUICK

pytestmark = pytest.mark.usefixtures("experiment")
# Clocks in Berlin go forward between the first two.
TIMES = [
    datetime(2026, *day, 10, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    for day in [(3, 28), (3, 29), (4, 3)]
]
FORMS = {
    "short offsets": lambda t: f"{t:%Y-%m-%d %H:%M:%S%z}"[:-2],
    "offsets": lambda t: t.isoformat(),
    "UTC": lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f} UTC",
    "objects in a zone": lambda t: t,
    "objects with offsets": lambda t: t.replace(tzinfo=timezone(t.utcoffset())),
    "dates": lambda t: t.date(),
    "digits": lambda t: int(f"{t:%Y%m%d}"),
    "digits to the hour": lambda t: int(f"{t:%Y%m%d%H}"),
    "digits to the second": lambda t: f"{t:%Y%m%d%H%M%S}",
    "epoch seconds": lambda t: t.timestamp(),
    "epoch milliseconds": lambda t: int(t.timestamp() * 1000),
    "spreadsheet days": lambda t: (t.replace(tzinfo=None) - datetime(1899, 12, 30)) / timedelta(1),
    "day first": lambda t: f"{t:%d/%m/%Y %H:%M}",
    "month first": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}",
    "dots": lambda t: f"{t:%d.%m.%Y}",
    "slashes": lambda t: f"{t:%Y/%m/%d}",
    "month names": lambda t: f"{t:%d-%b-%y}",
    "mail": lambda t: f"{t:%a, %d %b %Y %H:%M:%S %z}",
}


def batches(table_uri, table, times, *, through_csv=False):
    data = table.new[: len(times)].assign(time=pd.Series(times, dtype=object).to_numpy())
    if through_csv:
        data = data.to_csv("log.csv") or "log.csv"
    options = {"series": str(through_csv), "time_column": "Time", "period": "day", **QUICK}
    return list(autoeval.monitor(table_uri, data, **options).batch)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_days(form):
    from mlflow_autoeval.data.times import read_times

    values = pd.Series([FORMS[form](time) for time in TIMES])
    for column in (values, values.astype(object), values.astype(str)):
        assert list(read_times(column).dt.date) == [time.date() for time in TIMES]


@pytest.mark.parametrize(
    "form",
    ["short offsets", "UTC", "objects with offsets", "digits", "epoch milliseconds", "day first"],
)
def test_a_monitor_reads_them(table_uri, table, form):
    for through_csv in (False, True):
        found = batches(table_uri, table, [FORMS[form](t) for t in TIMES], through_csv=through_csv)
        assert found == ["2026-03-28", "2026-03-29", "2026-04-03"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/04/2026", "04/04/2026"], "'03/04/2026'.*day or the month"),
        (["13/04/2026", "04/13/2026"], "day or the month"),
        (["2026-04-03 10:00", "2026-04-03 10:00+02:00"], "data row 1.*its zone"),
        (["2026-04-03", "10:30"], "'10:30' in data row 2"),
        (["2026-04-03", "2026-04-31"], "'2026-04-31' in data row 2"),
        (["2026-04-03", None], "no time in data row 2"),
    ],
)
def test_real_ambiguity_gets_a_message(table_uri, table, times, message):
    with pytest.raises(AutoEvalError, match=message):
        batches(table_uri, table, times)
