"""The h2 library's HTTP/2, with the bounds that a public port needs and less work for each call."""

import logging
import struct
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import hpack
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import Event
from h2.exceptions import DenialOfServiceError
from h2.frame_buffer import FrameBuffer
from h2.settings import SettingCodes, Settings
from hyperframe.frame import Frame, GoAwayFrame

MOST_STREAMS = 256
LARGEST_FRAME = 65536
LONGEST_HEAD = 16384
STREAM_WINDOW = 2**20
# The memory account bounds what a connection may send, so its window need not.
CONNECTION_WINDOW = 2**31 - 1
# One client that sends many frames at once must not keep the loop to itself.
TURN_SECONDS = 0.002
LONGEST_REMEMBERED = 1024  # bytes of a head

# gRPC's front end checks the few headers that it reads, and writes only its own.
CONFIGURATION = H2Configuration(
    client_side=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
)
SETTINGS = {
    SettingCodes.MAX_CONCURRENT_STREAMS: MOST_STREAMS,
    SettingCodes.MAX_FRAME_SIZE: LARGEST_FRAME,
    SettingCodes.MAX_HEADER_LIST_SIZE: LONGEST_HEAD,
    SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW,
}
PLAIN_ENCODER = hpack.Encoder()
DATA_HEAD = struct.Struct(">IBI")  # the length and then the type, 0; the flags; the stream

# At --log-level debug it would log every header, and so the callers' keys.
logging.getLogger("hpack").setLevel(logging.WARNING)
# h2 describes each frame for a log that is off, which copies its payload and spells it in hex.
Frame.__repr__ = object.__repr__  # type: ignore[method-assign]


class Frames(FrameBuffer):
    """Gives out frames for one turn, and keeps the rest for the next."""

    has_more = False

    def __iter__(self) -> Iterator[Frame]:  # type: ignore[override]
        ends, self.has_more = time.monotonic() + TURN_SECONDS, False
        while not self.has_more and (frame := next(self, None)):
            yield frame
            self.has_more = time.monotonic() > ends

    @property
    def size(self) -> int:
        return len(self._data) + sum(len(frame.data) for frame in self._headers_buffer)


class Decoder(hpack.Decoder):
    """Remembers the last head, as a client sends the same one for call after call."""

    _block: bytes | None = None
    _headers: Any = None

    def decode(self, data: bytes, raw: bool = False) -> Any:
        if data == self._block:
            return self._headers
        if len(data) > LONGEST_HEAD:
            raise hpack.OversizedHeaderListError(f"it is over {LONGEST_HEAD} bytes")
        entries, self._block, self._headers = self.header_table.dynamic_entries, None, None
        newest, size = entries[0] if entries else None, self.header_table_size
        headers = super().decode(data, raw)
        # One that has changed the table would mean something else the next time.
        is_unchanged = newest is (entries[0] if entries else None)
        if is_unchanged and size == self.header_table_size and len(data) <= LONGEST_REMEMBERED:
            self._block, self._headers = data, headers
        return headers


class Encoder(hpack.Encoder):
    """Leaves the table empty, so that a header's encoding can be shared by all connections."""

    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        resizing = super().encode([]) if self.header_table.resized else b""
        return resizing + b"".join(map(_encode_alone, headers))


@lru_cache(maxsize=256)
def _encode_alone(header: tuple[bytes, bytes]) -> bytes:
    return PLAIN_ENCODER.add(header, sensitive=True)


class Http2(H2Connection):
    MAX_CLOSED_STREAMS = MOST_STREAMS  # By default it remembers 65,536, which takes megabytes.
    incoming_buffer: Frames

    def __init__(self) -> None:
        super().__init__(CONFIGURATION)
        self.local_settings = Settings(client=False, initial_values=SETTINGS)
        self.max_inbound_frame_size = LARGEST_FRAME
        self.incoming_buffer = Frames(server=True)
        self.encoder, self.decoder = Encoder(), Decoder(LONGEST_HEAD)
        self.initiate_connection()
        self.widen_window()

    @property
    def unsent(self) -> bytearray:
        """The caller deletes from its start what it has sent."""
        return self._data_to_send

    def take(self, block: bytes) -> list[Event]:
        events = self.receive_data(block)
        frames = self.incoming_buffer
        # h2 looks at a frame's length only once it has all of it, which may be 16 MiB.
        if not frames.has_more and frames.size > LARGEST_FRAME + LONGEST_HEAD:
            self.close_connection(DenialOfServiceError.error_code)
            raise DenialOfServiceError("a frame or a head is too long")
        self.widen_window()
        return events

    def send_piece(self, number: int, piece: memoryview) -> None:
        """Queues a DATA frame that fits the windows. `send_data` would copy it four times."""
        self.streams[number].outbound_flow_control_window -= len(piece)
        self.outbound_flow_control_window -= len(piece)
        self._data_to_send += DATA_HEAD.pack(len(piece) << 8, 0, number)
        self._data_to_send += piece

    def widen_window(self) -> None:
        if (window := self.inbound_flow_control_window) < CONNECTION_WINDOW // 2:
            self.increment_flow_control_window(CONNECTION_WINDOW - window)

    def announce_end(self) -> None:
        """Has the client take new calls elsewhere. h2's own GOAWAY would end those under way."""
        self._prepare_for_sending([GoAwayFrame(0, self.HIGHEST_ALLOWED_STREAM_ID)])

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[Event]]:
        """A client that is shutting down says this, and still waits for its answers."""
        return [], []

    def _handle_data_on_closed_stream(
        self, events: list[Event], exc: Any, frame: Any
    ) -> tuple[list[Frame], list[Event]]:
        """h2 would reset a refused call again for each frame on its way, which nginx fails."""
        frames, events = super()._handle_data_on_closed_stream(events, exc, frame)
        return [each for each in frames if exc._events or not each.stream_id], events

    def release_memory(self) -> None:
        """h2's objects refer to each other, so these would wait for a full collection."""
        self.incoming_buffer = Frames()
        self.clear_outbound_data_buffer()
        self.streams.clear()
