defmodule :telemetry do
  @moduledoc "As much of :telemetry as CixP1.Server calls. It sends each event to the test."

  def execute([_ | _] = event, %{} = measurements, %{} = metadata) do
    if listener = Process.whereis(:telemetry_listener),
      do: send(listener, {event, measurements, metadata})

    :ok
  end
end
