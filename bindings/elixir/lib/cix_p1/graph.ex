defmodule CixP1.Graph do
  @moduledoc """
  A compiled model. It never changes, so any number of processes may run it at once.

  Descriptors always mean `real = (q - zero_point) * scale`.
  """

  alias CixP1.{Context, Nif, Options, Report, Telemetry}

  @enforce_keys [:resource, :context, :path]
  defstruct @enforce_keys ++ [device: "cpu", fallback_reason: nil]

  @typedoc """
  `path` is `nil` for a graph from a binary or a builder. `device` is where it runs: `"cpu"`, `"noe"`
  or `"delegate"`. If that is the CPU in place of another device, `fallback_reason` says why.
  """
  @type t :: %__MODULE__{
          resource: reference(),
          context: Context.t(),
          path: Path.t() | nil,
          device: String.t(),
          fallback_reason: String.t() | nil
        }

  @typedoc """
  A dynamic dimension is `nil`, and makes `size` 0. A shape of unknown rank is `nil`. A tensor
  quantized along an axis has scale 0, and the three `axis` keys. A tensor of a `.cix` also has the
  pair as libnoe reports it, which means `real = (q + raw_zero_point) / raw_scale`, and its
  `data_type` is libnoe's number if the type has no name. `real_type` is what a run with
  `quantize: true` takes or gives instead. A NIR graph's tensors have `is_spike_train`: such an input
  also takes `pred`, integers, or no batch.

  In a name, each byte that is not UTF-8 or is part of a control character is spelt `\\xNN`. Calls and
  options take that spelling.
  """
  @type descriptor :: %{
          :id => non_neg_integer(),
          :name => String.t(),
          :data_type => atom() | integer(),
          :real_type => atom() | integer(),
          :shape => [non_neg_integer() | nil] | nil,
          :size => non_neg_integer(),
          :scale => float(),
          :zero_point => integer(),
          optional(:is_spike_train) => true,
          optional(:vision) => binary(),
          optional(:raw_scale) => float(),
          optional(:raw_zero_point) => integer(),
          optional(:axis) => integer(),
          optional(:axis_scales) => [float()],
          optional(:axis_zero_points) => [integer()]
        }

  @type info :: %{
          device: String.t(),
          fallback_reason: String.t() | nil,
          isolated: boolean(),
          worker_pid: pos_integer() | nil,
          signature: String.t() | nil,
          signatures: [String.t()]
        }
  @type placement :: %{
          index: integer(),
          op: String.t(),
          name: String.t(),
          device: String.t(),
          reason: String.t()
        }
  @type memory :: %{
          weights: non_neg_integer(),
          arenas: non_neg_integer(),
          pooled: non_neg_integer()
        }

  @doc """
  Loads a model from a file.

    * `:outputs` - names of the tensors to return instead of the model's outputs, inner ones too.
    * `:shapes` - fixes dynamic dimensions: `%{"image" => [1, 224, 224, 3]}`. A `nil` stays dynamic.
      For a `.tflite` it also changes fixed ones.
    * `:signature` - which of the model's signatures to run. Default: the first.
    * `:member` - which model of a MediaPipe `.task` bundle to load, if it has several.
    * `:state` - `%{input => output}` has each job feed that output back, and hides both.
    * `:seed` - for operators that draw random numbers: each new job then draws the same ones.
    * `:memory_limit` - the most bytes that the graph and all of its jobs may hold. A load or a run
      that would pass it fails with `limit`. By default, graphs share 3/4 of the machine's memory.
    * `:dt`, `:reset` - for a NIR graph: the length of a step, and how a neuron is reset.
    * `:device` - `"cpu"`, `"noe"`, `"delegate:PATH"` or `"ort:PROVIDER"`. Default: `"noe"` for a
      `.cix`, else `"cpu"`.
    * `:fallback` - a model to run on the CPU instead, if the device or its library is absent.
    * `:input_order`, `:output_order` - the fallback's names in the order of the `.cix`, for one
      whose tensors cannot be matched by name or by size.
    * `:reuse_jobs` - whether libnoe runs one job many times. Default: `true`, but on libnoe 0.6.
    * `:allow_cpu` - if `true`, a delegate or a provider that is absent, or a provider that takes
      nothing, leaves the model to the CPU.
    * `:delegate_options` - a map or keyword list, handed to the delegate.
    * `:delegate_check` - if `true`, what the delegate computes is compared with the CPU's result.
    * `:provider_options` - a map or keyword list, handed to ONNX Runtime's provider.
    * `:cache` - the folder for what providers compile, or `""` for none. Default: `npu/models` in
      the user's cache.
    * `:isolated` - runs it in a worker process, whose crash is a `device` error. Default: `true`
      for an NPU, `false` for the CPU.
    * `:grace_ms`, `:load_timeout_ms` - how long a worker may go on after a timeout or a cancel
      (2000), and how long it may take to load (60000).
    * `:environment` - all of the worker's variables. Default: `System.get_env/0`.
  """
  @spec load(Context.t(), String.t(), keyword()) :: CixP1.result(t())
  def load(%Context{} = context, path, options \\ []) when is_binary(path) do
    create(context, path, options, &Nif.graph_load(&1, path, &2))
  end

  @doc "Loads a model from its bytes, with the options of `load/3`."
  @spec load_binary(Context.t(), binary(), keyword()) :: CixP1.result(t())
  def load_binary(%Context{} = context, model, options \\ []) when is_binary(model) do
    create(context, nil, options, &Nif.graph_load_binary(&1, model, &2))
  end

  @doc false
  @spec create(Context.t(), Path.t() | nil, keyword(), function()) :: CixP1.result(t())
  def create(context, path, options, native),
    do: Telemetry.span([:load], %{path: path}, fn -> make(context, path, options, native) end)

  defp make(context, path, options, native) do
    with {:ok, encoded} <- Options.Native.encode(options),
         {:ok, resource} <- native.(context.resource, Options.Native.with_environment(encoded)),
         {:ok, info} <- Nif.graph_info(resource) do
      graph = %__MODULE__{resource: resource, context: context, path: path}
      {:ok, %{graph | device: info.device, fallback_reason: info.fallback_reason}}
    end
  end

  @doc "How many inputs a run takes."
  @spec input_count(t()) :: CixP1.result(non_neg_integer())
  def input_count(%__MODULE__{} = graph), do: count(graph, Nif.tensor_type_input())

  @doc "How many outputs a run gives."
  @spec output_count(t()) :: CixP1.result(non_neg_integer())
  def output_count(%__MODULE__{} = graph), do: count(graph, Nif.tensor_type_output())

  @doc "The descriptor of the input at an index, counted from 0."
  @spec input_descriptor(t(), integer()) :: CixP1.result(descriptor())
  def input_descriptor(%__MODULE__{resource: resource}, index) do
    Nif.graph_tensor_descriptor(resource, Nif.tensor_type_input(), index)
  end

  @doc "The descriptor of the output at an index, counted from 0."
  @spec output_descriptor(t(), integer()) :: CixP1.result(descriptor())
  def output_descriptor(%__MODULE__{resource: resource}, index) do
    Nif.graph_tensor_descriptor(resource, Nif.tensor_type_output(), index)
  end

  @doc "The descriptor of each input, in order."
  @spec input_descriptors(t()) :: CixP1.result([descriptor()])
  def input_descriptors(%__MODULE__{} = graph), do: descriptors(graph, Nif.tensor_type_input())

  @doc "The descriptor of each output, in order."
  @spec output_descriptors(t()) :: CixP1.result([descriptor()])
  def output_descriptors(%__MODULE__{} = graph), do: descriptors(graph, Nif.tensor_type_output())

  @doc "The descriptor of each recurrent state, in the order of `CixP1.Job.get_state/2`."
  @spec state_descriptors(t()) :: CixP1.result([descriptor()])
  def state_descriptors(%__MODULE__{} = graph), do: descriptors(graph, Nif.tensor_type_state())

  @doc "Where the graph runs, the signature that was loaded, and all that the model has."
  @spec info(t()) :: CixP1.result(info())
  def info(%__MODULE__{resource: resource}), do: Nif.graph_info(resource)

  @doc "The operating system's id of an isolated graph's worker. `nil` if it has none, as between two."
  @spec worker_pid(t()) :: CixP1.result(pos_integer() | nil)
  def worker_pid(%__MODULE__{} = graph) do
    with {:ok, info} <- info(graph), do: {:ok, info.worker_pid}
  end

  @doc "Where each operator of the model runs, and why."
  @spec placement(t()) :: CixP1.result([placement()])
  def placement(%__MODULE__{resource: resource}), do: Nif.graph_placement(resource)

  @doc "The names that the `:signature` option of `load/3` takes."
  @spec signatures(t()) :: CixP1.result([String.t()])
  def signatures(%__MODULE__{} = graph) do
    with {:ok, info} <- info(graph), do: {:ok, info.signatures}
  end

  @doc "The steps that the graph was lowered to. The option `:shapes` sizes dynamic dimensions."
  @spec plan(t(), keyword()) :: CixP1.result(Report.t())
  def plan(%__MODULE__{resource: resource}, options \\ []) do
    with {:ok, encoded} <- Options.Native.encode(options), do: Nif.graph_plan(resource, encoded)
  end

  @doc "The bytes in weights, in live jobs' arenas, and pooled for later runs."
  @spec memory(t()) :: CixP1.result(memory())
  def memory(%__MODULE__{resource: resource}), do: Nif.graph_memory(resource)

  @doc "Gives the pooled memory back to the system."
  @spec trim(t()) :: CixP1.status()
  def trim(%__MODULE__{resource: resource}), do: Nif.graph_trim(resource)

  @doc """
  Closes the graph for every process that holds it, without waiting for garbage collection. Its jobs,
  and runs that have started, go on working.
  """
  @spec close(t()) :: :ok
  def close(%__MODULE__{resource: resource}), do: Nif.close(resource)

  defp count(graph, side), do: Nif.graph_tensor_count(graph.resource, side)

  defp descriptors(graph, side) do
    with {:ok, count} <- count(graph, side), do: descriptors(graph, side, count, [])
  end

  defp descriptors(_graph, _side, 0, found), do: {:ok, found}

  defp descriptors(graph, side, count, found) do
    with {:ok, last} <- Nif.graph_tensor_descriptor(graph.resource, side, count - 1),
         do: descriptors(graph, side, count - 1, [last | found])
  end
end
