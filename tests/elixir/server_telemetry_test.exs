defmodule CixP1.ServerTelemetryTest do
  use CixP1.Case

  alias CixP1.Server

  setup do
    Process.register(self(), :telemetry_listener)
    Code.compile_file("support/telemetry_stand_in.exs", __DIR__)

    on_exit(fn ->
      :code.delete(:telemetry)
      :code.purge(:telemetry)
    end)

    start_supervised!({Server, name: :watched, model: fixture("endless.tflite"), queue: 1})
    :ok
  end

  defp event(name) do
    assert_receive {[:cix_p1_tpu, :server | ^name], measurements, %{name: :watched} = metadata}
    Map.merge(measurements, metadata)
  end

  test "a request has a start and a stop, however it ends" do
    assert {:ok, _outputs} = Server.run(:watched, [at_once()], timeout_ms: :infinity)
    assert %{system_time: _, telemetry_span_context: span} = event([:request, :start])
    assert %{result: :ok, telemetry_span_context: ^span} = stop = event([:request, :stop])
    assert stop.node == node() and stop.queue_time in 0..stop.duration

    ok!(Server.async(:watched, [forever()], timeout_ms: :infinity))
    waiting = ok!(Server.async(:watched, [at_once()], timeout_ms: :infinity))
    refusal = Server.run(:watched, [at_once()], timeout_ms: :infinity)

    assert %{result: ^refusal, node: nil, duration: time, queue_time: time} =
             event([:request, :stop])

    stop_supervised!({Server, :watched})
    assert %{telemetry_span_context: ^waiting, node: :nonode@nohost} = event([:request, :lost])
    assert %{result: {:error, "device" <> _}} = event([:request, :stop])
  end

  test "a replacement is reported if it succeeds" do
    assert {:error, _message} = Server.replace(:watched, fixture("absent.tflite"))
    refute_received {_event, _measurements, %{name: :watched}}
    assert Server.replace(:watched, fixture("add.tflite")) == :ok
    assert %{duration: _} = event([:replace])
  end
end
