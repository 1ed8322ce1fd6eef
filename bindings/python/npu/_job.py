"""Jobs: a graph's runs, step by step."""

import numbers
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arguments import flag, items, text, whole, wrong_type
from ._descriptor import slot_of
from ._handle import Handle
from ._inputs import borrow, encode
from ._ports import Inputs, encode_all
from ._reports import Report, read_report
from ._types import Array, unpack
from .errors import invalid_argument, invalid_input


class Job(Handle[_native.Job]):
    """All that changes in a run: inputs, working memory, outputs and recurrent state.

    `Graph.job` makes one. It serves one thread at a time, and a second gets an error; only `cancel`
    and `close` may come from any thread. Inputs and outputs are chosen by index or by name.
    """

    def __init__(self, graph: Any, *, quantize: bool = False, profile: bool = False) -> None:
        native = getattr(graph, "_native", None)
        if not isinstance(native, _native.Graph):
            raise wrong_type("graph", "an npu.Graph", graph)
        self._native = _native.create_job(native, flag("profile", profile))
        self._quantize = flag("quantize", quantize)
        self.graph = graph

    def set_input(self, key: int | str, value: Any) -> None:
        """Copies a value to an input, where it stays until it is replaced."""
        index = self._input_index(key)
        slot = slot_of("input", index, self.graph.inputs[index], self._quantize)
        self._native.put_input(index, encode(value, slot), self._quantize, False)

    def bind_input(self, key: int | str, buffer: Any) -> None:
        """Has each run read an input from `buffer`, without a copy. Change it only between runs."""
        index = self._input_index(key)
        slot = slot_of("input", index, self.graph.inputs[index], self._quantize)
        self._native.put_input(index, borrow(buffer, slot), self._quantize, True)

    def bind_output(self, key: int | str, buffer: Any) -> None:
        """Has each run write an output to `buffer`, and return a view of it. None undoes that."""
        index = self._output_index(key)
        slot = slot_of("output", index, self.graph.outputs[index], self._quantize)
        array = None if buffer is None else borrow(buffer, slot).data
        if array is not None and not array.flags.writeable:
            raise invalid_argument(f"{slot.label} cannot be written to a read-only buffer")
        self._native.bind_output(index, array, self._quantize)

    def run(
        self,
        inputs: Inputs | None = None,
        timeout: float | None = None,
        *,
        quantize: bool | None = None,
    ) -> list[Array]:
        """Like `Graph.run`, but recurrent state carries on from the last run.

        Without `inputs` it uses those that were last set or bound. `quantize` overrides the job's
        own setting.
        """
        if quantize is None:
            quantize = self._quantize
        outputs = self._native.run(inputs, timeout, quantize)
        if outputs is None:
            encoded = encode_all(inputs, self.graph.inputs, quantize, self._native)
            outputs = self._native.run(encoded, timeout, quantize)
            assert outputs is not None
        return outputs if self.graph._gives_arrays else [unpack(output) for output in outputs]

    def get_output(self, key: int | str) -> Array:
        """An output of the last run: a new array, or a view of its bound buffer."""
        return unpack(self._native.output(self._output_index(key)))

    def reset(self) -> None:
        """Returns recurrent state to its initial value, which a stopped run makes necessary."""
        self._native.reset()

    def get_state(self) -> list[Array]:
        """A copy of each recurrent state, in the order of `Graph.states`."""
        return [unpack(self._native.get_state(index)) for index in range(len(self.graph.states))]

    def set_state(self, values: Sequence[Any]) -> None:
        """Copies a value to each recurrent state, such as those from another job's `get_state`."""
        states = self.graph.states
        given = items("values", values, "a list with a value for each state")
        if len(given) != len(states):
            raise invalid_input(f"the graph has {len(states)} states, got {len(given)} values")
        slots = (slot_of("state", index, state, False) for index, state in enumerate(states))
        self._native.set_state(list(map(encode, given, slots)))

    def rewind(self, length: int) -> None:
        """Keeps the first `length` entries of states that grow, as a decoder's cache does."""
        self._native.rewind(whole("length", length))

    def cancel(self) -> None:
        """Makes the run in progress on another thread, if there is one, raise CancelledError."""
        self._native.cancel()

    def profile(self) -> Report:
        """The steps of the last run with their times, for a job made with `profile=True`."""
        return read_report(self._native.profile())

    def _input_index(self, key: int | str) -> int:
        if isinstance(key, str):
            return self._native.find_input(text("key", key))
        return _checked("input", key, len(self.graph.inputs))

    def _output_index(self, key: int | str) -> int:
        if isinstance(key, str):
            return self._native.find_output(text("key", key))
        return _checked("output", key, len(self.graph.outputs))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a job cannot be pickled; pickle its graph")

    def __repr__(self) -> str:
        return f"<npu.Job{' closed' if self.closed else ''} of {self.graph!r}>"


def _checked(role: str, key: object, count: int) -> int:
    if not isinstance(key, int | numbers.Integral):
        raise wrong_type("key", f"the index or the name of an {role}", key)
    index = whole("key", key, -(2**31))
    if not 0 <= index < count:
        raise invalid_argument(f"there is no {role} {index}: the graph has {count}")
    return index
