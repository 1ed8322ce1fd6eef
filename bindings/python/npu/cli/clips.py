"""Writes drawn frames as a video or an animation."""

import contextlib
import io
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from ..errors import Error
from .destinations import Destination
from .frames import SAMPLE_RATE, Moment, import_av, read_sound
from .samples import Source
from .text import note

VIDEO_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov", ".webm": "webm"}
ANIMATION_SUFFIXES = (".png", ".gif", ".tif", ".tiff", ".webp")

AddFrame: TypeAlias = Callable[[Image.Image, Moment], None]

# In seconds, for frames that have none.
_USUAL_DURATION = 0.1
_TICK = Fraction(1, 60000)
# FFmpeg's code for BT.601, by which it converts RGB. Players would take a large video for BT.709.
_BT601 = 6


def _in_size(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    return picture if picture.size == size else ImageOps.pad(picture, size)


class _Sound:
    """Encodes the sound again, since another container may not take its codec."""

    def __init__(self, container: Any, frames: Iterator[Any]) -> None:
        self._container = container
        self._frames = frames
        self._stream = None
        self._next = self._read()
        if self._next is not None:
            codec = "libopus" if container.format.name == "webm" else "aac"
            self._stream = container.add_stream(codec, SAMPLE_RATE, layout="stereo")

    def _read(self) -> Any:
        try:
            return next(self._frames, None)
        except Error as error:
            note(f"leaving out the rest of the sound, as {str(error).partition(': ')[2]}")
            return None

    def add_until(self, time: float) -> None:
        while self._stream is not None and self._next is not None and self._next.time <= time:
            self._container.mux(self._stream.encode(self._next))
            self._next = self._read()

    def finish(self) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode())


class _Video:
    def __init__(
        self, container: Any, size: tuple[int, int], duration: float, sound: Iterator[Any]
    ) -> None:
        self._container = container
        self._size = size
        self._next_time = 0.0
        self._last_tick = -1
        rate = Fraction(1 / duration).limit_denominator(1001)
        self._stream = container.add_stream(container.default_video_codec, rate)
        # Players want 4:2:0, which has even sides.
        self._stream.width, self._stream.height = (side + side % 2 for side in size)
        self._stream.pix_fmt = "yuv420p"
        codec = self._stream.codec_context
        codec.time_base, codec.colorspace = _TICK, _BT601
        codec.options = {"crf": "20", "preset": "veryfast", "cpu-used": "5"}
        self.sound = _Sound(container, sound)

    def add(self, picture: Image.Image, moment: Moment) -> None:
        width, height = self._size
        margins = (0, height % 2), (0, width % 2), (0, 0)
        pixels = np.pad(np.asarray(_in_size(picture, self._size)), margins, "edge")
        frame = import_av().VideoFrame.from_ndarray(pixels, "rgb24")
        time = moment.time or self._next_time
        self._next_time = time + (moment.duration or _USUAL_DURATION)
        self._last_tick = max(round(time / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        self._container.mux(self._stream.encode(frame))
        self.sound.add_until(self._next_time)

    def finish(self) -> None:
        self._container.mux(self._stream.encode())
        self.sound.finish()


@contextlib.contextmanager
def writing_video(destination: Destination, source: Source) -> Iterator[AddFrame]:
    """With the source's sound. The file is opened at the first frame, and plays up to a failure."""
    av = import_av()
    video = None
    with contextlib.ExitStack() as stack:

        def add(picture: Image.Image, moment: Moment) -> None:
            nonlocal video
            if video is None:
                file = stack.enter_context(destination.open())
                container = stack.enter_context(
                    av.open(file, "w", VIDEO_FORMATS[destination.suffix])
                )
                sound = stack.enter_context(contextlib.closing(read_sound(source)))
                video = _Video(container, picture.size, moment.duration or _USUAL_DURATION, sound)
                stack.callback(video.finish)
            video.add(picture, moment)

        yield add
        if video is not None:
            video.sound.add_until(math.inf)


@contextlib.contextmanager
def writing_animation(destination: Destination) -> Iterator[AddFrame]:
    """Pillow takes all the frames at once, so nothing is written until the last."""
    pictures: list[Image.Image] = []
    milliseconds: list[int] = []
    kind = Image.registered_extensions()[destination.suffix]

    def add(picture: Image.Image, moment: Moment) -> None:
        is_free = kind == "TIFF" or not pictures
        pictures.append(picture if is_free else _in_size(picture, pictures[0].size))
        milliseconds.append(round(1000 * (moment.duration or _USUAL_DURATION)))

    yield add
    encoded = io.BytesIO()
    pictures[0].save(
        encoded, kind, save_all=True, append_images=pictures[1:], duration=milliseconds, loop=0
    )
    with destination.open() as file:
        file.write(encoded.getbuffer())
