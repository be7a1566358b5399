"""The base class for transformWithState. With `async def` handlers, which await their state, it is asynchronous."""

from typing import Any

from millrace.host.state import Call, Handle
from millrace.host.state import ListState as ListState
from millrace.host.state import MapState as MapState
from millrace.host.state import ValueState as ValueState

StatefulProcessorHandle = Handle
TimerValues = Call
ExpiredTimerInfo = Call


class StatefulProcessor:
    def init(self, handle: Handle) -> Any:
        """Declare state here. It is called once on each worker."""

    def handleInputRows(self, key: tuple[Any, ...], rows: Any, timerValues: Call) -> Any:
        """Return or yield the rows to emit."""
        raise NotImplementedError(f"{type(self).__name__} has no handleInputRows")

    def handleExpiredTimer(self, key: tuple[Any, ...], timerValues: Call, expiredTimerInfo: Call) -> Any:
        """Return or yield the rows to emit."""

    def handleInitialState(self, key: tuple[Any, ...], initialState: Any, timerValues: Call) -> Any:
        """It is called for each row of the initial state, before any other, on the first run only."""

    def close(self) -> Any:
        """It is called once on each worker."""
