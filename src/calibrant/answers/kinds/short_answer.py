"""A word, a phrase or a number, in whatever words surround it."""

from calibrant.answers.kind import Kind

KIND = Kind()
