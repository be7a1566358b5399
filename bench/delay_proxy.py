"""A TCP proxy on loopback that holds all bytes for a while, to put a broker at a distance."""

import asyncio
import threading
from contextlib import suppress


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            loop.call_later(delay, writer.write, data)
    loop.call_later(delay, writer.close)


def start(port: int, target_port: int, round_trip_seconds: float) -> None:
    """Serve until the program ends."""

    async def connect(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", target_port)
        delay = round_trip_seconds / 2
        await asyncio.gather(carry(client_reader, writer, delay), carry(reader, client_writer, delay))

    async def serve() -> None:
        await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()

    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
