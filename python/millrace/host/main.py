"""The host's life: it opens the sites that its worker names, and serves their requests until the worker ends."""

import ast
import functools
import importlib
import json
import linecache
import os
import signal
import sys
import textwrap
from contextlib import suppress
from types import ModuleType
from typing import Any

from millrace.host.batch import Batch
from millrace.host.channel import Channel, Closed
from millrace.host.processor import Processor
from millrace.host.site import Declaration, Scalar, Sink, Site, Table
from millrace.sql import types

KINDS: dict[int, type[Site]] = {0: Scalar, 2: Table, 3: Processor, 4: Sink}  # By mr_routine_kind.
OWN_SITE = 5  # The code is itself a site.


def returns(node: ast.AST) -> bool:
    """Whether the code has a `return` or a `yield` outside any function."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return False
    return isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) or any(map(returns, ast.iter_child_nodes(node)))


def inline_code(source: str, handler: str, parameters: list[str]) -> Any:
    """Code from the SQL may be indented as a whole. As in Spark, with its own `return` it is a function's body."""
    module = ModuleType(f"inline_{len(sys.modules)}")
    sys.modules[module.__name__] = module
    filename, text = f"<{module.__name__}>", textwrap.dedent(source)
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    tree: Any = ast.parse(text, filename)
    if returns(tree):
        body, tree, handler = tree.body, ast.parse(f"def function({', '.join(parameters)}): pass"), "function"
        tree.body[0].body = body
    exec(compile(tree, filename, "exec"), vars(module))
    return functools.reduce(getattr, handler.split("."), module)


def imported_code(handler: str) -> Any:
    module, _, name = handler.rpartition(":" if ":" in handler else ".")
    if not module:
        raise ValueError(f"a handler is written module.name, not {handler}")
    return getattr(importlib.import_module(module), name)


class Opener(Site):
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.sites: list[Site] = []

    def answer(self, payload: Any) -> object:
        kind, handler, source, inputs, result, options, zone = payload
        schemas: list[Any] = [types.from_json(json.loads(text)) for text in inputs]
        parameters = schemas[0].names if schemas else []
        code = inline_code(source, handler, parameters) if source else imported_code(handler)
        if not schemas:  # It is only being checked.
            return 0, None
        named = dict(zip(map(str.lower, options[::2]), options[1::2], strict=True))
        declared = Declaration(code, schemas, types.from_json(json.loads(result)), named, zone)
        self.sites.append(
            (Batch if "batch" in named else code if kind == OWN_SITE else KINDS[kind])(self.channel, declared)
        )
        return len(self.sites) - 1, self.sites[-1].description


def serve() -> None:
    # A service manager signals every process, and the engine must drain. Our own children are to end as usual.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    channel = Channel()
    opener = Opener(channel)
    requests = channel.requests
    with suppress(Closed):
        requests += channel.receive()
        while True:
            while requests:
                number = requests[0][1]
                (opener.sites[number] if number >= 0 else opener).serve(number)
            requests += channel.exchange()
    for site in opener.sites:
        site.close()
