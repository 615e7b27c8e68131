"""Lets asv.conf.json say "plugins": ["roofline.asv"]. The wheel installs this file among asv's own plugins.

asv 0.6 imports a plugin only if its name starts with a dot. It looks for any other among its own, and ignores it
without a word if it is not there.
"""

from typing import Any

from asv.config import Config


def setup() -> None:
    from_json = Config.from_json

    def with_dot(settings: dict[str, Any]) -> Config:
        conf = from_json(settings)
        conf.plugins = [f".{name}" if name == "roofline.asv" else name for name in conf.plugins]
        return conf

    Config.from_json = staticmethod(with_dot)
