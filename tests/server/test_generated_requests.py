"""Requests that are generated from the OpenAPI description get the described answers, and never a failure."""

import subprocess
import sys
from pathlib import Path

import pytest
from serving import TOKEN, serving

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize("kind", ["stocked", "new"])
def test_no_generated_request_is_a_server_error(kind, stock, tmp_path):
    path = tmp_path / "g.gallery"
    options = ["--features", "lbp"]
    if kind == "stocked":
        stock(path)
        options = []
    with serving(path, *options) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}openapi.json"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", CHECKS, "--phases", "coverage,fuzzing"]
        command += ["--max-examples", "25", "--seed", "1", "--suppress-health-check", "all", "--no-color"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        log = server.log.read_text()
    assert done.returncode == 0, done.stdout[-5_000:]
    assert log.count("\n") > 500
    assert 'File "' not in log  # A job that fails in the background logs where.
