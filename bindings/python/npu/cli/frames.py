"""The frames of a picture, an animation or a video, one at a time."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from .. import vision
from .._extras import import_extra
from .._types import Array
from ..errors import Error, invalid_input
from .progress import progress
from .samples import Source

# Not a phone's JPEG, whose further pictures are previews and depth maps, nor a PSD's layers.
_FORMATS_WITH_FRAMES = ("AVIF", "GIF", "PNG", "TIFF", "WEBP")
_TIFF_SUBFILE_TYPE = 254
_TIFF_PREVIEW_OR_MASK = 0b101
# Every container's codec takes this rate.
SAMPLE_RATE = 48000


@dataclasses.dataclass(frozen=True)
class Moment:
    """A frame's place in its file. Times are in seconds, and None if the file has none."""

    number: int
    time: float | None = None
    duration: float | None = None

    def __str__(self) -> str:
        return f"frame {self.number}" + ("" if self.time is None else f" at {self.time:.3f} s")


@dataclasses.dataclass(frozen=True)
class Frame:
    """Upright RGB. A still picture has no moment."""

    pixels: Array
    moment: Moment | None


def import_av() -> ModuleType:
    return import_extra("av", "video")


def _seek_each(image: Any) -> Iterator[None]:
    """Passes over an APNG's stand-in for old viewers, and a TIFF's previews."""
    for index in range(int(bool(image.info.get("default_image"))), image.n_frames):
        image.seek(index)
        kind = image.tag_v2.get(_TIFF_SUBFILE_TYPE, 0) if image.format == "TIFF" else 0
        if not kind & _TIFF_PREVIEW_OR_MASK:
            yield


def has_frames(source: Source) -> bool:
    if source.is_video:
        return True
    if not source.is_picture or not source.path.is_file():  # A pipe can be read only once.
        return False
    try:
        image = Image.open(source.path)
    except Exception:  # vision.open names the cause.
        return False
    with image:
        try:
            if image.format not in _FORMATS_WITH_FRAMES or not getattr(image, "is_animated", False):
                return False
            return image.format != "TIFF" or len(list(itertools.islice(_seek_each(image), 2))) > 1
        except Exception:  # A later frame is damaged, which reading it will report.
            return True


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # Damage shows as any of a dozen kinds.
        raise invalid_input(
            f"it cannot be decoded: {getattr(error, 'strerror', None) or error}"
        ) from error


def _read_animation(source: Source) -> Iterator[Frame]:
    with source.path.open("rb") as file, _decoding(), Image.open(file) as image:
        milliseconds = 0.0
        total = getattr(image, "n_frames", None)
        for number, _ in enumerate(progress(_seek_each(image), total, "frame")):
            pixels = vision.open(image)
            if image.format == "TIFF":
                yield Frame(pixels, Moment(number))
                continue
            length = image.info.get("duration", 0)
            yield Frame(pixels, Moment(number, milliseconds / 1000, length / 1000))
            milliseconds += length


def _as_displayed(frame: Any, aspect: Fraction | None) -> Array:
    """With square pixels, and turned or mirrored as the file's display matrix says."""
    pixels: Array = frame.to_ndarray(format="rgb24", width=round(frame.width * (aspect or 1)))
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.transpose(1, 0, 2), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _decode(container: Any, stream: Any) -> Iterator[Any]:
    for packet in container.demux(stream):
        if packet.is_corrupt:
            raise invalid_input("it is damaged or cut short")
        yield from packet.decode()


@contextlib.contextmanager
def _open_video(source: Source) -> Iterator[Any]:
    av = import_av()
    # FFmpeg would take some names for addresses, and follow the links in a playlist.
    no_links = {"protocol_whitelist": "none"}
    with (
        source.path.open("rb") as file,
        _decoding(),
        av.open(file, "r", container_options=no_links, metadata_errors="replace") as container,
    ):
        yield container


def read_sound(source: Source) -> Generator[Any, None, None]:
    """A video's sound, if any, as PyAV's frames in stereo, timed from its first picture."""
    if not source.is_video or not source.path.is_file():  # A pipe can be read only once.
        return
    with _open_video(source) as container:
        pictures, sound = container.streams.best("video"), container.streams.best("audio")
        if sound is None:
            return
        start = (pictures.start_time or 0) * pictures.time_base
        resamplers: dict[object, Any] = {}
        for frame in _decode(container, sound):
            # A broadcast changes its channels between programmes.
            form = frame.format.name, frame.layout.name, frame.rate
            if form not in resamplers:
                resamplers = {form: import_av().AudioResampler("fltp", "stereo", SAMPLE_RATE)}
            frame.pts -= round(start / frame.time_base)
            if frame.pts >= 0:
                yield from resamplers[form].resample(frame)


def _read_video(source: Source) -> Iterator[Frame]:
    with _open_video(source) as container:
        stream = container.streams.best("video")
        if stream is None:
            raise invalid_input("it has no video stream")
        duration = float(1 / stream.guessed_rate) if stream.guessed_rate else None
        frames = progress(_decode(container, stream), stream.frames or None, "frame")
        start, number = None, -1
        for number, frame in enumerate(frames):
            start = frame.time if start is None else start
            time = None if frame.time is None else round(frame.time - start, 6)
            pixels = _as_displayed(frame, stream.sample_aspect_ratio)
            yield Frame(pixels, Moment(number, time, duration))
        if number < 0:
            raise invalid_input("it has no frame")


def read_frames(source: Source) -> Generator[Frame, None, None]:
    if source.is_video:
        yield from _read_video(source)
    elif has_frames(source):
        yield from _read_animation(source)
    else:
        yield Frame(vision.open(source.path), None)
