defmodule CixP1.ServerTelemetryTest do
  use CixP1.Case

  alias CixP1.Server

  setup do
    Process.register(self(), :telemetry_listener)
    if Code.ensure_loaded?(:telemetry), do: attach(), else: load_stand_in()
    start_supervised!({Server, name: :watched, model: fixture("endless.tflite"), queue: 1})
    :ok
  end

  @compile {:no_warn_undefined, :telemetry}
  defp attach do
    {:ok, _started} = Application.ensure_all_started(:telemetry)

    spans =
      for name <- [[:run], [:load], [:server, :request], [:server, :replace]],
          part <- [:start, :stop, :exception],
          do: name ++ [part]

    events =
      for event <- [[:server, :replace], [:server, :request, :lost] | spans],
          do: [:cix_p1_tpu | event]

    :telemetry.attach_many(__MODULE__, events, &__MODULE__.forward/4, self())
    on_exit(fn -> :telemetry.detach(__MODULE__) end)
  end

  def forward(event, measurements, metadata, test),
    do: send(test, {event, measurements, metadata})

  defp load_stand_in do
    Code.compile_file("support/telemetry_stand_in.exs", __DIR__)
    on_exit(fn -> :code.delete(:telemetry) && :code.purge(:telemetry) end)
  end

  defp event(name) do
    assert_receive {[:cix_p1_tpu, :server | ^name], measurements, %{name: :watched} = metadata}
    Map.merge(measurements, metadata)
  end

  test "a request has a start and a stop, however it ends" do
    assert {:ok, _outputs} = Server.run(:watched, [at_once()], timeout_ms: :infinity)
    assert %{system_time: _, telemetry_span_context: span} = start = event([:request, :start])
    assert %{result: :ok, telemetry_span_context: ^span} = stop = event([:request, :stop])
    assert stop.monotonic_time - start.monotonic_time == stop.duration
    assert start.caller == self() and stop.caller == self()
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

  test "a load and a run are spans, which end in a stop or an exception" do
    {graph, path, me} = {load("add"), fixture("add.tflite"), self()}

    assert_received {[:cix_p1_tpu, :load, :start], %{monotonic_time: _},
                     %{path: ^path, caller: ^me}}

    assert_received {[:cix_p1_tpu, :load, :stop], %{duration: _}, %{path: ^path, result: :ok}}

    refusal = CixP1.run(graph, [])

    assert_received {[:cix_p1_tpu, :run, :start], _times,
                     %{graph: ^graph, telemetry_span_context: span}}

    assert_received {[:cix_p1_tpu, :run, :stop], _times,
                     %{result: ^refusal, telemetry_span_context: ^span}}

    assert_raise ArgumentError, fn -> CixP1.run(%{graph | resource: make_ref()}, []) end

    assert_received {[:cix_p1_tpu, :run, :exception], %{duration: _},
                     %{kind: :error, stacktrace: [_ | _]}}
  end

  test "a replacement is a span, and is announced if it succeeds" do
    assert {:error, message} = Server.replace(:watched, fixture("absent.tflite"))
    assert %{monotonic_time: _, telemetry_span_context: span} = event([:replace, :start])
    assert %{result: {:error, ^message}, telemetry_span_context: ^span} = event([:replace, :stop])
    refute_received {_event, _measurements, %{name: :watched}}

    assert Server.replace(:watched, fixture("add.tflite")) == :ok
    assert %{duration: _} = event([:replace])
    assert %{result: :ok} = event([:replace, :stop])
  end
end
