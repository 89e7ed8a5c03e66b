"""The experiments on one image model. Each gives a table with a row for every estimate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from benchmarks.cache import OUTPUTS, RESULTS, SUITES, cached_table
from benchmarks.measured import Bench, Target
from benchmarks.scoring import estimates
from benchmarks.suites import Suite, load_suite, part
from benchmarks.target_sets import POOLED_KINDS, target_sets
from mlflow_autoeval.estimators.dal.estimator import Dal
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.evaluator_names import EVALUATORS
from mlflow_autoeval.modalities.registry import modality_of
from mlflow_autoeval.pipeline import recipes
from mlflow_autoeval.pipeline.measuring import Measurements
from mlflow_autoeval.workflows.spot_check import choose_rows, combine

PUBLISHED = list(EVALUATORS)[1:]
SIGNAL_FAMILIES = (
    "realigned",
    "auxiliary",
    "head",
    "pooled",
    "stacked",
    "neighbours",
    "balanced",
    "class mix",
    "buckets",
    "group",
    "auxiliary+head+pooled+stacked",
)
_SPOT_LABELS = 100


def _kept(experiment: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    @wraps(experiment)
    def cached(run: "ModelRun", *arguments: object) -> pd.DataFrame:
        name = "-".join(
            map(str, [experiment.__name__, *arguments, "all" if run.confirm else "develop"])
        )
        path = run.cache / RESULTS / run.model / f"{name}.parquet"
        return cached_table(path, lambda: experiment(run, *arguments)).assign(model=run.model)

    return cached


@dataclass(frozen=True)
class ModelRun:
    model: str
    data: Path
    cache: Path
    confirm: bool

    @cached_property
    def suite(self) -> Suite:
        return load_suite(self.model, self.data, self.cache / SUITES)

    @cached_property
    def bench(self) -> Bench:
        suite, folder = self.suite, self.cache / OUTPUTS / self.model
        return Bench(
            suite.model,
            suite.reference,
            folder,
            EVALUATORS,
            preprocess=suite.preprocess or None,
            train_data=suite.train_images,
        )

    @cached_property
    def targets(self) -> list[Target]:
        return self._targets(self.bench, (*POOLED_KINDS, "healthy", "extra"))

    @property
    def pooled_targets(self) -> list[Target]:
        return [target for target in self.targets if target.kind in POOLED_KINDS]

    @cached_property
    def default_dal(self) -> Regressor:
        return self.bench.learn(self.bench.measure(EVALUATORS), ["dal"])

    def measured_for_dal(self, seed: int) -> Measurements:
        """The first seed's pass also serves the published methods."""
        return self.bench.measure(["dal"] if seed else EVALUATORS, seed=seed)

    @_kept
    def dal(self, seed: int) -> pd.DataFrame:
        if seed == 0:
            regressor = self.default_dal
        else:
            regressor = self.bench.learn(self.measured_for_dal(seed), ["dal"], seed=seed)
        return estimates(regressor, self.targets, by_class=seed == 0).assign(
            recipe="wide", seed=seed
        )

    @_kept
    def published(self, recipe: str, times_the_budget: int) -> pd.DataFrame:
        changes: dict[str, object] = {}
        if recipe == "paper":
            photos = (
                self.data / "photos/imagenette/ilsvrc_val" if self.suite.name == "digits" else None
            )
            changes = {"recipe": recipe, "backgrounds": photos}
        if times_the_budget > 1:
            count, size = recipes.budget(
                replace(self.bench.options, **changes),
                modality_of(self.bench.reference.rows),
                len(self.suite.reference[1]),
            )
            changes |= {
                "meta_sets": count * 5 // 2,
                "meta_set_size": size * times_the_budget * 2 // 5,
            }
        # Rotation would quadruple the cost of the larger budget.
        methods = [name for name in PUBLISHED if name != "rotation" or times_the_budget == 1]
        shares_dals_pass = not changes
        measured = self.bench.measure(EVALUATORS if shares_dals_pass else methods, **changes)
        return estimates(
            self.bench.learn(measured, methods, **changes), self.pooled_targets
        ).assign(recipe=recipe)

    @_kept
    def without_signal(self, family: str, seed: int) -> pd.DataFrame:
        measured = self.measured_for_dal(seed)
        dal = Dal.fit(self.bench.fit_data(measured, seed=seed), family.split("+"))
        regressor = replace(self.default_dal, estimators={"dal": dal})
        return estimates(regressor, self.pooled_targets).assign(without=family)

    @_kept
    def small_reference(self) -> pd.DataFrame:
        suite, folder = self.suite, self.cache / OUTPUTS / f"{self.model}-300"
        bench = Bench(
            suite.model,
            part(suite.reference, slice(300)),
            folder,
            ["dal"],
            preprocess=suite.preprocess or None,
        )
        return estimates(
            bench.learn(bench.measure(["dal"]), ["dal"]), self._targets(bench, POOLED_KINDS)
        )

    @_kept
    def buckets(self) -> pd.DataFrame:
        measured, frames = self.bench.measure(PUBLISHED, recipe="paper"), []
        for binning in ("equal-frequency", "equal-width"):
            for count in (5, 10, 20, 30, 40, 50):
                regressor = self.bench.learn(
                    measured, ["dal-c", "dal-f"], recipe="paper", binning=binning, buckets=count
                )
                frames.append(
                    estimates(regressor, self.pooled_targets).assign(binning=binning, buckets=count)
                )
        return pd.concat(frames)

    @_kept
    def spot_checks(self) -> pd.DataFrame:
        """Against as many rows labelled at random, with Wilson's interval."""
        records = []
        for target in (t for t in self.pooled_targets if len(t.labels) > 2 * _SPOT_LABELS):
            estimate = self.default_dal.estimate("dal", target.observed, 0.9)
            proba_correct = estimate.distribution.proba_correct.astype(float)
            correct, truth = target.correct, target.correct.mean()
            samples = [choose_rows(proba_correct, _SPOT_LABELS, seed) for seed in range(200)]
            checks = [combine(sample, correct[sample.rows], 0.9) for sample in samples]
            unseen = 1 - _SPOT_LABELS / len(proba_correct)
            wilson = binomtest(round(truth * _SPOT_LABELS), _SPOT_LABELS).proportion_ci(
                0.9, "wilson"
            )
            records.append(
                {
                    "kind": target.kind,
                    "coverage": np.mean([check.lower <= truth <= check.upper for check in checks]),
                    "bias": np.mean([check.value - truth for check in checks]),
                    "squared error": np.mean([(check.value - truth) ** 2 for check in checks]),
                    "squared width": np.mean(
                        [(check.upper - check.lower) ** 2 for check in checks]
                    ),
                    "random squared error": truth * (1 - truth) / _SPOT_LABELS * unseen,
                    "random squared width": (wilson.high - wilson.low) ** 2 * unseen,
                }
            )
        return pd.DataFrame(records)

    def _targets(self, bench: Bench, kinds: tuple[str, ...]) -> list[Target]:
        sets = target_sets(self.suite, self.data, self.cache / SUITES, confirm=self.confirm)
        return bench.targets(
            (each.name, each.kind, each.load) for each in sets if each.kind in kinds
        )
