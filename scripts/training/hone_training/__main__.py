"""Lets `python -m hone_training` stand for `hone-train`."""

from .cli import main

main()
