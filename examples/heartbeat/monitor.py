"""Says when a device has been silent for 30 seconds, and when it is back."""

from collections.abc import Iterator
from typing import Any

from millrace.sql import Row
from millrace.sql.streaming import ExpiredTimerInfo, StatefulProcessor, StatefulProcessorHandle, TimerValues

SILENCE_MS = 30_000


class Monitor(StatefulProcessor):
    def init(self, handle: StatefulProcessorHandle) -> None:
        self.handle = handle
        self.device = handle.getValueState("device", "beats BIGINT, deadline BIGINT")  # No deadline while it is silent.

    def handleInputRows(self, key: tuple[Any, ...], rows: Iterator[Row], timerValues: TimerValues) -> Iterator[Row]:
        before, deadline = self.device.get() or (0, None)
        beats = before + sum(1 for _ in rows)
        if deadline:
            self.handle.deleteTimer(deadline)
        elif before:
            yield Row(device=key[0], status="recovered", beats=beats)
        deadline = timerValues.getCurrentProcessingTimeInMs() + SILENCE_MS
        self.handle.registerTimer(deadline)
        self.device.update((beats, deadline))

    def handleExpiredTimer(
        self, key: tuple[Any, ...], timerValues: TimerValues, expiredTimerInfo: ExpiredTimerInfo
    ) -> Iterator[Row]:
        beats, _ = self.device.get()
        self.device.update((beats, None))
        yield Row(device=key[0], status="silent", beats=beats)
