import os
import zlib

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
pytest.register_assert_rewrite(f"{__package__}.harness")


@pytest.fixture
def rng(request):
    """Seeded by the test's name and parameters. NPU_TEST_SEED draws another set of problems."""
    seed = int(os.environ.get("NPU_TEST_SEED", "0"))
    return np.random.default_rng([seed, zlib.crc32(request.node.name.encode())])


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated"))
