"""Save and restore a calibrator: its structure as JSON, and its arrays in one NumPy archive. Nothing is pickled."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from calibrant.errors import CalibrantError, first_line

FORMAT = 3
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

    model_config = ConfigDict(frozen=True)


Part = TypeVar("Part", bound=Saved)
# Changes a manifest in place to suit FORMAT, given its arrays and the format that it has.
Migration = Callable[[dict[str, Any], dict[str, Any], int], None]


def save(part: Saved, folder: Path) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, **part.model_dump(mode="json", context=arrays)}
    folder.mkdir()
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    np.savez(folder / ARRAYS, allow_pickle=False, **arrays)


def restore(kind: type[Part], folder: Path, migrate: Migration | None = None) -> Part:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if (found := manifest.pop("format")) > FORMAT:
            raise CalibrantError(
                f"{folder} has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )
        with np.load(folder / ARRAYS, allow_pickle=False) as archive:
            arrays = dict(archive)
        if migrate:
            migrate(manifest, arrays, found)
        return kind.model_validate(manifest, context=arrays)
    except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise CalibrantError(f"The calibrator in {folder} cannot be read: {first_line(error)}. Restore it.") from error
