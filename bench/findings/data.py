"""Real data sets that come with scikit-learn, and the ways in which a user prepares them."""

from functools import cache

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

CLASSIFICATIONS = ("iris", "wine", "breast cancer", "digits")
MAX_ROWS = 400


@cache
def load(name):
    if name == "digits":
        X, y = datasets.load_digits(return_X_y=True)
        X, y = X[y >= 6], y[y >= 6] - 6
    else:
        X, y = getattr(datasets, f"load_{name.replace(' ', '_')}")(return_X_y=True)
    if name == "diabetes":
        y = (y - 150) / 80
    rows = np.random.default_rng(0).permutation(len(X))[:MAX_ROWS]
    return X[rows], y[rows]


def n_outputs(name):
    return 1 if name == "diabetes" else int(load(name)[1].max()) + 1


def components(count, spread=0.6):
    """The leading principal components, each with this standard deviation."""
    scaled = FunctionTransformer(lambda X: spread * X)
    return make_pipeline(StandardScaler(), PCA(count, whiten=True, random_state=0), scaled)


def unscaled_components(count):
    """In the features' own units."""
    return PCA(count, random_state=0)


def with_constant(count):
    append_one = FunctionTransformer(lambda X: np.pad(X, [(0, 0), (0, 1)], constant_values=1))
    return make_pipeline(components(count), append_one)


def positive(count):
    return make_pipeline(components(count), MinMaxScaler((0, np.pi)))
