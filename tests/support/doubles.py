"""Stand-ins for models, where a test is about something else."""

import re
import zlib

import numpy as np

from support.server import last_turn


class WordEncoder:
    """Texts that share words get similar vectors."""

    def encode(self, texts, **_):
        vectors = np.zeros((len(texts), 64), np.float32)
        for row, text in enumerate(texts):
            for word in re.findall(r"\w+|$", text.lower()):
                vectors[row, zlib.crc32(word.encode()) % 64] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def doubler(body, index):
    """A model that doubles numbers. It errs on multiples of three, and shows its doubt on those."""
    number = int(re.search(r"twice (\d+)", str(body["messages"]))[1])
    errs = number % 3 == 0
    if "probability" in last_turn(body):
        return "0.8" if errs else "0.9"
    return {"text": str(2 * number + errs * (1 + index)), "logprob": -1.5 if errs else -0.1}


class WordNli:
    """A premise entails a text as far as it has its words, and contradicts one that it lacks only the "not" of."""

    def relate(self, pairs):
        results = []
        for pair in pairs:
            premise, hypothesis = (set(re.findall(r"\w+", text.lower())) for text in pair)
            share = len(premise & hypothesis) / len(hypothesis)
            results.append([0, 0, 1] if hypothesis - premise == {"not"} else [share, 1 - share, 0])
        return np.array(results).reshape(-1, 3)


class FirstWordNli:
    """Answers mean the same if they open with the same word. It keeps the pairs that it was given."""

    def __init__(self):
        self.pairs = []

    def relate(self, pairs):
        self.pairs += pairs
        first_words = [[text.partition("? ")[2].split()[0] for text in pair] for pair in pairs]
        return np.array([[0.8, 0.1, 0.1] if a == b else [0, 0, 1] for a, b in first_words]).reshape(-1, 3)
