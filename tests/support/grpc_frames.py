"""A gRPC connection in this process: a client that sends frames and a loop that tests turn."""

import contextvars
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import unquote

from h2 import events
from h2.connection import H2Connection

from inference.system.memory import Holding, MemoryAccount
from ortsite.worker.grpc.connection import GrpcConnection
from ortsite.worker.link import CLOSED
from ortsite.worker.loop import Worker
from tests.support.grpc_clients import Code, bearer

SERVICE = "/inference.GRPCInferenceService/"
CODES = {code.value[0]: code for code in Code}


def framed(message, flag=0):
    raw = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", flag, len(raw)) + raw


class Loop(Worker):
    """The worker's own rules for memory. A job waits in `jobs` until the test runs it."""

    def __init__(self, memory=2**28):
        self.account, self.jobs, self.steps, self.threads = MemoryAccount(memory), [], [], 1000
        self._strangers, self._connections, self._refused = {}, set(), set()
        self._table = SimpleNamespace(own={})

    def watch(self, conn, old, new):
        pass

    def submit(self, party, job):
        if len(self.jobs) < self.threads:
            self.jobs.append(job)
            self.last_lent = party
            return True
        return False

    def defer(self, party, step):
        self.steps.append((party, step))

    postpone = defer

    def note(self, error):
        raise error

    def run_job(self, at=0):
        contextvars.copy_context().run(self.jobs.pop(at))


@dataclass
class Call:
    number: int
    headers: dict = field(default_factory=dict)  # the trailers too
    received: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)
    ends: bool = False  # once all is sent
    reset: int | None = None

    @property
    def code(self):
        return CODES.get(int(self.headers.get("grpc-status", -1)))

    @property
    def details(self):
        return unquote(self.headers["grpc-message"])

    def replies(self, kind):
        rest, found = bytes(self.received), []
        while rest:
            end = 5 + int.from_bytes(rest[1:5])
            found.append(kind.FromString(rest[5:end]))
            rest = rest[end:]
        return found


class Client:
    def __init__(self, loop, key):
        self.loop, self.key, self.calls = loop, key, {}
        self.sock, theirs = socket.socketpair()
        for end in (self.sock, theirs):
            end.setblocking(False)
        self.server = GrpcConnection(loop, theirs, "127.0.0.1", Holding(loop.account), 3700)
        self.http2, self.unsent = H2Connection(), bytearray()
        self.http2.initiate_connection()
        self.is_reading, self.is_dismissed, self.has_ended = True, False, False
        # h2 would take a GOAWAY for the end of the calls that are under way.
        for kind in self.http2._frame_dispatch_table:
            if kind.__name__ == "GoAwayFrame":
                self.http2._frame_dispatch_table[kind] = self._on_goaway
        self.exchange()

    def _on_goaway(self, frame):
        self.is_dismissed = True
        return [], []

    def close(self):
        self.server.close()
        self.sock.close()

    def call(self, method, data=b"", ends=True, key=..., **more):
        """The names of further headers have `_` for `-`, unless they begin with `triton`."""
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": method if method.startswith("/") else SERVICE + method,
            ":authority": "localhost",
            "content-type": "application/grpc",
            **dict(bearer(self.key if key is ... else key)),
        }
        for name, value in more.items():
            headers[name if name.startswith("triton") else name.replace("_", "-")] = value
        call = Call(self.http2.get_next_available_stream_id())
        self.calls[call.number] = call
        self.http2.send_headers(call.number, list(headers.items()))
        return self.send(call, data, ends)

    def send(self, call, data, ends=False):
        call.unsent += data
        call.ends = ends
        self.exchange()
        return call

    def finish(self):
        """Runs jobs until there are none."""
        while self.loop.jobs:
            self.loop.run_job()
            self.exchange()

    def answered(self, *arguments, **options):
        call = self.call(*arguments, **options)
        self.finish()
        return call

    def exchange(self):
        """Moves bytes both ways until neither side has more to do."""
        quiet = 0
        while quiet < 2:
            has_written = self._write()
            steps, self.loop.steps = self.loop.steps, []
            for party, step in steps:
                self.loop._attempt(party, step)
            if self.server.state != CLOSED and self.server._events:
                self.server.on_event()
            has_read = self._read()
            is_active = has_written or has_read or steps or self.loop.steps
            quiet = 0 if is_active or self._is_unread() else quiet + 1

    def _is_unread(self):
        with suppress(OSError):
            return self.server._events & 1 and self.server.sock.recv(1, socket.MSG_PEEK)
        return False

    def _write(self):
        http2 = self.http2
        for call in self.calls.values():
            if call.reset is not None:
                continue
            while call.unsent and (room := http2.local_flow_control_window(call.number)):
                size = min(room, http2.max_outbound_frame_size)
                http2.send_data(call.number, bytes(call.unsent[:size]))
                del call.unsent[:size]
            if call.ends and not call.unsent:
                call.ends = False
                http2.end_stream(call.number)
        self.unsent += http2.data_to_send()
        with suppress(OSError):
            if self.unsent:
                del self.unsent[: self.sock.send(self.unsent)]
                return True
        return False

    def _read(self):
        try:
            block = self.sock.recv(2**20)
        except BlockingIOError:
            return False
        except ConnectionError:
            block = b""
        self.has_ended = not block
        for event in self.http2.receive_data(block):
            call = self.calls.get(getattr(event, "stream_id", 0))
            if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                call.headers |= {name.decode(): value.decode() for name, value in event.headers}
            elif isinstance(event, events.DataReceived):
                call.received += event.data
                if self.is_reading:
                    self.http2.acknowledge_received_data(len(event.data), call.number)
            elif isinstance(event, events.StreamReset):
                call.reset = event.error_code
        return bool(block)
