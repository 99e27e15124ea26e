"""Builds the prompts for the rater and editor models from the Jinja templates beside this file.

A row's text is passed to a template as a value. It is never rendered as a template itself.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import DictLoader, Environment, StrictUndefined

from calibrant.scoring.prompts import Messages

TEMPLATES = {
    path.name.removesuffix(".jinja"): path.read_text(encoding="utf-8")
    for path in (files("calibrant.hedging") / "templates").iterdir()
}
_environment = Environment(loader=DictLoader(TEMPLATES), trim_blocks=True, undefined=StrictUndefined)
# Jinja's own `tojson` escapes characters for HTML, which would garble the text for a model.
_environment.filters["tojson"] = lambda text: json.dumps(text, ensure_ascii=False)


def render_chat(template: str, values: Mapping[str, Any]) -> Messages:
    """Return a chat whose one user turn is the named template, filled in with the values."""
    return (("user", _environment.get_template(template).render(values).strip()),)
