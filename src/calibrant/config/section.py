"""The base class and the field types that all sections of calibrant.yaml share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from calibrant._internal.urls import without_credentials
from calibrant.errors import suggest

ENV_VAR_NAME = r"^[A-Za-z_][A-Za-z0-9_]*$"


def _scalar_to_text(value: object) -> object:
    return str(value) if isinstance(value, bool | int | float) else value


# YAML reads `1` and `true` as a number and a boolean, but a label is always text.
Label = Annotated[str, BeforeValidator(_scalar_to_text)]
# A path or a URL.
Location = Annotated[str, AfterValidator(without_credentials)]


class Section(BaseModel):
    """A section of calibrant.yaml. It is immutable, and an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        """Refuse unknown keys, and drop those without a value."""
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        # A key with nothing after it, as when its entries are commented out, takes its default.
        return {key: value for key, value in data.items() if value is not None}
