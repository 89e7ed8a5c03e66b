"""Photos to put behind digits."""

from typing import Any

import numpy as np

from mlflow_autoeval.data.collection import spread
from mlflow_autoeval.data.containers import collect
from mlflow_autoeval.modalities.images.inference import infer_image_format

_MOST_PHOTOS = 500
_SETTINGS = {"resize": [128], "crop": [128, 128], "channels": 3}


def load_backgrounds(backgrounds: Any) -> np.ndarray | None:
    """Photos as (N, 128, 128, 3) bytes, or None where textures are to be generated."""
    if backgrounds is None or (isinstance(backgrounds, str) and backgrounds == "textures"):
        return None
    photos = collect(backgrounds)
    photo_format = infer_image_format(photos, _SETTINGS, None)
    rows = photo_format.read(photos).subset(spread(len(photos), _MOST_PHOTOS))
    return photo_format.as_bytes(rows.batch())
