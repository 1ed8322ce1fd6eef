"""Benchmarks. `./dev bench [FILTER]` builds what they need and runs them."""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
