import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Saving a photo model records where its network is. The tests keep that out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the repository."""
    if not os.environ.get("SAMEWISE_DATA"):
        pytest.skip("SAMEWISE_DATA is not set")
    return Path(os.environ["SAMEWISE_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """The files of `samewise demo`. What it printed is in printed.txt, beside them. Copy whatever a test changes."""
    if os.environ.get("SAMEWISE_DEMO"):  # Whoever writes the manual can save the time of the demo with this.
        return Path(os.environ["SAMEWISE_DEMO"])
    folder = tmp_path_factory.mktemp("demo")
    with (folder / "printed.txt").open("wb") as printed:
        command = [sys.executable, "-m", "samewise", "demo"]
        subprocess.run(command, cwd=folder, stdout=printed, stderr=printed, check=True)
    return folder / "samewise-demo"


def pytest_sessionfinish(session):
    """In CI, only a test that needs a GPU may skip."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = [report.nodeid for report in reporter.stats.get("skipped", []) if "GPU" not in str(report.longrepr)]
    if skipped and os.environ.get("SAMEWISE_NO_SKIPS"):
        reporter.write_line(f"\nSkipped, though SAMEWISE_NO_SKIPS is set: {', '.join(skipped)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
