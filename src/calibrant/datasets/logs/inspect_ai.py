"""The reader of inspect_ai's logs: a `.eval` archive with a file for each sample, or one `.json` document."""

import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from string import ascii_uppercase

from calibrant.datasets.files import open_file, read_documents
from calibrant.datasets.logs.entries import (
    FAILED,
    TOOL_CALL,
    Answer,
    Entries,
    Entry,
    Json,
    Log,
    as_run,
    reading_entry,
    why_unfinished,
)
from calibrant.datasets.logs.scores import CORRECTNESS, Score, Scorers
from calibrant.datasets.messages import Message, question_and_context, text_of
from calibrant.datasets.records import MAX_DOCUMENT_CHARS
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile, natural_order
from calibrant.errors import CalibrantError, first_line

# The built-in scorers that compare an answer with its target. The second of one name gets a number.
SCORERS = r"(match|includes|pattern|answer|choice|exact|f1|math|model_graded_fact|model_graded_qa)\d*"
ATTACHMENT = "attachment://"


def parse(source: DataFile, rejections: Rejections) -> Entries:
    if source.extension == ".eval":
        samples = _archived_samples(source, rejections)
    else:
        listed = [each for log in read_documents(source, rejections) for each in log["samples"]]
        samples = zip(rejections.free_numbers(source.name), listed, strict=False)
    entries = []
    for row, sample in samples:
        with reading_entry(source, row, rejections):
            entries.append((row, _entry(sample, PurePosixPath(source.name).stem)))
    # Only then is the whole completion kept, since a calibrator that was fitted on completions needs them in service.
    answers = [entry.fields for _, entry in entries if isinstance(entry, Answer)]
    has_logprobs = any(fields["completion"]["choices"][0]["logprobs"] for fields in answers)
    for fields in answers:
        del fields["answer" if has_logprobs else "completion"]
    yield from entries


def _archived_samples(source: DataFile, rejections: Rejections) -> Iterator[tuple[int, Json]]:
    # An archive is compressed with Zstandard. A light install has no backport of that.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    with open_file(source) as file:
        try:
            archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise CalibrantError(
                f"{source.name} cannot be opened: {error}. Copy it again once its run ends."
            ) from error
        # A sample that was run again is in the archive twice, and its last entry counts.
        members = {each.filename: each for each in archive.infolist() if each.filename.startswith("samples/")}
        for row, name in enumerate(sorted(filter(lambda name: name.endswith(".json"), members), key=natural_order), 1):
            if members[name].file_size > MAX_DOCUMENT_CHARS:
                rejections.reject_row(source.name, row, f"{name} is larger than the limit of 512 MiB for JSON.")
                continue
            try:
                sample = json.loads(archive.read(members[name]))
            except (EOFError, RuntimeError, ValueError, ZstdError, zipfile.BadZipFile, zlib.error) as error:
                rejections.reject_row(source.name, row, f"{name} is damaged ({first_line(error)}).")
            else:
                yield row, sample


def _entry(sample: Json, log: str) -> Entry:
    epoch = sample.get("epoch", 1)
    example_id = f"{log}:{sample['id']}" + (f"-{epoch}" if epoch > 1 else "")
    output = sample.get("output") or {}
    if sample.get("error") or not output.get("choices"):
        return FAILED
    choice = output["choices"][0]
    said = text_of(_restored(choice["message"], sample))
    answer = _restored_text(output.get("completion") or said, sample)  # what the scorers read
    tools = {call["function"] for call in choice["message"].get("tool_calls") or []}
    reason = why_unfinished(choice.get("stop_reason")) or (TOOL_CALL if tools else None)
    # An agent hands in its answer by calling a tool.
    is_handed_in = reason == TOOL_CALL and answer.strip() and ("submit" in tools or answer.strip() != said.strip())
    # A run that was scored at its limit is over too. To leave it out would hide the runs that fail most.
    is_at_limit = reason == TOOL_CALL and sample.get("limit") and sample.get("scores")
    if reason and not (is_handed_in or is_at_limit):
        return reason

    targets = [sample["target"]] if isinstance(sample["target"], str) else sample["target"]
    choices = sample.get("choices") or []
    has_options = 1 < len(choices) <= len(ascii_uppercase) and {*targets} <= {
        "",
        *ascii_uppercase[: len(choices)],
        *choices,
    }
    logprobs = choice.get("logprobs") if answer == said else None
    fields = {
        "id": example_id,
        **question_and_context([_restored(message, sample) for message in _prompt(sample)]),
        "options": choices if has_options else None,
        "gold": targets,
        "answer": answer,
        "messages": as_run([message | _restored(message, sample) for message in sample.get("messages") or []]),
        "model": output.get("model"),
        "completion": {"choices": [{"message": {"content": answer}, "logprobs": logprobs}]},
    }
    return Answer(fields, list(_scores(sample)))


def _prompt(sample: Json) -> list[Message]:
    """Return the sample's input, with the system messages that solvers added and what tools returned."""
    given = [{"role": "user", "content": sample["input"]}] if isinstance(sample["input"], str) else sample["input"]
    known = [(message["role"], message["content"]) for message in given]
    added = [message for message in sample.get("messages") or [] if (message["role"], message["content"]) not in known]
    results = [each for each in added if each["role"] == "tool" and each.get("function") != "submit"]
    return [*(message for message in added if message["role"] == "system"), *given, *results]


def _scores(sample: Json) -> Iterator[Score]:
    for name, score in (sample.get("scores") or {}).items():
        if isinstance(score["value"], dict):
            yield from (Score(key, value) for key, value in score["value"].items())
        else:  # an answer in another form than the scorer looks for may well be right
            yield Score(name, None if score.get("reason") == "invalid_response_format" else score["value"])


def _restored(message: Message, sample: Json) -> Message:
    """Return a message with only its text. A long text is stored apart, as an attachment."""
    content = message["content"]
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    return {"role": message.get("role"), "content": [_restored_text(text, sample) for text in texts]}


def _restored_text(text: str, sample: Json) -> str:
    return str(sample["attachments"][text.removeprefix(ATTACHMENT)]) if text.startswith(ATTACHMENT) else text


LOG = Log(
    "inspect_ai",
    "The logs of inspect_ai, as `.eval` or `.json`.",
    parse,
    recognises=lambda source, first: source.extension == ".eval" or {"eval", "samples"} <= first.keys(),
    folder_patterns=("*.eval", "20*.json"),
    scorers=Scorers(f"{SCORERS}|{CORRECTNESS}"),
)
