"""Where older jobs import the exceptions from."""

from millrace.errors import AnalysisException, ParseException, PythonException, StreamingQueryException

__all__ = ["AnalysisException", "ParseException", "PythonException", "StreamingQueryException"]
