"""Answers each line that you type: python chat.py MODEL

The model is an export of SmolLM2-Instruct or Qwen, with its tokenizer.json beside it.
"""

import sys
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import npu

model = Path(sys.argv[1])
tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
end_of_turn = tokenizer.get_vocab()["<|im_end|>"]
generator = npu.Generator(npu.load(model))

# The generator keeps the conversation, so each turn sends only what is new.
unsent = "<|im_start|>system\nYou are a helpful assistant. Answer briefly.<|im_end|>"
for line in sys.stdin:
    unsent += f"\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
    # A token may end in the middle of a character.
    text = DecodeStream(skip_special_tokens=True)
    for token in generator.generate(tokenizer.encode(unsent).ids, 200, stop=[end_of_turn]):
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()
    unsent = "" if generator.tokens[-1] == end_of_turn else "<|im_end|>"
