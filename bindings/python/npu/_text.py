"""Text that is safe to print, for what has not come through the library: paths and NIR's names."""

import re

# Control characters, line and paragraph separators, bidirectional overrides, and surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _spell_bytes(match: re.Match[str]) -> str:
    stands_for_a_byte = "\udc80" <= match[0] <= "\udcff"
    encoded = match[0].encode(errors="surrogateescape" if stands_for_a_byte else "surrogatepass")
    return "".join(f"\\x{byte:02x}" for byte in encoded)


def harmless(text: str) -> str:
    """Spells what could steer a terminal, break a line or reorder it, as the library does."""
    return _UNSAFE.sub(_spell_bytes, text)
