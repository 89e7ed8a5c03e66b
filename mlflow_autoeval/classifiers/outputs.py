"""What a pass over some rows yields."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mlflow_autoeval.data.spool import Spool

LOG_PROBS = "log_probs"  # (N, K)
DECISIONS = "decisions"  # (N,): the class that was decided, where that need not be the top score
FEATURES = "features"  # (N, D): the input of the last layer, or a table's encoded columns
ROTATED = "rotated"  # (N, 4, D): features of the image turned by 0, 90, 180 and 270 degrees
OWN_ROTATION = "own_rotation"  # (N, 4, 4): the model's own rotation head on those four turns
REALIGNED = "realigned"  # (N, K): log-probabilities with early layers matched to the reference
DESCRIPTOR = "descriptor"  # (N, H): what the input looks like, without asking the model
TONE = "tone"  # (N, 5): brightness, contrast and the like, which the descriptor ignores
SAMPLED_VIEWS = frozenset({REALIGNED, DESCRIPTOR, TONE})  # computed on a bounded sample only

_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Outputs:
    """Arrays with one entry for each row: `log_probs` of shape (N, K), and any views."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def join(cls, parts: Iterable["Outputs"]) -> "Outputs":
        spools: dict[str, Spool] = defaultdict(Spool)
        for part in parts:
            for name, values in part.arrays.items():
                spools[name].append(values)
        return cls({name: spool.finish() for name, spool in spools.items()})

    @property
    def log_probs(self) -> np.ndarray:
        return self.arrays[LOG_PROBS]

    @property
    def features(self) -> np.ndarray:
        return self.arrays[FEATURES]

    @property
    def predicted(self) -> np.ndarray:
        """The classes that were decided, which are what is right or wrong."""
        return self.arrays[DECISIONS] if DECISIONS in self else self.log_probs.argmax(axis=1)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __contains__(self, view: str) -> bool:
        return view in self.arrays

    def take(self, rows: np.ndarray | slice) -> "Outputs":
        return Outputs({name: np.asarray(values[rows]) for name, values in self.arrays.items()})

    def only(self, views: Iterable[str]) -> "Outputs":
        wanted = {LOG_PROBS, DECISIONS, *views}
        return Outputs({name: values for name, values in self.arrays.items() if name in wanted})

    def chunks(self) -> Iterator["Outputs"]:
        """Slices small enough that arithmetic on them needs little memory."""
        width = sum(values[:1].size for values in self.arrays.values())
        size = int(np.clip(_CHUNK_VALUES // width, 1024, 16_384))
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))
