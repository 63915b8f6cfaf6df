"""What views/stats.tsv and `weightfs diff --tsv` should say, by numpy in float64."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from support.program import run

TOLERANCE = 1e-6


def assert_statistics(row: dict[str, str], values: NDArray[np.float32]) -> None:
    finite = values[np.isfinite(values)].astype(np.float64)
    counts = [np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum()]
    assert [int(row[column]) for column in ("nan", "inf", "zeros")] == counts, row
    for column in ("min", "max", "mean", "std"):
        if finite.size == 0:
            assert row[column].strip() == "nan", row
        else:
            expected = getattr(finite, column)()
            np.testing.assert_allclose(float(row[column]), expected, TOLERANCE, err_msg=str(row))


def diff_rows(a: Path, b: Path, *arguments: object, status: int = 1) -> dict[str, dict[str, str]]:
    text = run("diff", "--tsv", *arguments, a, b, status=status).stdout.decode()
    header, *rows = (line.split("\t") for line in text.split("\n")[:-1])
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def assert_distance(row: dict[str, str], first: NDArray[Any], second: NDArray[Any]) -> None:
    finite = np.isfinite(first) & np.isfinite(second)
    a, b = first[finite].astype(np.float64), second[finite].astype(np.float64)
    norm = np.linalg.norm
    expected = {
        "max_abs": np.abs(b - a).max(),
        "rmse": np.sqrt(np.mean((b - a) ** 2)),
        "rel_l2": norm(b - a) / norm(a),
        "cosine": a @ b / (norm(a) * norm(b)),
    }
    for column, figure in expected.items():
        np.testing.assert_allclose(float(row[column]), figure, TOLERANCE, err_msg=str(row))


def diff_json(a: Path, *arguments: object, status: int = 1) -> list[dict[str, Any]]:
    """The comparisons of --json. Python would also take NaN, which is no JSON."""
    text = run("diff", "--json", a, *arguments, status=status).stdout
    return json.loads(text, parse_constant=pytest.fail)["comparisons"]


def changed_settings(a: Path, b: Path, status: int = 1) -> dict[str, tuple[Any, Any]]:
    [comparison] = diff_json(a, b, "--tolerance", 1e-6, status=status)
    return {each["name"]: (each["a"], each["b"]) for each in comparison["settings"]}


def statuses(rows: dict[str, dict[str, str]]) -> dict[str, str]:
    return {name: row["status"] for name, row in rows.items()}
