"""Draw seeded meta-sets from a labelled reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlflow_autoeval.modalities.modality import Modality
from mlflow_autoeval.options import Options
from mlflow_autoeval.pipeline.meta_set import MetaSet

Probe = Callable[[Sequence[MetaSet]], np.ndarray]  # runs some meta-sets; more is better

DEFAULT_COUNT = 400
_PROBE_ROWS = 32
_BANDS = 8
_CLEAN_SHARE = 0.12
_SKEWED_SHARE = 0.35
_SHIFT_COUNT_ODDS = (0.36, 0.26, 0.17, 0.11, 0.06, 0.04)  # of 1 to 6 shifts in a set


def budget(options: Options, modality: Modality, reference_rows: int) -> tuple[int, int]:
    """How many sets, of how many rows. Both recipes spend as many rows by default."""
    size = 96 if reference_rows >= 1000 else 64  # larger sets would only repeat its rows
    if modality.rows_are_cheap:
        size *= 3
    if options.recipe == "paper":
        return options.meta_sets or DEFAULT_COUNT // 4, options.meta_set_size or 4 * size
    return options.meta_sets or DEFAULT_COUNT, options.meta_set_size or size


def reference_folds(strata: np.ndarray) -> np.ndarray:
    """Two folds with the same mix of strata. Sets from one fold are judged against the other."""
    folds = np.empty(len(strata), int)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % 2
    return folds


def paper_recipe(modality: Modality, reference_rows: int, options: Options) -> list[MetaSet]:
    rng = np.random.default_rng(options.seed)
    count, size = budget(options, modality, reference_rows)
    names, steps = modality.paper_shifts(options)
    return [
        MetaSet(
            _draw_rows(rng, np.ones(reference_rows), size),
            int(rng.integers(2**32)),
            {str(name): 1.0 for name in rng.choice(names, steps, replace=False)},
            fold=number % 2,
        )
        for number in range(count)
    ]


def wide_recipe(
    strata: np.ndarray,
    modality: Modality,
    shift_names: Sequence[str],
    probe: Probe,
    options: Options,
) -> list[MetaSet]:
    """Sets of any class mix, chosen so that the metric spreads from its worst to clean."""
    rng = np.random.default_rng(options.seed)
    count, size = budget(options, modality, len(strata))
    folds = reference_folds(strata)

    def probed(harshness: float) -> tuple[list[MetaSet], np.ndarray]:
        drawn = [
            MetaSet(
                _draw_rows(rng, np.ones(len(strata)), _PROBE_ROWS),
                int(rng.integers(2**32)),
                _draw_shifts(rng, shift_names, harshness),
            )
            for _ in range(3 * shifted // 4 + 1)
        ]
        return drawn, probe(drawn)

    def filled(meta_set: MetaSet, fold: int) -> MetaSet:
        weights = (folds == fold).astype(float)
        if rng.random() < (_SKEWED_SHARE if meta_set.shifts else 2 * _SKEWED_SHARE):
            extreme = not meta_set.shifts or rng.random() < 0.15
            weights *= stratum_weights(rng, strata, extreme=extreme)
        return replace(meta_set, rows=_draw_rows(rng, weights, size), fold=fold)

    shifted = count - max(2, round(_CLEAN_SHARE * count))
    first, first_values = probed(1.0)
    # A robust model needs harsher shifts to fail at all, and a brittle one milder shifts.
    robustness = (first_values.mean() - first_values.min()) / (np.ptp(first_values) + 1e-9)
    second, second_values = probed(9 ** (robustness - 0.5))
    kept = _evenly_spread(np.concatenate([first_values, second_values]), shifted)
    chosen = [MetaSet(np.empty(0), 0)] * (count - shifted) + [(first + second)[i] for i in kept]
    return [filled(meta_set, number % 2) for number, meta_set in enumerate(chosen)]


def stratum_weights(rng: np.random.Generator, strata: np.ndarray, *, extreme: bool) -> np.ndarray:
    """Row weights for a random class mix. An extreme one may leave a single class."""
    count = strata.max() + 1
    lowest = 0.1 if extreme else max(2, 0.02 * count)
    total = np.exp(rng.uniform(np.log(lowest), np.log(max(20, 2 * count))))
    return rng.dirichlet(np.full(count, total / count))[strata] + 1e-12


def _draw_rows(rng: np.random.Generator, weights: np.ndarray, size: int) -> np.ndarray:
    shares = weights / weights.sum()
    too_few = 1 / (shares**2).sum() < size - 0.5
    return rng.choice(len(shares), size, replace=too_few, p=shares)


def _draw_shifts(
    rng: np.random.Generator, names: Sequence[str], harshness: float
) -> dict[str, float]:
    odds = np.array(_SHIFT_COUNT_ODDS) * harshness ** (np.arange(6) / 3)
    count = min(1 + rng.choice(6, p=odds / odds.sum()), len(names))
    level = rng.random() ** (1 / harshness)
    return {
        str(name): float(np.clip(level * rng.uniform(0.5, 1.4), 0.02, 1))
        for name in rng.choice(names, count, replace=False)
    }


def _evenly_spread(values: np.ndarray, count: int) -> np.ndarray:
    """Take from each band of the metric in turn, for as long as it has candidates."""
    low, high = np.quantile(values, [0.02, 0.98])
    bands = ((values - low) / (high - low + 1e-9) * _BANDS).astype(int).clip(0, _BANDS - 1)
    turn = np.empty(len(bands))
    for band in range(_BANDS):
        turn[bands == band] = np.arange(np.count_nonzero(bands == band))
    return np.argsort(turn, kind="stable")[:count]
