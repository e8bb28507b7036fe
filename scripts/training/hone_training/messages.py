"""What the trainer tells its user."""

import sys


class TrainingError(Exception):
    """An error that names its cause, and says what to do about it."""

    def __init__(self, what: str, hint: str) -> None:
        super().__init__(what)
        self.hint = hint


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
