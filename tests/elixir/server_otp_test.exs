defmodule CixP1.ServerOtpTest do
  use CixP1.Case, async: true

  alias CixP1.{Server, Vision}

  @patient [timeout_ms: :infinity]
  @ones :binary.copy(<<1.0::32-float-native>>, 4)

  def load_fixture(context, name), do: Graph.load(context, fixture(name))

  defp serve(name, options \\ []),
    do: start_supervised!({Server, [model: {__MODULE__, :load_fixture, [name]}] ++ options})

  defp total(server),
    do: server |> Server.run([@ones], @patient) |> ok!() |> hd() |> floats() |> hd()

  test "a server is found by any kind of name, and by its pid", %{test: test} do
    start_supervised!({Registry, keys: :unique, name: test})

    for name <- [nil, {:global, test}, {:via, Registry, {test, "a"}}] do
      pid = serve("accumulator.tflite", name: name)

      for server <- [pid | List.wrap(name)] do
        assert total(server) == 1
        assert {:ok, %{running: 0}} = Server.info(server)
        assert Server.replace(server, fixture("accumulator.tflite")) == :ok
      end
    end

    for stranger <- [self(), {:via, Registry, {test, "b"}}, {:via, Registry, {:absent, "a"}}],
        do: assert_error(Server.run(stranger, [@ones]), "device", ["no server"])

    assert_error(Server.replace({:global, test}, {__MODULE__, :absent, []}), "invalid argument", [
      "exist"
    ])
  end

  test "servers work under a PartitionSupervisor", %{test: test} do
    child = {Server, model: fixture("accumulator.tflite")}
    start_supervised!({PartitionSupervisor, child_spec: child, name: test, partitions: 2})

    streams =
      for key <- 0..1, do: ok!(Server.open_stream({:via, PartitionSupervisor, {test, key}}))

    assert length(Enum.uniq_by(streams, & &1.server)) == 2
    assert total({:via, PartitionSupervisor, {test, self()}}) == 1
  end

  test "a request is cancelled while it waits or runs" do
    server = serve("endless.tflite")

    [running, waiting, last] =
      for input <- [forever(), forever(), at_once()],
          do: ok!(Server.async(server, [input], @patient))

    assert Task.await(Task.async(Server, :cancel, [waiting])) == :ok
    assert_receive {^waiting, {:error, "cancelled: " <> _}}
    assert Server.cancel(running) == :ok
    assert_receive {^last, {:ok, _outputs}}
    assert Server.cancel(last) == :ok
    assert_empty_mailbox()
  end

  test "each stream keeps its own state, in order, across a replacement" do
    server = serve("accumulator.tflite", concurrency: 4)
    [first, second] = for _ <- 1..2, do: ok!(Server.open_stream(server))
    refs = for _ <- 1..30, do: ok!(Server.async(first, [@ones], @patient))

    for {ref, count} <- Enum.with_index(refs, 1) do
      assert_receive {^ref, {:ok, [sums]}}
      assert hd(floats(sums)) == count
    end

    assert [total(second), total(server), total(second)] == [1, 1, 2]
    :ok = Server.replace(server, fixture("add.tflite"))
    assert {:ok, {[_sums], [%{name: "total"}]}} = Server.run(second, [@ones], descriptors: true)
    :ok = Server.close_stream(second)
    assert_error(Server.run(second, [@ones]), "invalid argument", ["closed"])
    assert total(first) == 31
  end

  test "a stream goes on after a request that was cancelled while it ran" do
    stream = ok!(Server.open_stream(serve("endless.tflite")))

    for _round <- 1..20 do
      [stuck, next] =
        for input <- [forever(), at_once()], do: ok!(Server.async(stream, [input], @patient))

      Process.sleep(1)
      :ok = Server.cancel(stuck)
      assert_receive {^next, result}
      assert {:ok, _outputs} = result
    end
  end

  test "a stream can be reset" do
    stream = ok!(Server.open_stream(serve("accumulator.tflite")))
    assert {total(stream), total(stream)} == {1, 2}
    assert Server.reset_stream(stream) == :ok
    assert total(stream) == 1
  end

  test "a stream ends with its owner, and frees a model that was replaced" do
    graph = load("accumulator")
    server = start_supervised!({Server, model: fn _context -> {:ok, graph} end})

    owner =
      Task.async(fn ->
        tap(ok!(Server.open_stream(server)), fn _ ->
          Server.replace(server, fixture("add.tflite"))
        end)
      end)

    stream = Task.await(owner)
    eventually(fn -> match?({:error, _closed}, Graph.memory(graph)) end)
    assert_error(Server.run(stream, [@ones]), "invalid argument", ["closed"])
  end

  test "a server takes a frame to its answer" do
    server = serve("segmenter.onnx")
    frame = %{data: :binary.copy(<<255, 0, 0>>, 64 * 48), width: 64, height: 48}
    options = [labels: ["red", "blue"]] ++ @patient
    expected = Vision.predict(ok!(load_fixture(context(), "segmenter.onnx")), frame, options)
    assert {:ok, %{detections: [%{label: "red"} | _]}} = expected
    assert Server.predict(server, frame, options) == expected
    ref = ok!(Server.async_predict(server, Tensor.new(frame.data, :u8, {48, 64, 3}), options))
    assert_receive {^ref, ^expected}
    assert_error(Server.predict(server, %{frame | width: 99}), "invalid input")
  end
end
