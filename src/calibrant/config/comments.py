"""Keeping the comments above each section of calibrant.yaml in their place while the file is edited.

The YAML library ties a comment to the value before it. A new entry of one section would follow the next one's comment.
"""

import re
from typing import Any

from calibrant.config.project import format_yaml

# The comments and empty lines before a section's key, or at the end of the file.
HEADING = re.compile(r"(?m)^(?:(?:#.*| *)\n)*(?=(\w+):|\Z)")
END = ""


def split_headings(text: str) -> tuple[str, dict[str, str]]:
    """Return the text without the headings of its sections, and each heading by its section's key."""
    text = text if text.endswith("\n") else f"{text}\n"
    headings = {END: ""}
    for found in HEADING.finditer(text):
        key = found[1] or END
        headings[key] = headings.get(key, "") + found[0]
    return HEADING.sub("", text), headings


def format_with_headings(document: Any, headings: dict[str, str]) -> str:
    """Return the document as text. A new section follows the comment that has an example of it, or else comes last."""
    headings = dict(headings)
    for key in [key for key in document if key not in headings]:
        headings[key] = "\n"
        example = re.compile(rf"(?m)^#\s+{key}:.*\n(?:#\s\s.*\n)*")
        for other, heading in headings.items():
            if found := example.search(heading):
                headings[key], headings[other] = heading[: found.end()], re.sub(r"^#\n", "\n", heading[found.end() :])
                section = document.pop(key)
                document.insert([*document, END].index(other), key, section)
                break
    text = re.sub(r"(?m)^(?=(\w+):)", lambda found: headings.get(found[1], ""), format_yaml(document))
    return text + headings[END]
