"""Videos, and pictures with several frames."""

import sys

import av
import numpy as np
import pytest
from command import DIGITS, EXAMPLES, as_json, identity_model, npu_command, refusal, succeed
from PIL import Image

from npu.cli.frames import read_sound
from npu.cli.samples import Source

SHOWN = [7, 2, 5]
each_animation = pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".tiff"])


def digit(number):
    picture = Image.open(EXAMPLES / "digits" / f"{number}.pgm").convert("RGB")
    return picture.resize((64, 64), Image.Resampling.NEAREST)


def animation(path, **options):
    first, *rest = map(digit, SHOWN)
    first.save(path, save_all=True, append_images=rest, **{"duration": [100, 300, 200]} | options)
    return path


def video(path, frames=None, rotation=0, is_mirrored=False, codec="libx264", **options):
    frames = frames or [np.asarray(digit(number)) for number in SHOWN]
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation or is_mirrored:
            stream.set_display_rotation(rotation, hflip=is_mirrored)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(*words):
    results = as_json("run", DIGITS, *words)["results"]
    assert [each["frame"] for each in results] == list(range(len(results)))
    return [each["classes"][0]["index"] for each in results], [each["time"] for each in results]


@each_animation
def test_each_frame_of_a_picture_is_run_and_drawn(suffix, tmp_path):
    times = [None] * 3 if suffix == ".tiff" else [0, 0.1, 0.4]
    assert read(animation(tmp_path / f"a{suffix}"), "--draw", tmp_path / "out") == (SHOWN, times)
    assert read(tmp_path / "out" / f"a{suffix}")[1] == times


def test_what_is_no_frame_is_passed_over(tmp_path):
    assert read(animation(tmp_path / "a.png", default_image=True, duration=100))[0] == SHOWN[1:]
    photograph = animation(tmp_path / "a.jpg", format="MPO")
    [result] = as_json("run", DIGITS, photograph)["results"]
    assert "frame" not in result


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov", ".webm"])
def test_a_video_is_run_drawn_and_saved(suffix, tmp_path):
    words = ["--draw", tmp_path / f"out{suffix}", "--save", tmp_path / "y.npz"]
    assert read(video(tmp_path / "a.mp4"), *words) == (SHOWN, [0, 0.1, 0.2])
    assert read(tmp_path / f"out{suffix}")[1] == [0, 0.1, 0.2]
    assert [np.load(tmp_path / "y.npz")[f"{n}/Identity"].argmax() for n in range(3)] == SHOWN


def video_with_a_beep(path, codec, layout, start):
    """Two seconds, with a beep from the middle on."""
    with av.open(path, "w") as container:
        pictures = container.add_stream("libx264", 10, width=64, height=64)
        sound = container.add_stream(codec, 44100, layout=layout)
        for tenth in range(20):
            frame = av.VideoFrame.from_ndarray(np.asarray(digit(7)), "rgb24")
            frame.pts = 10 * start + tenth
            container.mux(pictures.encode(frame))
            wave = np.sin(np.arange(4410, dtype="f4") * np.float32(np.pi / 49)) * (tenth >= 10) / 2
            samples = av.AudioFrame.from_ndarray(
                np.tile(wave, (sound.layout.nb_channels, 1)), "fltp", layout
            )
            samples.sample_rate, samples.pts = 44100, 4410 * frame.pts
            container.mux(sound.encode(samples))
        container.mux(pictures.encode() + sound.encode())
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov", ".webm"])
@pytest.mark.parametrize(
    ("name", "codec", "layout", "start"),
    [("a.mp4", "aac", "stereo", 0), ("a.mkv", "pcm_s16le", "mono", 0), ("a.ts", "ac3", "5.1", 7)],
)
def test_a_drawn_video_keeps_its_sound_in_time(name, codec, layout, start, suffix, tmp_path):
    clip, drawn = video_with_a_beep(tmp_path / name, codec, layout, start), tmp_path / f"b{suffix}"
    assert not succeed("run", DIGITS, clip, "--draw", drawn).err
    with av.open(drawn) as container:
        loud = [each.time for each in container.decode(audio=0) if each.to_ndarray().max() > 0.2]
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.05)


def test_a_recording_whose_sound_changes_its_channels(tmp_path):
    parts = [
        video_with_a_beep(tmp_path / "a.ts", "ac3", layout, start).read_bytes()
        for layout, start in [("stereo", 1), ("5.1", 3)]
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    sound = list(read_sound(Source(tmp_path / "a.ts")))
    assert {each.layout.name for each in sound} == {"stereo"} and sound[-1].time > 3.9


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mjpeg", "mjpeg"), ("a.h264", "libx264"), ("a.ts", "libx264")]
)
def test_a_cameras_stream(name, codec, tmp_path):
    assert read(video(tmp_path / name, codec=codec), "--draw", tmp_path / "out")[0] == SHOWN
    assert len(read(tmp_path / "out" / "a.mp4")[0]) == 3


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_seen_as_a_player_shows_it(turns, is_mirrored, tmp_path):
    upright = np.zeros((32, 64, 3), np.uint8)
    upright[:16, :16] = 200, 60, 20
    stored = np.rot90(upright[:, ::-1] if is_mirrored else upright, -turns)
    clip = video(tmp_path / "a.mp4", [stored], 90 * turns, is_mirrored)
    model = identity_model(tmp_path / "m.onnx", [1, "H", "W", 3])
    succeed("run", model, clip, "--std", 1, "--save", tmp_path / "y.npz")
    [seen] = np.load(tmp_path / "y.npz")["0/y"]
    assert np.abs(seen - upright).mean() < 3


def test_text_names_each_frame_and_the_other_commands_take_them(tmp_path):
    clip = video(tmp_path / "a.mp4")
    assert "a.mp4, frame 2 at 0.200 s\n" in succeed("run", DIGITS, tmp_path).out
    assert as_json("compare", DIGITS, DIGITS, clip)["samples"] == 3
    assert as_json("bench", DIGITS, clip, "--runs", 1)["runs"] == 1


def test_a_video_that_is_cut_short_gives_its_frames_and_an_error(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8))
    clip = video(tmp_path / "a.mp4", noise, movflags="faststart")
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    outcome = npu_command("run", DIGITS, clip, "--json", "--draw", tmp_path / "out.mp4")
    assert (outcome.code, outcome.json["error"]["kind"]) == (1, "invalid input")
    assert 0 < len(outcome.json["results"]) == len(read(tmp_path / "out.mp4")[0]) < 20


def test_no_file_is_lost_to_a_video(tmp_path):
    clip = video(tmp_path / "a.mkv")
    (tmp_path / "a.mp4").write_text("mine")
    assert "--overwrite" in refusal("run", DIGITS, clip, "--draw", tmp_path)
    assert "would replace" in refusal("run", DIGITS, clip, "--draw", clip)
    assert "writes .mp4" in refusal("run", DIGITS, clip, "--draw", tmp_path / "b.jpg")
    (tmp_path / "bad.mov").write_text("no video")
    message = refusal("run", DIGITS, tmp_path / "bad.mov", "--draw", tmp_path / "a.mp4")
    assert "cannot be decoded" in message
    assert (tmp_path / "a.mp4").read_text() == "mine"


def test_without_pyav_only_video_is_refused(tmp_path, monkeypatch):
    clip = video(tmp_path / "a.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "npu-runtime[video]" in refusal("run", DIGITS, clip)
    assert read(animation(tmp_path / "a.gif"), "--draw", tmp_path / "b.gif")[0] == SHOWN
