"""The tables of docs/benchmarks.md, from the experiments' results."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from benchmarks.calibrate import held_out, image_and_text_facts
from benchmarks.image_results import SIGNAL_FAMILIES, ModelRun
from benchmarks.scoring import interval_figures, print_table, rmse
from benchmarks.suites import DEVELOPMENT_MODELS
from benchmarks.target_sets import POOLED_KINDS, UNMATCHED_CORRUPTIONS
from mlflow_autoeval.estimators.dal.calibration import ENCODER_CASE
from mlflow_autoeval.estimators.dal.settings import EXTRAPOLATING

_RECIPES = ("wide", "paper")


def dal(runs: Sequence[ModelRun]) -> None:
    results = _held_out(runs, (run.facts(0) for run in runs))
    for case, own in results.groupby("case"):
        print_table(f"dal, {case}", own.groupby("model", sort=False).apply(_targets).T)
        by_kind = own.groupby(["kind", "model"], sort=False).apply(interval_figures)
        print_table("The 90% interval holds, %", by_kind["holds, %"].unstack(), 0)
        print_table("Mean half-width", by_kind["half-width"].unstack())
        print_table("RMSE by kind of shift", own.groupby("kind").apply(rmse).to_frame().T)
    breakdown = _joined(run.breakdown() for run in runs).groupby("model", sort=False)
    errors = breakdown.mean(numeric_only=True).loc[:, "macro F1":"AUROC, confidence"]
    print_table("Beyond one number: mean absolute error, and AUROC, times 100", 100 * errors.T)


def published(runs: Sequence[ModelRun]) -> None:
    results = _joined(run.published(recipe, 1) for run in runs for recipe in _RECIPES)
    print_table("Pooled RMSE", _rmse_by(results, "method", "recipe", "model"))
    print_table("RMSE by kind of shift, all models", _rmse_by(results, "method", "recipe", "kind"))
    direct = results[
        results.method.isin(["confscore", "atc", "doc", "cott"]) & (results.recipe == "wide")
    ]
    direct = direct.assign(estimate=direct.score.where(direct.method != "cott", 1 - direct.score))
    print_table("Scores used as estimates, with no regression", _rmse_by(direct, "method", "model"))
    scores = results[results.method.isin(["fid", "rotation"]) & (results.recipe == "paper")]
    correlations = scores.groupby(["method", "model"], sort=False).apply(
        lambda each: each.score.corr(each.truth)
    )
    print_table("Correlation of score with accuracy on real shift", correlations.unstack(), 2)


def seeds(runs: Sequence[ModelRun]) -> None:
    results = _held_out(runs, (run.facts(seed) for run in runs for seed in range(5)))
    results = _pooled(results[results.case == ENCODER_CASE])
    spread = 100 * results.groupby(["model", "set"], sort=False).estimate.std()
    print_table(
        "Standard deviation across five seeds",
        spread.groupby("model", sort=False).agg(["mean", "max"]).T,
    )
    print_table("Pooled RMSE by seed", _rmse_by(results, "seed", "model"))


def signals(runs: Sequence[ModelRun]) -> None:
    chosen = [(run, seed) for run in runs if run.model in DEVELOPMENT_MODELS for seed in range(2)]
    whole = [_pooled(run.facts(seed)).assign(without="nothing") for run, seed in chosen]
    parts = [run.without_signal(family, seed) for run, seed in chosen for family in SIGNAL_FAMILIES]
    results = _joined(whole + parts)
    print_table(
        "The ensemble's pooled RMSE without each family of signals, two seeds",
        _rmse_by(results.assign(estimate=results.ensemble), "without", "model"),
        2,
    )


def small_reference(runs: Sequence[ModelRun]) -> None:
    chosen = [run for run in runs if run.model in ("resnet20", "digits-bn")]
    results = _held_out(runs, (run.small_reference() for run in chosen))
    by_model = results.groupby(["case", "model"])
    figures = by_model.apply(interval_figures).assign(RMSE=by_model.apply(rmse))
    print_table("A reference of 300 rows", figures)


def spot_check(runs: Sequence[ModelRun]) -> None:
    means = (
        _joined(run.spot_checks() for run in runs)
        .groupby("model", sort=False)
        .mean(numeric_only=True)
    )
    figures = {
        "coverage %": 100 * means.coverage,
        "bias, points": 100 * means.bias,
        "random labels for the same error, times": means["random squared error"]
        / means["squared error"],
        "random labels for the same interval, times": means["random squared width"]
        / means["squared width"],
    }
    print_table("Spot check with 100 labels", pd.DataFrame(figures).T)


def buckets(runs: Sequence[ModelRun]) -> None:
    for run in (run for run in runs if run.model == "resnet56"):
        print_table(
            "Buckets and binning, ResNet-56, paper recipe",
            _rmse_by(run.buckets(), "method", "binning", "buckets"),
        )


def budget(runs: Sequence[ModelRun]) -> None:
    for run in (run for run in runs if run.model == "resnet20"):
        results = _joined(
            run.published(recipe, times).assign(budget=f"{recipe}, {times}x")
            for recipe in _RECIPES
            for times in (1, 10)
        )
        print_table(
            "Ten times the meta-set budget, ResNet-20", _rmse_by(results, "method", "budget")
        )


def _targets(own: pd.DataFrame) -> pd.Series:
    pooled, healthy = _pooled(own), own[own.kind == "healthy"]
    floor = 100 * np.sqrt((pooled.truth * (1 - pooled.truth) / pooled.rows).mean())
    unmatched = own[(own.kind == "corrupted") & own.set.str.startswith(UNMATCHED_CORRUPTIONS)]
    largest = healthy[healthy.rows == healthy.rows.max()]
    return pd.Series(
        {
            "sampling floor": floor,
            "pooled RMSE": rmse(pooled),
            **{f"{kind} RMSE": rmse(own[own.kind == kind]) for kind in (*POOLED_KINDS, "extra")},
            "unmatched corruptions RMSE": rmse(unmatched),
            "healthy mean error": 100 * (healthy.estimate - healthy.truth).mean(),
            "healthy over 3 points low, %": 100 * (largest.estimate < largest.truth - 0.03).mean(),
            "half-width": 50 * (pooled.upper - pooled.lower).mean(),
            "extrapolating, %": 100 * (pooled.novelty > EXTRAPOLATING).mean(),
        }
    )


def _held_out(runs: Sequence[ModelRun], facts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Judged by calibrations that have seen nothing of the suite."""
    return held_out(image_and_text_facts(runs[0].data, runs[0].cache), _joined(facts))


def _joined(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def _pooled(results: pd.DataFrame) -> pd.DataFrame:
    return results[results.kind.isin(POOLED_KINDS)]


def _rmse_by(results: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The last key goes across, and the others down."""
    down = results[list(keys[:-1])].astype(str).agg(", ".join, axis=1).rename(", ".join(keys[:-1]))
    table = results.groupby([down, keys[-1]]).apply(rmse).unstack()
    return table.loc[down.unique(), results[keys[-1]].unique()]
