"""Feature arrays: accepted dtypes and layouts, validation, and conversion to float32."""

import numpy as np
import pytest

from tests.support import assert_segments_close
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.features import read_rows

CONVERSIONS = {
    "float64": lambda rows: rows.astype(np.float64),
    "float16": lambda rows: rows.astype(np.float16),
    "big-endian": lambda rows: rows.astype(">f4"),
    "fortran": np.asfortranarray,
    "batch-of-one": lambda rows: rows[None],
}


@pytest.fixture(scope="module")
def model(get_model):
    return load(get_model("localization").directory)


@pytest.fixture(scope="module")
def float16_exact_rows(get_model):
    return np.load(get_model("localization").input_path).astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_locate_accepts_array_representation(model, float16_exact_rows, conversion):
    actual = model.locate(CONVERSIONS[conversion](float16_exact_rows))
    assert_segments_close(actual, model.locate(float16_exact_rows))


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
def test_locate_accepts_file_representation(
    model, float16_exact_rows, tmp_path, conversion, name, save
):
    save(tmp_path / name, CONVERSIONS[conversion](float16_exact_rows))
    assert_segments_close(model.locate(tmp_path / name), model.locate(float16_exact_rows))


def create_rows_containing(value):
    rows = np.ones((50, 32))
    rows[17, 3] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((50, 31)), "not rows x 32"),
        (np.ones((32, 50)), "transposed"),
        (np.ones((0, 32)), "empty"),
        (np.ones(32), "rows x width"),
        (np.ones((2, 50, 32)), "rows x width"),
        (np.ones((5, 32), complex), "must be numbers"),
        (np.full((5, 32), "a"), "must be numbers"),
        (np.array([{"a": 1}]), "never unpickled"),
        (create_rows_containing(np.nan), "row 17 contains NaN"),
        (create_rows_containing(-np.inf), "row 17"),
        (create_rows_containing(1e300), "row 17"),
    ],
)
@pytest.mark.parametrize("recipe_name", ["localization", "grounding"])
def test_infer_reports_invalid_array_once_with_file_name(
    get_model, run_cli, recipe_name, rows, message
):
    np.save("invalid.npy", rows)
    query_options = ["--query", "a door"] if recipe_name == "grounding" else []
    directory = get_model(recipe_name).directory
    output = run_cli("infer", "invalid.npy", "--model", directory, *query_options, status=2)
    (error_line,) = [line for line in output.err.splitlines() if line.startswith("error")]
    assert "invalid.npy" in error_line
    assert message in error_line
    assert not output.out


@pytest.fixture(params=["C", "F"])
def all_finite_float16(request):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    return np.array(np.resize(values[np.isfinite(values)], (3001, 77)), order=request.param)


def test_read_rows_converts_every_finite_float16_exactly(all_finite_float16):
    actual = read_rows(all_finite_float16, 1, 3000)
    np.testing.assert_array_equal(actual, all_finite_float16[1:3000])


def test_read_rows_names_row_with_float16_infinity(all_finite_float16):
    all_finite_float16[2000, 5] = np.inf
    with pytest.raises(TvdeployError, match="row 2000"):
        read_rows(all_finite_float16, 1, 3000)
