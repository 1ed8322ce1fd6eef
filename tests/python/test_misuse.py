"""Wrong objects raise an error that names the cause, and never crash."""

import numpy as np
import pytest
from helpers import AT_ONCE, run_script

import npu


@pytest.mark.parametrize(
    "check",
    [
        # In one process these would take too long on an emulated board.
        *(f"public_arguments {part} 8" for part in range(8)),
        "nir_attributes",
        "closed_handles",
        "unmade_objects",
        "native_classes",
        "native_arguments",
    ],
)
def test_every_call(check, tmp_path):
    try:
        run_script(f"os.chdir({str(tmp_path)!r}); import misuse; misuse.main(*{check.split()})")
    except Exception as error:
        error.add_note(f"The last call was {(tmp_path / 'last').read_text().strip()}")
        raise
    assert (tmp_path / "complaints").read_text() == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: graph.run([AT_ONCE], "1"), "timeout takes seconds or None, got '1'"),
        (lambda graph: graph.submit([AT_ONCE], quantize="no"), "quantize takes True or False"),
        (lambda graph: graph.job().get_output(0.0), "key takes the index or the name of an output"),
        (lambda graph: npu.load(graph), "model takes a path or bytes, got Graph"),
        (lambda graph: npu.Typespec("u8", 3), "shape takes a list of dimensions, got 3"),
        (lambda graph: npu.Builder().relu(AT_ONCE, nmae="y"), "relu takes the keywords .*'nmae'"),
    ],
)
def test_a_wrong_type_is_our_error_and_a_type_error(call, message, endless):
    with pytest.raises(npu.InvalidArgumentError, match=f"^invalid argument: {message}") as caught:
        call(endless)
    assert isinstance(caught.value, TypeError)


def test_an_input_that_empties_its_own_list(add):
    class Meddler:
        @property
        def __class__(self):
            inputs.clear()
            return np.ndarray

    inputs = [Meddler(), Meddler()]
    with pytest.raises(npu.InvalidInputError):
        add.run(inputs)
