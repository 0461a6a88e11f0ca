"""The self-test's one exception."""


class CheckError(Exception):
    """A check gave the wrong answer, or could not start."""
