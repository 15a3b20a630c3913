"""What a server is told when it starts. Every worker gets the same settings, through the environment."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

ENVIRONMENT_VARIABLE = "SAMEWISE_SERVER_SETTINGS"


@dataclass(frozen=True)
class ServerSettings:
    """The settings of a server.

    Attributes
    ----------
    gallery : str
        The absolute path of the gallery.
    work_folder : str
        A private folder that all workers share, for the state of jobs and for downloads.
    token : str
        The token that may do everything.
    query_token : str or None
        The token that may only verify and identify.
    hosts : list of str
        The names under which the server may be addressed, besides those of the loopback interface.
    fpir : float or None
        The share of strangers that `identify` may match, if it is not the default.
    photo_options : dict
        The arguments of `embed` that the user gave.
    """

    gallery: str
    work_folder: str
    token: str = field(repr=False)
    query_token: str | None = field(default=None, repr=False)
    hosts: list[str] = field(default_factory=list)
    fpir: float | None = None
    photo_options: dict[str, Any] = field(default_factory=dict)

    def to_environment(self) -> None:
        """Pass these settings on to the processes that this one starts."""
        os.environ[ENVIRONMENT_VARIABLE] = json.dumps(asdict(self), default=os.fspath)

    @staticmethod
    def from_environment() -> "ServerSettings":
        """Return the settings that `to_environment` passed on."""
        return ServerSettings(**json.loads(os.environ[ENVIRONMENT_VARIABLE]))
