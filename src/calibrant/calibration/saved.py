"""Save and restore a calibrator: its structure as JSON, and its arrays in one NumPy archive. Nothing is pickled."""

import json
import zipfile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from calibrant.errors import CalibrantError, first_line

FORMAT = 2  # adds claims and second opinions
MANIFEST, ARRAYS = "calibrator.json", "arrays.npz"


def _store_array(array: NDArray[Any], info: SerializationInfo) -> str:
    arrays: Any = info.context
    name = f"array_{len(arrays)}"
    arrays[name] = array
    return name


def _load_array(value: Any, info: ValidationInfo) -> Any:
    return info.context[value] if info.context else value


# In the JSON, an array is its name in the archive.
Array = Annotated[NDArray[Any], PlainValidator(_load_array), PlainSerializer(_store_array)]


class Saved(BaseModel):
    """A part of a calibrator. Its fields are JSON values, arrays and other parts."""

    # An alias is the name that a field has in released files.
    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True)

    @property
    def least_format(self) -> int:
        """The oldest format that can hold it. It is saved as that, so that older releases can still read it."""
        return 1


Part = TypeVar("Part", bound=Saved)


def save(part: Saved, folder: Path) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"format": part.least_format, **part.model_dump(mode="json", context=arrays)}
    folder.mkdir()
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    np.savez(folder / ARRAYS, allow_pickle=False, **arrays)


def restore(kind: type[Part], folder: Path) -> Part:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if (found := manifest.pop("format")) > FORMAT:
            raise CalibrantError(
                f"{folder} has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )
        with np.load(folder / ARRAYS, allow_pickle=False) as arrays:
            return kind.model_validate(manifest, context=dict(arrays))
    except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise CalibrantError(f"The calibrator in {folder} cannot be read: {first_line(error)}. Restore it.") from error
