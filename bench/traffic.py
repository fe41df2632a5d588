"""Both ends of an exchange: the client before a proxy and the upstream behind it."""

import asyncio
import itertools
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from .apis import Request, Stream
from .report import BenchError
from .servers import HOST, Server

# Bodies move in pieces, so that a huge one does not hold up this process's other connections.
PIECE = 1 << 18
ARRIVAL_SECONDS = 30

REQUEST_HEAD = (
    b"POST %s HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer bench-key\r\nx-exchange: %d\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n%s\r\n"
)
REPLY_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n%s\r\n"
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def _number(head: bytes, header: bytes) -> int | None:
    found = re.search(rb"\r\n%s: (\d+)" % header, head, re.IGNORECASE)
    return int(found[1]) if found else None


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


class Upstream:
    """Reads each request, and hands its connection to the client that sent it to answer on."""

    def __init__(self) -> None:
        self.port = 0
        self._numbers = itertools.count()
        self._expected: dict[int | None, asyncio.Future[asyncio.StreamWriter]] = {}
        self._writers: list[asyncio.StreamWriter] = []

    @asynccontextmanager
    async def listening(self, tls: ssl.SSLContext | None = None) -> AsyncIterator["Upstream"]:
        server = await asyncio.start_server(self._serve, HOST, 0, limit=PIECE, backlog=1024, ssl=tls)
        self.port = server.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            server.close()
            for writer in self._writers:
                writer.close()

    async def client(self, proxy: Server) -> "Client":
        """A new connection to a proxy that relays to this upstream."""
        reader, writer = await asyncio.open_connection(HOST, proxy.port)
        self._writers.append(writer)
        return Client(self, reader, writer)

    def expect(self) -> tuple[int, asyncio.Future[asyncio.StreamWriter]]:
        number = next(self._numbers)
        self._expected[number] = asyncio.get_running_loop().create_future()
        return number, self._expected[number]

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.append(writer)
        with suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                for left in range(_number(head, b"content-length") or 0, 0, -PIECE):
                    await reader.readexactly(min(left, PIECE))
                self._expected.pop(_number(head, b"x-exchange")).set_result(writer)


@dataclass(frozen=True)
class Client:
    """One connection to a proxy. Whatever the upstream sends must arrive on it unchanged."""

    upstream: Upstream
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # Further lines for the head of each request.
    headers: bytes = b""

    async def call(self, request: Request, reply: bytes, headers: bytes = b"") -> None:
        """The upstream answers with `reply`, under any further `headers`."""
        answer = await self._send(request)
        answer.write(REPLY_HEAD % (len(reply), headers) + reply)
        length = _number(await self._head(), b"content-length")
        if length is None:
            await self.expect_chunks(reply, last=True)
        elif await self.reader.readexactly(length) != reply:
            raise BenchError("the proxy changed a healthy reply")

    async def open(self, request: Request, stream: Stream) -> "OpenStream":
        """Starts a stream. Its first delta goes along, since a reply without content is held."""
        answer = await self._send(request)
        start = stream.opening + stream.deltas[0]
        answer.write(STREAM_HEAD + _chunk(start))
        await self._head()
        await self.expect_chunks(start)
        return OpenStream(self, answer)

    async def expect_chunks(self, sent: bytes, *, last: bool = False) -> None:
        received = b""
        while last or len(received) < len(sent):
            length = int(await self.reader.readuntil(b"\r\n"), 16)
            received += (await self.reader.readexactly(length + 2))[:-2]
            if length == 0:
                break
        if received != sent:
            raise BenchError("the proxy changed a healthy reply")

    async def _send(self, request: Request) -> asyncio.StreamWriter:
        number, arrival = self.upstream.expect()
        head = REQUEST_HEAD % (request.path.encode(), number, len(request.body), self.headers)
        self.writer.write(head + request.body[:PIECE])
        for start in range(PIECE, len(request.body), PIECE):
            await self.writer.drain()
            await asyncio.sleep(0)
            self.writer.write(request.body[start : start + PIECE])
        return await asyncio.wait_for(arrival, ARRIVAL_SECONDS)

    async def _head(self) -> bytes:
        head = await self.reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise BenchError(f"the proxy answered {head.splitlines()[0].decode()}")
        return head


@dataclass(frozen=True)
class OpenStream:
    client: Client
    answer: asyncio.StreamWriter

    async def relay(self, event: bytes) -> None:
        """Sends one event and waits until the client has it, so that events are never batched."""
        self.answer.write(_chunk(event))
        await self.client.expect_chunks(event)

    async def end(self, ending: bytes) -> None:
        self.answer.write(_chunk(ending) + _chunk(b""))
        await self.client.expect_chunks(ending, last=True)
