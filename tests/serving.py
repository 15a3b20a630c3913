"""A real `samewise serve` on a free port of 127.0.0.1, for tests."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

TOKEN = "the-full-token"
QUERY_TOKEN = "the-query-token"
TOKENS = {"SAMEWISE_TOKEN": TOKEN, "SAMEWISE_QUERY_TOKEN": QUERY_TOKEN}


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    """As it was printed, with the token if that was generated."""
    log: Path

    @property
    def url(self):
        return self.address.partition("#")[0]

    def client(self, token=TOKEN):
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)


@contextmanager
def serving(gallery, *options, tokens=TOKENS):
    log = Path(gallery).with_suffix(".log")
    environment = {name: value for name, value in os.environ.items() if name not in TOKENS}
    environment |= {**tokens, "TMPDIR": str(log.parent)}
    command = [sys.executable, "-m", "samewise", "serve", str(gallery), *map(str, options), "--port", "0"]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True, start_new_session=True
        ) as process,
    ):
        try:
            found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)), None)
            assert found, log.read_text()
            yield Server(process, found[0], log)
        finally:
            process.kill()
            with suppress(ProcessLookupError, AttributeError):  # Windows has no groups of processes.
                os.killpg(process.pid, signal.SIGKILL)
