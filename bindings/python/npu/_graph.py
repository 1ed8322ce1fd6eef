"""Loading and running graphs."""

import concurrent.futures
import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

from . import _futures, _migration, _native, _sources, nir
from ._arguments import File, Path, path_or_contents
from ._context import Context, choose_context
from ._descriptor import Descriptor
from ._devices import Placement
from ._handle import Handle
from ._job import Job
from ._options import Options, encode_options
from ._ports import Inputs, encode_all
from ._recipe import BytesModel, FileModel, Model, NirModel, Recipe
from ._reports import Memory, Report, read_report
from ._types import Array, is_numpy_type, spell, unpack
from .errors import invalid_argument
from .nir._graph import file_tree

Shapes: TypeAlias = Mapping[str, Sequence[int]]


class Graph(Handle[_native.Graph]):
    """A compiled model, from `load` or `Builder.build`. Any number of threads may run it at once.

    It pickles, with all its files inside (so they must be unchanged), and works in a forked child.

    Attributes:
        inputs, outputs: Their descriptors, in the model's order.
        states: The descriptors of its recurrent states, which jobs hold.
        device: Where it runs: "cpu", "noe" or "delegate".
        fallback_reason: Why it runs on the CPU and not on its device; otherwise None.
        isolated: Whether it runs in a worker process.
        signature: The signature that was loaded; None if the model has none.
        signatures: All that the model has.
    """

    _recipe: Recipe | None

    def __init__(self) -> None:
        raise TypeError("a Graph is made by npu.load or Builder.build")

    @classmethod
    def _make(cls, recipe: Recipe) -> Self:
        graph = cls.__new__(cls)
        graph._adopt(recipe.compile())
        graph._recipe = recipe
        return graph

    @classmethod
    def _compile(cls, source: _sources.Source, context: Context | None, options: Options) -> Self:
        """Pickles of version 1 call this."""
        return cls._make(_migration.migrate(source, context, options))

    def _adopt(self, native: _native.Graph) -> None:
        self._native = native
        fields = native.describe()
        self.inputs = [Descriptor._from_library(tensor) for tensor in fields["inputs"]]
        self.outputs = [Descriptor._from_library(tensor) for tensor in fields["outputs"]]
        self.states = [Descriptor._from_library(tensor) for tensor in fields["states"]]
        self.device = native.device
        self.fallback_reason = native.fallback_reason or None
        self.isolated: bool = fields["isolated"]
        self.signature: str | None = fields["signature"] or None
        self.signatures: list[str] = list(fields["signatures"])
        self._gives_arrays = all(is_numpy_type(output.type) for output in self.outputs)

    def run(
        self, inputs: Inputs, timeout: float | None = None, *, quantize: bool = False
    ) -> list[Array]:
        """Runs from the initial state, and returns a new array for each output.

        Other threads go on meanwhile, and Ctrl-C stops it.

        Args:
            inputs: A list in the model's order, or a dict by name. Each is an array of the input's
                dtype (NumPy, DLPack or the buffer protocol), raw bytes, or Python numbers that
                fit. float64 is converted for a float32 input; nothing else is cast.
            timeout: In seconds. Zero has already passed, and None is no limit.
            quantize: Quantized inputs and outputs cross as real values.
        """
        outputs = _native.run_graph(self._native, inputs, timeout, quantize)
        if outputs is None:
            encoded = encode_all(inputs, self.inputs, quantize, self._native)
            outputs = _native.run_graph(self._native, encoded, timeout, quantize)
            assert outputs is not None
        return outputs if self._gives_arrays else [unpack(output) for output in outputs]

    def submit(
        self, inputs: Inputs, timeout: float | None = None, *, quantize: bool = False
    ) -> concurrent.futures.Future[list[Array]]:
        """Queues a run with a copy of the inputs, or raises LimitError if the queue is full.

        The timeout includes the time in the queue. Cancelling the future stops the run, even once
        it has begun. Done callbacks share one thread, so they must not wait for another future.
        """
        job = _native.create_job(self._native, False)
        if not job.set_inputs(inputs, quantize):
            job.set_inputs(encode_all(inputs, self.inputs, quantize, job), quantize)
        return _futures.submit(job, timeout)

    async def run_async(
        self, inputs: Inputs, timeout: float | None = None, *, quantize: bool = False
    ) -> list[Array]:
        """`submit` for asyncio. Cancelling the task stops the run."""
        import asyncio  # Slow to import, and loaded already wherever this is awaited.

        return await asyncio.wrap_future(self.submit(inputs, timeout, quantize=quantize))

    def job(self, *, quantize: bool = False, profile: bool = False) -> Job:
        """A new job, for recurrent state, buffers of your own, or a profile."""
        return Job(self, quantize=quantize, profile=profile)

    def plan(self, shapes: Shapes | None = None) -> Report:
        """The steps that the graph is lowered to. `shapes` sizes dynamic inputs, by name."""
        return read_report(self._native.plan(encode_options({"shapes": shapes})))

    def profile(
        self, inputs: Inputs, timeout: float | None = None, *, quantize: bool = False
    ) -> Report:
        """Runs once, and returns the steps with their times."""
        with self.job(quantize=quantize, profile=True) as job:
            job.run(inputs, timeout)
            return job.profile()

    def placement(self) -> list[Placement]:
        """Where each operator of the model runs, and why."""
        return [Placement(*row) for row in self._native.placement()]

    @property
    def worker_pid(self) -> int | None:
        """The process that runs an isolated graph. None if there is none, as between two."""
        return self._native.worker_pid or None

    def memory(self) -> Memory:
        """The memory that the graph and its jobs hold."""
        return Memory(*self._native.memory())

    def trim(self) -> None:
        """Gives the pooled memory of finished jobs back to the system."""
        self._native.trim()

    def close(self) -> None:
        self._recipe = None
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickles import _reduce_graph  # It imports this module.

        if self._recipe is None:
            raise invalid_argument("the graph is closed")
        return _reduce_graph(self._recipe)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{tensor.name!r}: {spell(tensor.type, tensor.shape)}" for tensor in tensors)
            for tensors in (self.inputs, self.outputs)
        )
        place = "closed" if self.closed else f"on {self.device}"
        return f"<npu.Graph ({inputs}) -> ({outputs}) {place}>"


