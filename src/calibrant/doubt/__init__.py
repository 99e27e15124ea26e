"""Rewarding Doubt: teaching a model to state its confidence.

This package needs only torch, transformers, peft, accelerate and pyarrow, so that it runs on a bare GPU host.
"""
