"""The raters' and the editor's prompts. A text is only ever a value in them."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import DictLoader, Environment, StrictUndefined

from calibrant.engines.protocol import Request

TEMPLATES = {
    path.name.removesuffix(".jinja"): path.read_text(encoding="utf-8")
    for path in (files("calibrant.hedging") / "templates").iterdir()
}
_environment = Environment(loader=DictLoader(TEMPLATES), trim_blocks=True, undefined=StrictUndefined)
_environment.filters["tojson"] = lambda text: json.dumps(text, ensure_ascii=False)  # Jinja's own escapes for HTML


def request(name: str, values: Mapping[str, Any], **settings: Any) -> Request:
    return Request((("user", _environment.get_template(name).render(values).strip()),), **settings)
