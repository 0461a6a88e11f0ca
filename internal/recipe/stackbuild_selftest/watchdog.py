"""Ends a rank that waits too long. Ranks that cannot reach each other otherwise hang until the job's time limit."""

import faulthandler
import os
import threading
from typing import Callable, Optional

# If native code hangs while it holds the GIL, no Python thread runs. faulthandler's own then acts, this much later.
GRACE_SECONDS = 15


class Watchdog:
    """Limits the time of one stage after another. A limit of 0 turns it off."""

    def __init__(self, seconds: int, report_failure: Callable[[str], None]) -> None:
        self.seconds = seconds
        self.report_failure = report_failure
        self.timer: Optional[threading.Timer] = None

    def watch(self, activity: str) -> None:
        """Starts a stage, which lasts until the next one or until the process exits."""
        if not self.seconds:
            return
        if self.timer:
            self.timer.cancel()
        self.timer = threading.Timer(self.seconds, self.expire, [activity])
        self.timer.daemon = True
        self.timer.start()
        faulthandler.dump_traceback_later(self.seconds + GRACE_SECONDS, exit=True)

    def expire(self, activity: str) -> None:
        faulthandler.dump_traceback()
        self.report_failure(
            f"this rank was still {activity} after {self.seconds} s. See that every rank started and can reach "
            "the others. If they are only slow, raise --timeout."
        )
        os._exit(1)
