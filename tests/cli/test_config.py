from pathlib import Path

import pytest


def write_config(model, tables=""):
    Path("tvdeploy.toml").write_text(
        f'model = "{model.directory}"\ntop = 1\nrow_seconds = 0.5\n'
        f'features = "{model.features}"\n{tables}'
    )


@pytest.mark.parametrize(
    ("tables", "flags", "expected_count"),
    [
        pytest.param("", [], 1, id="top-level key"),
        pytest.param("[infer]\ntop = 2", [], 2, id="table overrides top-level key"),
        pytest.param("", ["--top", 3], 3, id="flag overrides top-level key"),
        pytest.param("[infer]\ntop = 2", ["--top", 3], 3, id="flag overrides table"),
    ],
)
def test_option_precedence(get_model, run_cli, tables, flags, expected_count):
    model = get_model("localization")
    write_config(model, tables)
    _header, *rows = run_cli("infer", model.input_path, *flags).out.splitlines()
    assert len(rows) == expected_count


def test_predictions_flag_overrides_configured_features(get_model, run_cli):
    model = get_model("localization")
    write_config(model)
    run_cli("infer", model.input_path, "--output", "out.json")
    output = run_cli("eval", "--truth", model.truth, "--predictions", "out.json")
    assert "5 true videos have no predictions" in output.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "Did you mean 'epochs'"),
        ("[infer]\nepochs = 3", "unknown key"),
        ("top = [1]", "one value"),
        ("top =", "tvdeploy.toml"),
        ('top = "x"', "--top"),
    ],
)
def test_invalid_config_error_names_cause(run_cli, content, message):
    Path("tvdeploy.toml").write_text(content)
    assert message in run_cli("infer", "a.npy", status=2).err
