defmodule CixP1.Run do
  @moduledoc "A run that `CixP1.async/3` started. `owner` receives `{ref, result}` when it ends."

  alias CixP1.{Errors, Graph, Inputs, Nif, Optional, Options, Outputs, Reply}

  @derive {Inspect, only: [:ref, :owner]}
  @enforce_keys [:ref, :owner, :resource]
  defstruct @enforce_keys ++ [:converter]

  @type t :: %__MODULE__{
          ref: reference(),
          owner: pid(),
          resource: reference(),
          converter: pid() | nil
        }

  @longest_receive_ms 0xFFFFFFFF
  @options [:timeout_ms, :as, :quantize]

  @doc false
  @spec to_the_end(Graph.t(), CixP1.inputs(), [CixP1.run_option()]) ::
          CixP1.result([CixP1.output()])
  def to_the_end(graph, inputs, options) do
    with {:ok, settings} <- Options.take(options, @options),
         {:ok, axes} <- Inputs.vectorized_axes(inputs) do
      Reply.wait_for(
        &with({:ok, _job} <- submit(graph, inputs, settings, &1, :wait, self()), do: :ok)
      )
      |> Outputs.present(settings.as)
      |> Outputs.vectorize(axes)
    end
  end

  @doc false
  @spec start(Graph.t(), CixP1.inputs(), [CixP1.run_option()]) :: CixP1.result(t())
  def start(graph, inputs, options) do
    tag = make_ref()

    with {:ok, settings} <- Options.take(options, @options),
         {:ok, axes} <- Inputs.vectorized_axes(inputs) do
      converter = if settings.as == :nx, do: spawn_converter(tag, axes)

      case submit(graph, inputs, settings, tag, :refuse, converter || self()) do
        {:ok, job} ->
          {:ok, %__MODULE__{ref: tag, owner: self(), resource: job, converter: converter}}

        {:error, message} ->
          if converter, do: Process.exit(converter, :kill)
          {:error, message}
      end
    end
  end

  @doc false
  @spec await(t(), CixP1.timeout_ms()) :: CixP1.result([CixP1.output()])
  def await(%__MODULE__{owner: owner}, _timeout_ms) when owner != self() do
    Errors.invalid_argument("only the run's owner, #{inspect(owner)}, can await it")
  end

  def await(%__MODULE__{ref: ref} = run, timeout_ms) do
    with {:ok, _settings} <- Options.take([timeout_ms: timeout_ms], [:timeout_ms]) do
      # A run that has ended has sent its reply, so one that is missing will never come.
      state = Errors.unwrap!(Nif.job_state(run.resource))
      if state != :running and run.converter, do: await_exit(run.converter)

      receive do
        {^ref, result} -> result
      after
        if(state == :running, do: receive_limit(timeout_ms), else: 0) ->
          no_reply(run, state, timeout_ms)
      end
    end
  end

  @doc false
  @spec cancel(t()) :: :ok
  def cancel(%__MODULE__{} = run) do
    :ok = Nif.job_cancel(run.resource)
    _discarded = if run.owner == self(), do: await(run, :infinity)
    :ok
  end

  defp submit(graph, inputs, settings, tag, when_full, recipient) do
    with {:ok, inputs} <- Inputs.in_order(graph.resource, inputs) do
      request = {tag, Options.nanoseconds(settings.timeout_ms), when_full, recipient}
      Nif.run_start(graph.resource, inputs, settings.quantize, settings.as != :binary, request)
    end
  end

  # The result comes from a native thread, which cannot call Nx, so a process passes it on.
  defp spawn_converter(tag, axes) do
    _nx = Optional.module!(Nx)
    owner = self()

    spawn(fn ->
      monitor = Process.monitor(owner)

      receive do
        {^tag, result} -> send(owner, {tag, convert(result, axes)})
        {:DOWN, ^monitor, :process, _owner, _reason} -> :ok
      end
    end)
  end

  defp convert(result, axes) do
    result |> Outputs.present(:nx) |> Outputs.vectorize(axes)
  rescue
    error -> {:error, "unsupported: Nx cannot hold an output: " <> Exception.message(error)}
  end

  defp await_exit(pid) do
    monitor = Process.monitor(pid)
    receive do: ({:DOWN, ^monitor, :process, _pid, _reason} -> :ok)
  end

  defp receive_limit(timeout_ms) when timeout_ms in 1..@longest_receive_ms, do: timeout_ms
  defp receive_limit(_timeout_ms), do: :infinity

  defp no_reply(run, :running, timeout_ms) do
    cancel(run)
    {:error, "timeout: the run did not end within #{timeout_ms} ms, and was cancelled"}
  end

  defp no_reply(_run, :cancelled, _timeout_ms), do: {:error, "cancelled: the run was cancelled"}

  defp no_reply(_run, :idle, _timeout_ms) do
    Errors.invalid_argument("the run's result was already received")
  end
end
