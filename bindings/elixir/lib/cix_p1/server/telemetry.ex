defmodule CixP1.Server.Telemetry do
  @moduledoc false

  # Attaching a handler loads :telemetry, so until it is loaded nobody listens. Asking the code
  # server for a module that is absent would search the disk on every event.
  @spec emit([atom()], map(), map()) :: :ok
  def emit(event, measurements, metadata) do
    with true <- :erlang.module_loaded(:telemetry),
         {:module, telemetry} <- Code.ensure_loaded(:telemetry),
         do: telemetry.execute([:cix_p1_tpu, :server | event], measurements, metadata)

    :ok
  end
end
