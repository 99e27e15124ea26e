"""The reader of inspect_ai's logs: a `.eval` archive with a file for each sample, or one `.json` document."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from calibrant.datasets.files import file_extension, open_file
from calibrant.datasets.logs.entries import CUT_OFF, TOOL_CALL, Entries, Entry, question_and_context
from calibrant.datasets.records import MAX_DOCUMENT_CHARS
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError

# A score's value: correct, incorrect, partial or no answer, or a number or boolean that says as much.
GRADES = {"c": "right", "i": "wrong", "p": "partly", "n": "wrong", "true": "right", "false": "wrong"}
GRADES |= {"1": "right", "1.0": "right", "0": "wrong", "0.0": "wrong"}
UNFINISHED = ("max_tokens", "model_length", "content_filter")
ATTACHMENT = "attachment://"


def parse(source: DataFile, _rejections: Rejections) -> Entries:
    samples = list(_samples(source))
    # Only then is the whole completion kept, since a calibrator that was fitted on completions needs them in service.
    has_logprobs = any(choice.get("logprobs") for sample in samples for choice in _choices(sample))
    for row, sample in enumerate(samples, 1):
        yield row, _entry(sample, PurePosixPath(source.name).stem, has_logprobs)


def _samples(source: DataFile) -> Iterator[dict[str, Any]]:
    with open_file(source.path, source.name) as file:
        if file_extension(source.path) != ".eval":
            # It is not read as records, since its events nest deeper than those may.
            if len(document := file.read(MAX_DOCUMENT_CHARS + 1)) > MAX_DOCUMENT_CHARS:
                raise CalibrantError(
                    f"{source.name} is larger than the limit of 512 MiB for JSON. Convert it to .eval."
                )
            yield from json.loads(document)["samples"]
            return
        try:
            archive = zipfile.ZipFile(file)
            # A sample that was run again is in the archive twice, and its last entry counts.
            names = {member.filename: member for member in archive.infolist() if member.filename.startswith("samples/")}
            for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name)):
                if names[name].file_size > MAX_DOCUMENT_CHARS:
                    raise CalibrantError(f"{source.name}: {name} is larger than the limit of 512 MiB for JSON.")
                yield {key: value for key, value in json.loads(archive.read(names[name])).items() if key != "events"}
        except (NotImplementedError, zipfile.BadZipFile) as error:  # newer logs use Zstandard, which needs Python 3.14
            remedy = "If it is whole, convert it with `inspect log convert --to json`."
            raise CalibrantError(f"{source.name} cannot be opened: {error}. {remedy}") from error


def _choices(sample: dict[str, Any]) -> list[dict[str, Any]]:
    return (sample.get("output") or {}).get("choices") or []


def _entry(sample: dict[str, Any], log: str, has_logprobs: bool) -> Entry:
    if sample.get("error") or not _choices(sample):
        return "the sample failed"
    choice = _choices(sample)[0]
    if choice.get("stop_reason") in UNFINISHED:
        return CUT_OFF
    if not (answer := _text(choice["message"]["content"], sample)) and choice["message"].get("tool_calls"):
        return TOOL_CALL
    given = sample["input"]
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    # Scorers that disagree, or whose values are no verdicts, leave the answer to be judged against its target.
    grades = {GRADES.get(str(score["value"]).lower()) for score in (sample.get("scores") or {}).values()}
    epoch = sample.get("epoch", 1)
    completion = {"choices": [{"message": {"content": answer}, "logprobs": choice.get("logprobs")}]}
    return {
        "id": f"{log}:{sample['id']}" + (f"-{epoch}" if epoch > 1 else ""),
        **question_and_context([(message["role"], _text(message["content"], sample)) for message in messages]),
        "options": sample.get("choices"),
        "gold": [sample["target"]] if isinstance(sample["target"], str) else sample["target"],
        "grade": grades.pop() if len(grades) == 1 else None,
        **({"completion": completion} if has_logprobs else {"answer": answer}),
    }


def _text(content: str | list[dict[str, Any]], sample: dict[str, Any]) -> str:
    """Return a message's text, without its reasoning or images. A long text is stored apart, as an attachment."""
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    stored = sample.get("attachments") or {}
    return "\n".join(stored[text.removeprefix(ATTACHMENT)] if text.startswith(ATTACHMENT) else text for text in texts)
