"""Runs users' Python for one worker of the engine, which carries this package inside it. See udf/host/host.h."""
