defmodule CixP1.Run do
  @moduledoc "A run that `CixP1.async/3` started. `owner` receives `{ref, result}` when it ends."

  alias CixP1.{Errors, Nif, Options}

  @derive {Inspect, only: [:ref, :owner]}
  @enforce_keys [:ref, :owner, :resource]
  defstruct @enforce_keys

  @type t :: %__MODULE__{ref: reference(), owner: pid(), resource: reference()}

  @longest_receive_ms 0xFFFFFFFF

  @doc false
  @spec await(t(), CixP1.timeout_ms()) :: CixP1.result([CixP1.output()])
  def await(%__MODULE__{owner: owner}, _timeout_ms) when owner != self() do
    Errors.invalid_argument("only the run's owner, #{inspect(owner)}, can await it")
  end

  def await(%__MODULE__{ref: ref} = run, timeout_ms) do
    with {:ok, _settings} <- Options.take([timeout_ms: timeout_ms], [:timeout_ms]) do
      # A run that has ended has sent its reply, so one that is missing will never come.
      state = Errors.unwrap!(Nif.job_state(run.resource))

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
