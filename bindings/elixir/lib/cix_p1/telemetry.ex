defmodule CixP1.Telemetry do
  @moduledoc false
  # Events under [:cix_p1_tpu], in the form of :telemetry.span/3, if the application has :telemetry.

  @doc "`function` gives a result of this library. Its outcome is in the stop event, without the value."
  @spec span([atom()], map(), function()) :: term()
  def span(name, metadata, function) do
    if listened_to?() do
      metadata = Map.merge(metadata, %{caller: self(), telemetry_span_context: make_ref()})
      started = start(name, metadata)
      result = reporting_exceptions(name, started, metadata, function)
      stop(name, started, %{}, Map.put(metadata, :result, outcome(result)))
      result
    else
      function.()
    end
  end

  @doc "Gives the time of the start."
  @spec start([atom()], map(), integer()) :: integer()
  def start(name, metadata, time \\ System.monotonic_time()) do
    emit(name ++ [:start], %{monotonic_time: time, system_time: System.system_time()}, metadata)
    time
  end

  @spec stop([atom()], integer(), map(), map()) :: :ok
  def stop(name, started, measurements, metadata),
    do: emit(name ++ [:stop], Map.merge(since(started), measurements), metadata)

  @spec reporting_exceptions([atom()], integer(), map(), function()) :: term()
  def reporting_exceptions(name, started, metadata, function) do
    function.()
  catch
    kind, reason ->
      failure = %{kind: kind, reason: reason, stacktrace: __STACKTRACE__}
      emit(name ++ [:exception], since(started), Map.merge(metadata, failure))
      :erlang.raise(kind, reason, __STACKTRACE__)
  end

  @spec since(integer()) :: %{monotonic_time: integer(), duration: integer()}
  def since(started) do
    now = System.monotonic_time()
    %{monotonic_time: now, duration: now - started}
  end

  @spec outcome(term()) :: CixP1.status()
  def outcome(result), do: with({:ok, _value} <- result, do: :ok)

  @spec emit([atom()], map(), map()) :: :ok
  def emit(event, measurements, metadata) do
    with true <- listened_to?(),
         {:module, telemetry} <- Code.ensure_loaded(:telemetry),
         do: telemetry.execute([:cix_p1_tpu | event], measurements, metadata)

    :ok
  end

  # Attaching a handler loads :telemetry, so until it is loaded nobody listens. Asking the code
  # server for a module that is absent would search the disk on every event.
  defp listened_to?, do: :erlang.module_loaded(:telemetry)
end
