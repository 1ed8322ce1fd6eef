"""Prints the English that a WAV file holds: python transcribe.py FOLDER SPEECH.wav

The folder is Optimum's export of Whisper.
"""

import sys
from pathlib import Path

import av
import numpy as np
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import npu

folder, speech = Path(sys.argv[1]), sys.argv[2]
features = WhisperFeatureExtractor.from_pretrained(folder)
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
encoder = npu.load(folder / "encoder_model.onnx")
generator = npu.Generator(npu.load(folder / "decoder_model_merged.onnx"))

resampler = av.AudioResampler("flt", "mono", features.sampling_rate)
with av.open(speech) as file:
    frames = [new for old in [*file.decode(audio=0), None] for new in resampler.resample(old)]
samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])

task = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
vocabulary = tokenizer.get_vocab()
prompt, end = [vocabulary[name] for name in task], vocabulary["<|endoftext|>"]

# Whisper hears 30 seconds at a time.
for start in range(0, len(samples), features.n_samples):
    part = samples[start : start + features.n_samples]
    spectrogram = features(part, sampling_rate=features.sampling_rate, return_tensors="np")
    [encoded] = encoder.run([spectrogram.input_features])
    tokens = generator.generate(prompt, 224, stop=[end], encoder_output=encoded)
    print(tokenizer.decode(list(tokens)).strip())
