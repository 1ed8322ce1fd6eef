import pytest

from ..oracle.conftest import rng

__all__ = ["rng"]

pytest.register_assert_rewrite(f"{__package__}.harness")
