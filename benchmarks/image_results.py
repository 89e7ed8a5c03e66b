"""The experiments on one image model. Each gives a table with a row for every estimate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from benchmarks.cache import OUTPUTS, RESULTS, SUITES, cached_table
from benchmarks.facts import facts_table
from benchmarks.measured import Bench, Target
from benchmarks.scoring import estimates
from benchmarks.suites import Labelled, Suite, load_suite, part
from benchmarks.target_sets import POOLED_KINDS, target_sets
from mlflow_autoeval.estimators.dal.estimator import Dal
from mlflow_autoeval.estimators.registry import estimators_named
from mlflow_autoeval.estimators.regressor import Regressor
from mlflow_autoeval.evaluator_names import EVALUATORS
from mlflow_autoeval.modalities.registry import modality_of
from mlflow_autoeval.pipeline import recipes
from mlflow_autoeval.pipeline.measuring import Measurements
from mlflow_autoeval.workflows.spot_check import choose_rows, combine

PUBLISHED = [name for name in EVALUATORS if not estimators_named(name)[0].gives_distribution]
SIGNAL_FAMILIES = (
    "realigned",
    "auxiliary",
    "pooled",
    "neighbours",
    "balanced",
    "class mix",
    "group",
    "auxiliary+pooled",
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
        return self._bench(self.model, self.suite.reference, ["dal"])

    @cached_property
    def published_bench(self) -> Bench:
        """Apart from `dal`'s, since rotations cost three more passes."""
        return self._bench(f"{self.model}-published", self.suite.reference, PUBLISHED)

    @cached_property
    def targets(self) -> list[Target]:
        return self._targets(self.bench, (*POOLED_KINDS, "healthy", "extra"))

    @property
    def pooled_targets(self) -> list[Target]:
        return [target for target in self.targets if target.kind in POOLED_KINDS]

    @cached_property
    def published_targets(self) -> list[Target]:
        return self._targets(self.published_bench, POOLED_KINDS)

    @cached_property
    def default_dal(self) -> Regressor:
        return self.bench.learn(self.measured_for_dal(0), ["dal"])

    def measured_for_dal(self, seed: int) -> Measurements:
        return self.bench.measure(["dal"], seed=seed)

    @_kept
    def facts(self, seed: int) -> pd.DataFrame:
        regressor = self.default_dal
        if seed:
            regressor = self.bench.learn(self.measured_for_dal(seed), ["dal"], seed=seed)
        return facts_table(regressor, self.targets).assign(seed=seed, group=self.suite.name)

    @_kept
    def breakdown(self) -> pd.DataFrame:
        return estimates(self.default_dal, self.pooled_targets, by_class=True)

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
        measured = self.published_bench.measure(methods, **changes)
        regressor = self.published_bench.learn(measured, methods, **changes)
        return estimates(regressor, self.published_targets).assign(recipe=recipe)

    @_kept
    def without_signal(self, family: str, seed: int) -> pd.DataFrame:
        measured = self.measured_for_dal(seed)
        dal = Dal.fit(self.bench.fit_data(measured, seed=seed), family.split("+"))
        regressor = replace(self.default_dal, estimators={"dal": dal})
        return facts_table(regressor, self.pooled_targets).assign(without=family)

    @_kept
    def small_reference(self) -> pd.DataFrame:
        bench = self._bench(f"{self.model}-300", part(self.suite.reference, slice(300)), ["dal"])
        regressor = bench.learn(bench.measure(["dal"]), ["dal"])
        facts = facts_table(regressor, self._targets(bench, POOLED_KINDS))
        return facts.assign(group=self.suite.name)

    @_kept
    def buckets(self) -> pd.DataFrame:
        measured, frames = self.published_bench.measure(PUBLISHED, recipe="paper"), []
        for binning in ("equal-frequency", "equal-width"):
            for count in (5, 10, 20, 30, 40, 50):
                regressor = self.published_bench.learn(
                    measured, ["dal-c", "dal-f"], recipe="paper", binning=binning, buckets=count
                )
                frames.append(
                    estimates(regressor, self.published_targets).assign(
                        binning=binning, buckets=count
                    )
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

    def _bench(self, name: str, reference: Labelled, evaluators: list[str]) -> Bench:
        return Bench(
            self.suite.model,
            reference,
            self.cache / OUTPUTS / name,
            evaluators,
            preprocess=self.suite.preprocess or None,
            train_data=self.suite.train_images,
        )

    def _targets(self, bench: Bench, kinds: tuple[str, ...]) -> list[Target]:
        sets = target_sets(self.suite, self.data, self.cache / SUITES, confirm=self.confirm)
        return bench.targets(
            (each.name, each.kind, each.load) for each in sets if each.kind in kinds
        )
