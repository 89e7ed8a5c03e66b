"""What a model returns, and what a pass over some rows yields."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_autoeval.data.spool import Spool
from mlflow_autoeval.errors import AutoEvalError, listing

# A view is an array with an entry for each row. Asking for PREDICTIONS runs the model.
PREDICTIONS = "predictions"  # what the model answered, in the form of the task's targets
LOG_PROBS = "log_probs"  # (N, K): its class scores
LABEL_LOGITS = "label_logits"  # (N, L): its log-odds for each label of a multilabel task
ENERGY = "energy"  # (N,): minus the log-sum-exp of its logits, which LOG_PROBS has lost
FEATURES = "features"  # (N, D): the input of the last layer, or a table's encoded columns
ROTATED = "rotated"  # (N, 4, D): features of the image turned by 0, 90, 180 and 270 degrees
OWN_ROTATION = "own_rotation"  # (N, 4, 4): the model's own rotation head on those four turns
REALIGNED = "realigned"  # the model's scores once the batch is matched to the reference
DESCRIPTOR = "descriptor"  # (N, H): what the input looks like, without asking the model
TONE = "tone"  # (N, 5): brightness, contrast and the like, which the descriptor ignores
EMBEDDING = "embedding"  # (N, E): the encoder's, of fewer rows still, and kept apart from the rest
KEYS = "keys"  # a hash of each row's content
SAMPLED_VIEWS = frozenset({REALIGNED, DESCRIPTOR, TONE})  # computed on a bounded sample only

SCORE_NAMES = (
    "logits", "probabilities", "scores", "probs", "output_probability", "out", "output",
    "probability", "proba", "score", "y_pred_proba",
)  # fmt: skip
_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class RawOutputs:
    """What one call of a model returned, in any form. The task reads it.

    Where the model has a second method that decides, `decided` holds positions among its outputs
    or a flag for each of them, or else `decided_names` holds names.
    """

    returned: Any
    rows: int
    decided: np.ndarray | None = None
    decided_names: np.ndarray | None = None

    @property
    def decided_flags(self) -> np.ndarray | None:
        return self.decided if self.decided is not None and self.decided.ndim == 2 else None

    @classmethod
    def of(cls, returned: Any, rows: int) -> "RawOutputs":
        return returned if isinstance(returned, cls) else cls(returned, rows)


@dataclass(frozen=True)
class Outputs:
    """Views by name. A ragged one, such as each image's boxes, is an array of objects."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def join(cls, parts: Iterable["Outputs"]) -> "Outputs":
        spools: dict[str, Spool] = defaultdict(Spool)
        for part in parts:
            for name, values in part.arrays.items():
                spools[name].append(values)
        return cls({name: spool.finish() for name, spool in spools.items()})

    @property
    def predictions(self) -> np.ndarray:
        return self.arrays[PREDICTIONS]

    @property
    def log_probs(self) -> np.ndarray:
        return self.arrays[LOG_PROBS]

    @property
    def features(self) -> np.ndarray:
        return self.arrays[FEATURES]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __contains__(self, view: str) -> bool:
        return view in self.arrays

    def take(self, rows: np.ndarray | slice) -> "Outputs":
        return Outputs({name: np.asarray(values[rows]) for name, values in self.arrays.items()})

    def only(self, views: Iterable[str]) -> "Outputs":
        return Outputs({name: self.arrays[name] for name in views if name in self})

    def chunks(self) -> Iterator["Outputs"]:
        """Slices small enough that arithmetic on them needs little memory."""
        width = sum(values[:1].size for values in self.arrays.values())
        size = int(np.clip(_CHUNK_VALUES // width, 1024, 16_384))
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def map_chunks(self, function: Callable[["Outputs"], np.ndarray]) -> np.ndarray:
        return np.concatenate([function(chunk) for chunk in self.chunks()])


@dataclass(frozen=True)
class Labelled:
    """Outputs on labelled rows, in an order in which any prefix is a fair sample."""

    outputs: Outputs
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        return Labelled(self.outputs.take(rows), self.targets[rows])


def find_scores(output: Any) -> Any:
    """The scores within a tuple or dict of outputs."""
    if isinstance(output, Mapping):
        name = next((name for name in SCORE_NAMES if name in output), None)
        name = name or next((key for key in output if "logit" in str(key).lower()), None)
        if name is None and len(output) != 1:
            raise AutoEvalError(
                f"The model returns {listing(output)}. Name its scores 'logits', or 'output'."
            )
        return find_scores(output[name or next(iter(output))])
    if isinstance(output, tuple) or (isinstance(output, list) and np.ndim(output[0]) >= 2):
        return find_scores(output[0])
    return output
