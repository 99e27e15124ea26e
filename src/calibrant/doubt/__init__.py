"""Rewarding Doubt: fine-tune a model with reinforcement learning to state its confidence as a number from 0 to 10.

This package needs only torch, transformers, peft, accelerate and pyarrow, so that it runs on a bare GPU host.
"""
