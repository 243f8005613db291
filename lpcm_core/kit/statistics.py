"""Quantiles of small samples. numpy's own take longer to start than such a sample takes to sort."""

import numpy as np


def quantile(values: np.ndarray, share: float) -> float:
    """The value that about so large a share of some values lie below. NaN counts as the greatest."""
    return float(np.sort(values, axis=None)[round(share * (values.size - 1))])


def median(values: np.ndarray) -> float:
    """One of the values, also where they are an even number."""
    return quantile(values, 0.5)
