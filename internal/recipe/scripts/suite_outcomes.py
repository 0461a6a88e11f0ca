"""Collects from the ranks whether a suite ran any test. It may skip everything on some ranks, but not on all."""

import os
from pathlib import Path
from typing import Optional

DIRECTORY_VARIABLE = "STACKBUILD_TEST_OUTCOMES"
PASSED = "passed"


def record_passed() -> None:
    Path(os.environ[DIRECTORY_VARIABLE], PASSED).touch()


def record_nothing_passed(reason: str) -> None:
    Path(os.environ[DIRECTORY_VARIABLE], str(os.getpid())).write_text(reason, encoding="utf-8")


def problem(directory: Path) -> Optional[str]:
    """Returns why a test that exited with 0 has not passed, or None."""
    records = sorted(directory.iterdir())
    if not records or directory / PASSED in records:
        return None
    return records[0].read_text(encoding="utf-8")
