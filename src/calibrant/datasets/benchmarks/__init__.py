"""Parsers for the public benchmarks, in their authors' layouts and in those of the Hugging Face hub."""
