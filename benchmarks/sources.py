"""New sources: python -m benchmarks.sources --data DIR

Each group is judged by a calibration that was fitted without it.
"""

import warnings
from pathlib import Path

import click
import pandas as pd

from benchmarks.cache import DEFAULT_FOLDER
from benchmarks.calibrate import held_out, image_and_text_facts
from benchmarks.scoring import interval_figures, print_table, rmse
from benchmarks.source_pairs import is_judged, suite_models
from mlflow_autoeval.estimators.dal.calibration import ENCODER_CASE

_WITH = "dal"
_WITHOUT = "dal, no encoder"


def summary(results: pd.DataFrame) -> pd.Series:
    errors = 100 * (results.estimate - results.truth)
    figures = {"batches": len(errors), "RMSE": rmse(results), "mean error": errors.mean()}
    return pd.Series({**figures, "worst": errors.abs().max(), **interval_figures(results)})


def unknown_summary(results: pd.DataFrame) -> pd.Series:
    errors = 100 * (results["unknown share"] - results["true unknown share"]).abs()
    figures = {"share: mean gap": errors.mean(), "within 8, %": 100 * (errors <= 8).mean()}
    return pd.Series({**figures, "within 2, %": 100 * (errors < 2).mean(), **summary(results)})


def report(dal: pd.DataFrame, published: pd.DataFrame) -> None:
    dal = dal.assign(method=dal.case.map({ENCODER_CASE: _WITH}).fillna(_WITHOUT))
    judged = dal[list(map(is_judged, dal.set, dal.kind))]
    print_table("dal", judged.groupby(["method", "kind"]).apply(summary))
    print_table("By input", judged.groupby(["method", "kind", "input"]).apply(summary))
    everything = pd.concat([judged, published])
    print_table("Every method", everything.groupby(["method", "kind"]).apply(rmse).unstack())
    whole = everything[everything.kind == "whole"]
    by_input = whole.groupby(["method", "input"]).apply(rmse).unstack()
    print_table("Whole sources", by_input.assign(pairs=whole.groupby("method").size()))
    for key in ("group", "network"):
        table = whole.groupby([key, "method"]).apply(rmse).unstack()
        ours = table[[_WITH, _WITHOUT]]
        best = table.drop(columns=list(ours)).min(axis=1)
        pairs = whole[whole.method == _WITH].groupby(key).size()
        print_table(f"Whole sources by {key}", ours.assign(best_published=best, pairs=pairs))
    with_encoder = dal[dal.method == _WITH]
    by_share = with_encoder.groupby(["kind", with_encoder["true unknown share"].round(1)])
    print_table("Rows of no known class", by_share.apply(unknown_summary))


@click.command()
@click.option("--data", type=Path, required=True)
@click.option("--cache", type=Path, default=DEFAULT_FOLDER)
def main(data: Path, cache: Path) -> None:
    warnings.simplefilter("ignore")
    published = pd.concat(model.published() for model in suite_models(data, cache))
    facts = image_and_text_facts(data, cache)
    report(held_out(facts, facts[facts.network.notna()]), published)


if __name__ == "__main__":
    main()
