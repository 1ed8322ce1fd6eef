defmodule CixP1.Job do
  @moduledoc """
  A run, step by step. A job keeps its inputs, outputs and recurrent state from one run to the next.

      {:ok, job} = CixP1.Job.new(graph)
      :ok = CixP1.Job.load_input(job, 0, frame)
      :ok = CixP1.Job.infer(job)
      {:ok, scores} = CixP1.Job.get_output(job, 0)

  A job serves one process at a time. A call that overlaps another is an error, except for
  `cancel/1` and `close/1`.
  """

  alias CixP1.{Graph, Inputs, Nif, Options, Outputs, Reply, Report}

  @enforce_keys [:resource, :graph]
  defstruct @enforce_keys

  @type t :: %__MODULE__{resource: reference(), graph: Graph.t()}
  @typedoc "An input's or an output's index, or its name."
  @type key :: integer() | String.t() | atom()
  @type output_option :: {:as, :binary | :tensor | :nx}

  @doc """
  Makes a job, which keeps its graph alive.

    * `:quantize` - if `true`, quantized inputs and outputs cross as real `f32` values.
    * `:profile` - if `true`, runs time their steps for `profile/1`.
  """
  @spec new(Graph.t(), quantize: boolean(), profile: boolean()) :: CixP1.result(t())
  def new(%Graph{} = graph, options \\ []) do
    with {:ok, settings} <- Options.take(options, [:quantize, :profile]),
         {:ok, resource} <- Nif.job_new(graph.resource, settings.quantize, settings.profile),
         do: {:ok, %__MODULE__{resource: resource, graph: graph}}
  end

  @doc "Sets an input, by index or name, until it is replaced. The job borrows the binary."
  @spec load_input(t(), key(), CixP1.input()) :: CixP1.status()
  def load_input(%__MODULE__{resource: resource}, key, input) do
    with {:ok, prepared} <- Inputs.prepare(input, key),
         :ok <- Nif.job_load_input(resource, Inputs.key(key), prepared),
         do: note_axes(resource, [{key, input}])
  end

  @doc "Sets every input."
  @spec load_inputs(t(), CixP1.inputs()) :: CixP1.status()
  def load_inputs(%__MODULE__{} = job, inputs) do
    with {:ok, ordered} <- Inputs.in_order(job.resource, inputs),
         :ok <- Nif.job_load_inputs(job.resource, ordered),
         do:
           note_axes(
             job.resource,
             if(is_map(inputs), do: inputs, else: Enum.with_index(inputs, &{&2, &1}))
           )
  end

  @doc """
  Runs the job, within `:timeout_ms` as in `CixP1.run/3`.

  After a run that was stopped midway, a job with recurrent state refuses to go on until that is
  reset, set or rewound.
  """
  @spec infer(t(), [{:timeout_ms, CixP1.timeout_ms()}] | CixP1.timeout_ms()) :: CixP1.status()
  def infer(job, options \\ [])

  def infer(%__MODULE__{} = job, timeout_ms) when not is_list(timeout_ms) do
    infer(job, timeout_ms: timeout_ms)
  end

  def infer(%__MODULE__{resource: resource}, options) do
    with {:ok, settings} <- Options.take(options, [:timeout_ms]) do
      timeout_ns = Options.nanoseconds(settings.timeout_ms)
      Reply.wait_for(&Nif.job_submit(resource, {&1, timeout_ns, :wait, self()}))
    end
  end

  @doc "An output of the last run, by index or name: a binary, or what `:as` asks for."
  @spec get_output(t(), key(), [output_option()]) :: CixP1.result(CixP1.output())
  def get_output(%__MODULE__{resource: resource}, key, options \\ []) do
    with {:ok, settings} <- Options.take(options, [:as]),
         {:ok, tensor} <- Nif.job_output(resource, Inputs.key(key)),
         do: present(resource, contents(tensor, settings.as), settings.as)
  end

  @doc "Every output of the last run."
  @spec get_outputs(t(), [output_option()]) :: CixP1.result([CixP1.output()])
  def get_outputs(%__MODULE__{resource: resource}, options \\ []) do
    with {:ok, settings} <- Options.take(options, [:as]),
         {:ok, tensors} <- Nif.job_outputs(resource),
         do: present(resource, Enum.map(tensors, &contents(&1, settings.as)), settings.as)
  end

  @doc "Returns recurrent state to its initial value."
  @spec reset(t()) :: CixP1.status()
  def reset(%__MODULE__{resource: resource}), do: Nif.job_reset(resource)

  @doc "A copy of each recurrent state: a `CixP1.Tensor`, or what `:as` asks for."
  @spec get_state(t(), [output_option()]) :: CixP1.result([CixP1.output()])
  def get_state(%__MODULE__{resource: resource}, options \\ []) do
    with {:ok, settings} <- Options.take(options, [:as]),
         {:ok, tensors} <- Nif.job_get_states(resource) do
      as = if Keyword.has_key?(options, :as), do: settings.as, else: :tensor
      Outputs.present({:ok, Enum.map(tensors, &contents(&1, as))}, as)
    end
  end

  @doc "Copies a value to each recurrent state, such as those from another job's `get_state/2`."
  @spec set_state(t(), [CixP1.input()]) :: CixP1.status()
  def set_state(%__MODULE__{resource: resource}, values),
    do: Nif.job_set_states(resource, Inputs.from_nx(values))

  @doc "Keeps the first `length` entries of states that grow, as a decoder's cache does."
  @spec rewind(t(), non_neg_integer()) :: CixP1.status()
  def rewind(%__MODULE__{resource: resource}, length), do: Nif.job_rewind(resource, length)

  @doc "The steps of the last run with their times. The job needs `profile: true`."
  @spec profile(t()) :: CixP1.result(Report.t())
  def profile(%__MODULE__{resource: resource}), do: Nif.job_profile(resource)

  @doc "Ends the `infer/2` that another process is waiting in, if any, with a `cancelled` error."
  @spec cancel(t()) :: :ok
  def cancel(%__MODULE__{resource: resource}), do: Nif.job_cancel(resource)

  @doc "Cancels any run and releases the job, without waiting for garbage collection."
  @spec close(t()) :: :ok
  def close(%__MODULE__{resource: resource}), do: Nif.close(resource)

  defp note_axes(resource, keyed_inputs) do
    notes = for {key, %{vectorized_axes: [_ | _] = axes}} <- keyed_inputs, do: {key, axes}

    Enum.find_value(notes, :ok, fn {key, axes} ->
      with :ok <- Nif.job_note_input(resource, Inputs.key(key), :erlang.term_to_binary(axes)),
           do: nil
    end)
  end

  defp present(resource, outputs, :nx) do
    with {:ok, notes} <- Nif.job_output_notes(resource),
         {:ok, axes} <- Inputs.common_axes(Enum.map(notes, &:erlang.binary_to_term/1)),
         do: {:ok, outputs} |> Outputs.present(:nx) |> Outputs.vectorize(axes)
  end

  defp present(_resource, outputs, _as), do: {:ok, outputs}

  defp contents(tensor, :binary), do: tensor.data
  defp contents(tensor, _as), do: tensor
end
