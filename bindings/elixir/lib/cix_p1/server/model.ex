defmodule CixP1.Server.Model do
  @moduledoc false
  # Turns what a server is given as its model into a graph, and runs a request on one.

  alias CixP1.{Context, Errors, Graph, Job, Nif, Run, Server, Vision}

  @type work ::
          {:run, CixP1.inputs(), [Server.run_option()]}
          | {:predict, Vision.picture(), keyword()}
          | {:reset, nil, keyword()}
  @typedoc "What a request runs on. Only that of a stream has a job."
  @type t :: %{graph: Graph.t(), job: Job.t() | nil}

  @spec load(term(), Context.t(), keyword()) :: CixP1.result(Graph.t())
  def load(path, context, options) when is_binary(path), do: Graph.load(context, path, options)

  def load(make, context, _options) when is_function(make, 1) do
    case make.(context) do
      {:ok, %Graph{} = graph} -> with {:ok, _still_open} <- Graph.info(graph), do: {:ok, graph}
      {:error, _message} = failure -> failure
      other -> not_a_model("a model's function returns {:ok, graph}", other)
    end
  end

  def load({module, name, arguments} = mfa, context, options)
      when is_atom(module) and is_atom(name) and length(arguments) >= 0 do
    if Code.ensure_loaded?(module) and function_exported?(module, name, length(arguments) + 1),
      do: load(&apply(module, name, [&1 | arguments]), context, options),
      else: not_a_model("a model's function must exist, and take a context first", mfa)
  end

  def load(other, _context, _options) do
    not_a_model("a model is a path, or a function of a context", other)
  end

  @spec perform(t(), work()) :: CixP1.result(Server.outputs() | Vision.prediction())
  def perform(%{graph: graph}, {:predict, frame, options}),
    do: Vision.predict(graph, frame, options)

  def perform(%{job: job}, {:reset, nil, _options}),
    do: with(:ok <- await_idle(job), :ok <- Job.reset(job), do: {:ok, []})

  def perform(%{graph: graph} = model, {:run, inputs, options}) do
    {own, options} = Keyword.split(options, [:descriptors, :prepared_for])

    with :ok <- check_prepared(graph, own[:prepared_for]),
         {:ok, outputs} <- run(model, inputs, options) do
      if own[:descriptors], do: describe(graph, outputs), else: {:ok, outputs}
    end
  end

  # This process may be killed, so it opens no telemetry span that it could not close.
  defp run(%{job: nil, graph: graph}, inputs, options), do: Run.to_the_end(graph, inputs, options)

  defp run(%{job: job}, inputs, options) do
    with :ok <- await_idle(job),
         :ok <- Job.load_inputs(job, inputs),
         :ok <- Job.infer(job, Keyword.take(options, [:timeout_ms])),
         do: Job.get_outputs(job, Keyword.take(options, [:as]))
  end

  # The run of a request that was cancelled may still be stopping.
  defp await_idle(job) do
    if Nif.job_state(job.resource) == {:ok, :running} do
      Process.sleep(1)
      await_idle(job)
    else
      :ok
    end
  end

  defp describe(graph, outputs) do
    with {:ok, descriptors} <- Graph.output_descriptors(graph), do: {:ok, {outputs, descriptors}}
  end

  defp check_prepared(_graph, nil), do: :ok

  defp check_prepared(graph, expected) do
    # A tensor's number in its graph says nothing of what it takes.
    meaning = fn descriptors -> Enum.map(descriptors, &Map.delete(&1, :id)) end

    with {:ok, actual} <- Graph.input_descriptors(graph) do
      if meaning.(actual) == meaning.(expected),
        do: :ok,
        else:
          {:error,
           "invalid input: the inputs were prepared for other descriptors than those of " <>
             "the model on #{node()}, which may have been replaced"}
    end
  end

  defp not_a_model(rule, other),
    do: Errors.invalid_argument("#{rule}, got #{Errors.brief(other)}")
end
