"""K-Means priors (PLA, section III)."""

import numpy as np

from facefit.data.crops import Crops
from facefit.data.views import draw_views
from facefit.recipes.schema import Recipe

_SHAPES = 8000


def fit_priors(crops: Crops, recipe: Recipe) -> np.ndarray:
    """(k, N, 2) shapes in crop units, commonest first, from training faces as the network will see them."""
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(recipe.seed)
    faces = np.resize(rng.permutation(np.flatnonzero(crops.training)), _SHAPES)
    shapes = draw_views(crops, faces, recipe.crop, recipe.augment, rng).points
    means = KMeans(int(recipe.priors.k), n_init=1, random_state=recipe.seed).fit(shapes.reshape(_SHAPES, -1))
    # Averaged here, because scikit-learn's own sums depend on how its threads were scheduled.
    clusters = sorted((shapes[means.labels_ == label] for label in np.unique(means.labels_)), key=len)[::-1]
    priors = np.array([cluster.mean(0) for cluster in clusters], np.float32)
    return np.resize(priors, (int(recipe.priors.k), *priors.shape[1:]))
