"""Says a text with a Piper voice: python speak.py VOICE.onnx TEXT SPEECH.wav

The voice has its settings beside it, in VOICE.onnx.json.
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer

import npu

voice, text, speech = sys.argv[1:]
settings = json.loads(Path(voice + ".json").read_bytes())
scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
# A voice draws random noise. With a seed it says the same text in the same way.
graph = npu.load(voice, seed=1)

with wave.open(speech, "wb") as file:
    file.setparams((1, 2, settings["audio"]["sample_rate"], 0, "NONE", ""))
    for sentence in EspeakPhonemizer().phonemize(settings["espeak"]["voice"], text):
        ids = phonemes_to_ids(sentence, settings["phoneme_id_map"])
        inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": scales}
        if settings["num_speakers"] > 1:
            inputs["sid"] = [0]
        [samples] = graph.run(inputs)
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