def load(
    model: File | nir.Graph,
    *,
    threads: int | None = None,
    context: Context | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    member: str | None = None,
    state: Mapping[str, str] | None = None,
    seed: int | None = None,
    memory_limit: int | None = None,
    dt: float | None = None,
    reset: Literal["value", "subtract", "snntorch", "snntorch_immediate"] | None = None,
    device: str | None = None,
    fallback: Path | None = None,
    input_order: Sequence[str] | None = None,
    output_order: Sequence[str] | None = None,
    reuse_jobs: bool | None = None,
    allow_cpu: bool | None = None,
    delegate_options: Mapping[str, object] | None = None,
    delegate_check: bool | None = None,
    provider_options: Mapping[str, object] | None = None,
    cache: Path | None = None,
    isolated: bool | None = None,
    grace_ms: int | None = None,
    load_timeout_ms: int | None = None,
    environment: Mapping[str, str] | None = None,
    **options: object,
) -> Graph:
    """Loads and compiles a model, on a shared context unless `threads` or `context` is given.

    Args:
        model: A path, the contents of a model file, or an `npu.nir.Graph`.
        threads: Makes a context for this graph alone, with so many threads.
        outputs: The names of tensors, inner ones too, to return instead of the model's outputs.
        shapes: Fixes dynamic dimensions, as in `{"image": (1, 224, 224, 3)}`. For a .tflite it
            also changes fixed ones.
        signature: Which of the model's signatures to run. By default the first.
        member: Which model of a MediaPipe .task bundle to load, if it has several.
        state: Pairs of an input and an output, as in `{"h_in": "h_out"}`. A job feeds each output
            back to its input, starting from zeros, and the caller sees neither.
        seed: For operators that draw random numbers: each new job, and so each `Graph.run`, then
            draws the same ones on every machine.
        memory_limit: The most bytes that the graph and its jobs may hold at once. Past it a load,
            a new job or a run raises LimitError.
        dt, reset: For NIR: the length of a step (1e-4, if the graph's time constants fit that), and
            what a spike does to the voltage.
        device: "cpu", "noe", "delegate:PATH" or "ort:PROVIDER". By default a .cix goes to "noe",
            and any other model to "cpu".
        fallback: A model to run on the CPU instead, if the device or its library is absent.
        input_order, output_order: The fallback's names in the order of the .cix, for one whose
            tensors cannot be matched by name or by size.
        reuse_jobs: Whether libnoe runs one job many times. By default True, but on libnoe 0.6.
        allow_cpu: A delegate or a provider that is absent, or a provider that takes nothing, leaves
            the model to the CPU.
        delegate_options: Passed to the delegate.
        delegate_check: Compares what the delegate computes with the CPU's result.
        provider_options: Passed to ONNX Runtime's provider.
        cache: The folder for what providers compile, or "" for none. By default npu/models in the
            user's cache.
        isolated: Runs it in a worker process, whose crash is a DeviceError. By default True for
            an NPU and False for the CPU.
        grace_ms: How long a worker may go on after a timeout or a cancel (2,000).
        load_timeout_ms: How long a worker may take to load (60,000). Ctrl-C also ends the wait.
        environment: The worker's variables, in place of this process's.
        **options: Passed to the library, for which an unknown one is an error.
    """
    source: Model
    if isinstance(model, nir.Graph):
        source = NirModel(copy.deepcopy(file_tree(model)))
    else:
        data, is_path = path_or_contents("model", model)
        source = FileModel(data) if is_path else BytesModel(data)
    options |= {
        "outputs": outputs,
        "shapes": shapes,
        "signature": signature,
        "member": member,
        "state": state,
        "seed": seed,
        "memory_limit": memory_limit,
        "dt": dt,
        "reset": reset,
        "device": device,
        "fallback": fallback,
        "input_order": input_order,
        "output_order": output_order,
        "reuse_jobs": reuse_jobs,
        "allow_cpu": allow_cpu,
        "delegate_options": delegate_options,
        "delegate_check": delegate_check,
        "provider_options": provider_options,
        "cache": cache,
        "isolated": isolated,
        "grace_ms": grace_ms,
        "load_timeout_ms": load_timeout_ms,
        "environment": environment,
    }
    context = choose_context(threads, context)
    return Graph._make(Recipe.from_disk(source, context, encode_options(options)))
