"""Trains a search model on hone's episodes. docs/training.md is its manual.

Start reading at `sft.py` and `rl.py`. hone runs every episode and starts the model's server, so this package only turns
recorded turns into samples, takes gradient steps on a LoRA adapter, and puts the adapter where the server reads it.
"""
