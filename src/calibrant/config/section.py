"""What all parts of the file have in common."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    model_validator,
)

from calibrant.errors import suggest

VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"


def _label_text(value: object) -> object:
    return str(value) if isinstance(value, bool | int | float) else value


# YAML reads `1` and `true` as a number and a truth value, but a label is text.
Label = Annotated[str, BeforeValidator(_label_text)]


class Section(BaseModel):
    """A part of the file. An unknown key is refused, with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        # A key with nothing after it, as when its entries are commented out, takes its default.
        return {key: value for key, value in data.items() if value is not None}
