import re

from tvdeploy.cli import diagnostics


def test_doctor_reports_capabilities(get_model, run_cli):
    stdout = run_cli("doctor", "--model", get_model("localization").directory).out
    for capability in ("run inference on the CPU", "build TensorRT engines", "run its onnx-fp32"):
        assert re.search(f"{capability} +yes", stdout)


def test_doctor_reports_conflicting_onnxruntime_packages(run_cli, monkeypatch):
    monkeypatch.setattr(diagnostics, "get_package_version", lambda package: "1.0")
    pattern = "run inference on the CPU +no .*both installed.*pip uninstall"
    assert re.search(pattern, run_cli("doctor").out)
