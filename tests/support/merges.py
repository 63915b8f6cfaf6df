"""The formulas of docs/reference/merges.md in numpy, and the flags that ask for them."""

import numpy as np


def flags(others, method=None, weights=(), density=None):
    """A weight of None, or none at all, leaves the default."""
    result = ["--merge-method", method] if method else []
    result += ["--merge-density", density] if density else []
    for other, weight in zip(others, weights or [None] * len(others), strict=True):
        result += ["--merge", other, *([] if weight is None else ["--merge-weight", weight])]
    return result


def linear(base, others, weights):
    with np.errstate(all="ignore"):
        total = np.array(base, np.float64)
        for other, weight in zip(others, weights, strict=True):
            total += weight * np.where(other == base, 0, np.asarray(other, np.float64) - base)
        return total.astype(np.float32)


def slerp(base, other, t):
    a, b = np.asarray(base, np.float64), np.asarray(other, np.float64)
    cosine = np.vdot(a, b) / (np.linalg.norm(a) or 1) / (np.linalg.norm(b) or 1)
    if abs(cosine) > 0.9995:
        return linear(a, [b], [t])
    angle = np.arccos(cosine)
    return ((np.sin((1 - t) * angle) * a + np.sin(t * angle) * b) / np.sin(angle)).astype("f4")


def ties(base, others, weights, density):
    base = np.asarray(base, np.float32)
    votes = []
    with np.errstate(all="ignore"):
        for other, weight in zip(others, np.float32(weights), strict=True):
            difference = np.where(other == base, 0, np.asarray(other, np.float32) - base)
            size = np.where(np.isnan(difference), np.inf, np.abs(difference))
            least = np.sort(size, axis=None)[-max(int(density * size.size), 1)]
            votes.append(np.where(size >= least, weight * difference, 0))
        total = sum(votes)
        agrees = [np.sign(vote) == np.where(total < 0, -1, 1) for vote in votes]
        moved = sum(np.where(agree, vote, 0) for agree, vote in zip(agrees, votes, strict=True))
        share = sum(agree * w for agree, w in zip(agrees, np.float32(weights), strict=True))
        return np.where(np.isnan(total), total, np.where(share > 0, base + moved / share, base))
