defmodule CixP1 do
  @moduledoc """
  Runs neural networks on edge boards, and on the laptops where their programs are written.

      {:ok, context} = CixP1.Context.new()
      {:ok, graph} = CixP1.Graph.load(context, "model.tflite")
      {:ok, [scores]} = CixP1.run(graph, [pixels])

  Any number of processes may share a graph. A run takes place on native threads while its caller
  waits in `receive`, and is cancelled if the caller exits.

  A failure is `{:error, message}`. The message opens with its kind: `invalid argument`,
  `invalid input`, `invalid model`, `unsupported`, `io`, `device`, `timeout`, `cancelled`, `limit`
  or `internal`. A term of the wrong kind is such a failure, or raises `ArgumentError` or
  `FunctionClauseError`.
  """

  alias CixP1.{Errors, Graph, Job, Nif, Options, Report, Run, Telemetry, Tensor}

  @type result(value) :: {:ok, value} | {:error, String.t()}
  @type status :: :ok | {:error, String.t()}

  @typedoc "Raw bytes take the input's type and shape; their size settles one dynamic dimension."
  @type input :: binary() | Tensor.t() | CixP1.Nx.nx_tensor()
  @typedoc "A list in the model's order, or a map by name."
  @type inputs :: [input()] | %{optional(String.t() | atom()) => input()}
  @type output :: binary() | Tensor.t() | CixP1.Nx.nx_tensor()
  @type timeout_ms :: integer() | :infinity
  @type run_option ::
          {:timeout_ms, timeout_ms()} | {:as, :binary | :tensor | :nx} | {:quantize, boolean()}

  @typedoc "`name` is as the `:device` option takes it. Only the CPU has `isa` and `cores`."
  @type device :: %{
          name: String.t(),
          usable: boolean(),
          reason: String.t(),
          isa: atom() | nil,
          cores: pos_integer() | nil
        }

  @typedoc "`text` is the report to paste into a bug. A step that failed may have a likely `cause`."
  @type check :: %{passed: boolean(), text: String.t(), steps: [check_step()]}
  @type check_step :: %{
          name: atom(),
          outcome: :passed | :failed | :skipped,
          detail: String.t(),
          cause: String.t() | nil
        }

  @doc """
  Runs a graph from its initial state, and returns every output.

    * `:timeout_ms` - 5000 by default, time in the queue included. Zero, less or `:infinity` waits
      without limit.
    * `:as` - `:binary` (the default), `:tensor` for outputs with their types and shapes, or `:nx`.
      Nx outputs get back the vectorized axes of the inputs.
    * `:quantize` - if `true`, quantized inputs and outputs cross as real `f32` values.
  """
  @spec run(Graph.t(), inputs(), [run_option()]) :: result([output()])
  def run(%Graph{} = graph, inputs, options \\ []),
    do: Telemetry.span([:run], %{graph: graph}, fn -> Run.to_the_end(graph, inputs, options) end)

  @doc """
  Starts a run and returns at once. It takes the options of `run/3`, and fails with `limit` if the
  context's queue is full.

  The result arrives as one message, `{run.ref, result}`. Take it with `await/2`, or in a server's
  `handle_info/2`.
  """
  @spec async(Graph.t(), inputs(), [run_option()]) :: result(Run.t())
  def async(%Graph{} = graph, inputs, options \\ []), do: Run.start(graph, inputs, options)

  @doc """
  Waits for the result of a run that this process started.

  The run's own `:timeout_ms` holds in any case. If `timeout_ms` passes first, the run is cancelled
  and leaves no message.
  """
  @spec await(Run.t(), timeout_ms()) :: result([output()])
  defdelegate await(run, timeout_ms \\ :infinity), to: Run

  @doc """
  Cancels a run.

  In the process that started it, this returns once the run has stopped, and leaves no message. From
  another process it returns at once, and the owner gets a `cancelled` error unless the run had ended.
  """
  @spec cancel(Run.t()) :: :ok
  defdelegate cancel(run), to: Run

  @doc "Runs a graph once, and reports the time of each step. Takes `:timeout_ms` and `:quantize`."
  @spec profile(Graph.t(), inputs(), timeout_ms: timeout_ms(), quantize: boolean()) ::
          result(Report.t())
  def profile(%Graph{} = graph, inputs, options \\ []) do
    with {:ok, settings} <- Options.take(options, [:timeout_ms, :quantize]),
         {:ok, job} <- Job.new(graph, profile: true, quantize: settings.quantize) do
      try do
        with :ok <- Job.load_inputs(job, inputs),
             :ok <- Job.infer(job, timeout_ms: settings.timeout_ms),
             do: Job.profile(job)
      after
        Job.close(job)
      end
    end
  end

  @doc """
  Lists the CPU, and then each way to an NPU, with why it is or is not usable. Each NPU is tried in a
  worker process.
  """
  @spec devices() :: result([device()])
  def devices, do: Nif.device_list(Options.Native.with_environment([]))

  @doc """
  Tries a model on a device, with `:context` and the options of `CixP1.Graph.load/3`. The model is
  loaded, run repeatedly, compared with the CPU or its `:fallback`, given a deadline that it misses,
  and has its worker killed. A step that fails is in the result, and is no error of this call.
  """
  @spec check(String.t(), keyword()) :: result(check())
  def check(path, options \\ []) when is_binary(path) do
    with {:ok, {context, others}} <- CixP1.Context.pop_option(options),
         {:ok, encoded} <- Options.Native.encode(others),
         do: Nif.device_check(context.resource, path, Options.Native.with_environment(encoded))
  end

  @doc "The version of the native library."
  @spec version() :: String.t()
  def version, do: Errors.unwrap!(Nif.version())
end
