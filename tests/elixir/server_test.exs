defmodule CixP1.ServerTest do
  use CixP1.Case, async: true

  alias CixP1.Server

  @patient [timeout_ms: :infinity]

  setup %{test: test}, do: %{name: test}

  defp serve(name, options \\ []) do
    start_supervised!({Server, options ++ [name: name, model: fixture("endless.tflite")]})
  end

  defp async(name, input), do: ok!(Server.async(name, [input], @patient))

  # A caller whose request keeps its place until the caller is killed.
  defp occupy(name) do
    test = self()

    caller =
      spawn(fn ->
        Process.monitor(test)
        async(name, forever())
        send(test, self())
        receive do: ({:DOWN, _, _, _, _} -> :ok)
      end)

    assert_receive ^caller
    caller
  end

  defp load_of(name), do: with({:ok, info} <- Server.info(name), do: {info.running, info.waiting})

  test "runs as CixP1.run does, and describes its model", %{name: name} do
    serve(name, model: fixture("signatures.tflite"), load: [signature: "combine"])
    inputs = %{a: f32([5, 6, 7]), b: f32([1, 2, 3])}
    assert Server.run(name, inputs, @patient) == {:ok, [f32([4, 4, 4]), f32([5, 12, 21])]}
    assert {:ok, [%Tensor{}, %Tensor{}]} = Server.run(name, inputs, as: :tensor, timeout_ms: 0)

    assert {:ok, %{inputs: [%{name: "a"}, _], outputs: [_, _], device: "cpu", running: 0}} =
             Server.info(name)

    assert Server.nodes(name) == [node()]
    assert_empty_mailbox()
  end

  # Takes steps of 1/4 or `input_scale`, and gives the same real values in steps of `scale`.
  defp rescaling(scale, input_scale \\ 0.25) do
    fn context ->
      b = ok!(CixP1.Builder.new())
      x = ok!(CixP1.Builder.input(b, CixP1.Typespec.tensor(:s8, {2}), scale: input_scale))
      y = ok!(CixP1.Builder.op(b, :relu, [x], scale: scale))
      CixP1.Builder.build(b, context, [y])
    end
  end

  test "each result comes with its own descriptors, across a replacement", %{name: name} do
    serve(name, model: rescaling(0.5))
    submit = fn -> ok!(Server.async(name, [<<4, 8>>], [descriptors: true] ++ @patient)) end
    # Holding the only turn keeps the first request waiting until the model has been replaced.
    :turn = Server.Line.enter(Process.whereis(name), nil)
    before = submit.()
    :ok = Server.replace(name, rescaling(0.125))
    later = submit.()
    :ok = Server.Line.leave(Process.whereis(name))

    for {ref, stored} <- [{before, <<2, 4>>}, {later, <<8, 16>>}] do
      assert_receive {^ref, {:ok, {[^stored], [descriptor]}}}
      assert Tensor.to_list(Tensor.dequantize(stored, descriptor)) == [1, 2]
    end
  end

  test "inputs that were prepared for another model are refused", %{name: name} do
    serve(name, model: rescaling(0.5))
    options = [prepared_for: ok!(Server.info(name)).inputs] ++ @patient
    :ok = Server.replace(name, rescaling(0.125))
    assert Server.run(name, [<<4, 8>>], options) == {:ok, [<<8, 16>>]}
    :ok = Server.replace(name, rescaling(0.125, 0.5))
    assert_error(Server.run(name, [<<4, 8>>], options), "invalid input", ["prepared for other"])
    assert_error(Server.run(name, [<<4, 8>>], prepared_for: 1), "invalid argument", ["a list"])
  end

  test "a bad request harms only itself", %{name: name} do
    server = serve(name, queue: 0)
    broken = %{Tensor.new(at_once(), :f32, {1}) | typespec: :broken}

    for inputs <- [[<<1>>], [], :pixels, [at_once() | :tail], [broken], %{nobody: at_once()}] do
      assert {:error, "invalid " <> _} = Server.run(name, inputs, @patient)
    end

    assert_error(Server.run(name, [at_once()], locl: true), "invalid argument", [":local"])
    assert_error(Server.async(name, [at_once()], local: 1), "invalid argument", ["true or false"])
    assert_error(Server.run(name, [at_once()], timeout_ms: 1.5), "invalid argument", ["1.5"])
    assert_error(Server.run(name, [at_once()], 5000), "invalid argument", ["keyword list"])
    send(server, :stray)
    assert Server.run(name, [at_once()], @patient) == {:ok, [at_once()]}
    assert Process.whereis(name) == server
  end

  test "a server that cannot start says why", %{name: name} do
    Process.flag(:trap_exit, true)
    usual = [name: name, model: fixture("add.tflite")]

    for {options, kind, part} <- [
          {[name: "text"], "invalid argument", ":name takes an atom"},
          {[concurrency: 0], "invalid argument", ":concurrency takes"},
          {[queue: -1], "invalid argument", ":newest, got -1"},
          {[context: 2], "invalid argument", ":context takes"},
          {[size: 2], "invalid argument", "unknown option :size"},
          {[model: nil], "invalid argument", "a model is a path"},
          {[model: fn _context -> :graph end], "invalid argument", "{:ok, graph}, got :graph"},
          {[model: fixture("absent.tflite")], "io", "absent.tflite"}
        ] do
      assert_error(Server.start_link(options ++ usual), kind, [part])
    end

    for result <- [Server.run(name, []), Server.info(name), Server.replace(name, "model.onnx")] do
      assert_error(result, "device", ["no server named #{inspect(name)}"])
    end
  end

  test "so many run, so many wait in order, and the rest are refused", %{name: name} do
    serve(name, concurrency: 2, queue: 3, context: [threads: 2])
    [first, _second] = [occupy(name), occupy(name)]
    before = async(name, at_once())
    blocker = occupy(name)
    behind = async(name, f32([-2]))
    assert load_of(name) == {2, 3}
    assert_error(Server.run(name, [at_once()], @patient), "limit", ["2 running and 3 waiting"])
    assert_error(Server.async(name, [at_once()], @patient), "limit")

    Process.exit(first, :kill)
    assert_receive {^before, {:ok, _outputs}}
    assert load_of(name) == {2, 1}
    Process.exit(blocker, :kill)
    assert_receive {^behind, result}
    assert result == {:ok, [f32([-2])]}
    assert_empty_mailbox()
  end

  test "a caller that dies or times out frees its place", %{name: name} do
    serve(name, queue: 1, context: [threads: 1])
    running = occupy(name)
    assert_error(Server.run(name, [at_once()], timeout_ms: 5), "timeout", ["waiting", "5 ms"])
    eventually(fn -> load_of(name) == {1, 0} end)

    waiting = spawn(fn -> Server.run(name, [at_once()], @patient) end)
    eventually(fn -> load_of(name) == {1, 1} end)
    Process.exit(waiting, :kill)
    eventually(fn -> load_of(name) == {1, 0} end)

    Process.exit(running, :kill)
    eventually(fn -> load_of(name) == {0, 0} end)
    assert_error(Server.run(name, [forever()], timeout_ms: 20), "timeout")
    eventually(fn -> load_of(name) == {0, 0} end)

    # The one thread is free, so those runs have really stopped.
    assert Server.run(name, [at_once()], @patient) == {:ok, [at_once()]}
    assert_empty_mailbox()
  end

  test "with queue: :newest, each frame takes the place of the last", %{name: name} do
    serve(name, queue: :newest)
    running = occupy(name)
    {stale, [newest]} = 1..20 |> Enum.map(&async(name, f32([-&1]))) |> Enum.split(-1)

    for ref <- stale do
      assert_receive {^ref, result}
      assert_error(result, "cancelled", ["a newer request"])
    end

    assert load_of(name) == {1, 1}
    Process.exit(running, :kill)
    assert_receive {^newest, result}
    assert result == {:ok, [f32([-20])]}
  end

  test "accepted requests finish on the old model, which is then closed", %{name: name} do
    old = load("endless")
    serve(name, model: fn _context -> {:ok, old} end)
    running = occupy(name)
    accepted = async(name, at_once())

    assert_error(Server.replace(name, fixture("unsupported.tflite")), "unsupported")
    closed = tap(load("add"), &Graph.close/1)
    assert_error(Server.replace(name, fn _ -> {:ok, closed} end), "invalid argument", ["closed"])
    assert {:ok, %{inputs: [%{name: "x"}]}} = Server.info(name)
    assert Server.replace(name, fixture("block.tflite")) == :ok
    later = async(name, block_bytes("input"))
    assert {:ok, _memory} = Graph.memory(old)

    Process.exit(running, :kill)
    assert_receive {^accepted, from_old}
    assert_receive {^later, from_new}
    assert {from_old, from_new} == {{:ok, [at_once()]}, {:ok, [block_bytes("output")]}}
    assert_error(Graph.memory(old), "invalid argument", ["closed"])
  end

  test "a replacement takes the server's load options, unless it has its own", %{name: name} do
    model = fixture("signatures.tflite")
    serve(name, model: model, load: [signature: "combine"])
    assert Server.replace(name, model, signature: "affine") == :ok
    assert {:ok, %{inputs: [%{name: "x"}]}} = Server.info(name)
    assert Server.replace(name, model) == :ok
    assert {:ok, %{inputs: [%{name: "a"}, _]}} = Server.info(name)
  end

  test "it serves while a model loads, and no replacement drops a request", %{name: name} do
    serve(name, concurrency: 2, queue: 6)

    callers =
      for caller <- 1..8 do
        Task.async(fn ->
          for turn <- 1..50, input = f32([-100 * caller - turn]) do
            assert Server.run(name, [input], @patient) == {:ok, [input]}
          end
        end)
      end

    for _ <- 1..50, do: assert(Server.replace(name, fixture("endless.tflite")) == :ok)
    Task.await_many(callers, :infinity)

    assert :ok ==
             Server.replace(name, fn context ->
               assert Server.run(name, [at_once()], @patient) == {:ok, [at_once()]}
               {:ok, transposer(1, context)}
             end)
  end

  test "a stopped server fails those that wait, and a killed one is restarted", %{name: name} do
    serve(name)
    occupy(name)
    waiting = async(name, at_once())
    stop_supervised!({Server, name})
    assert_receive {^waiting, result}
    assert_error(result, "device", ["was lost"])

    :logger.set_module_level(:supervisor, :none)
    on_exit(fn -> :logger.unset_module_level(:supervisor) end)
    Process.exit(serve(name), :kill)
    eventually(fn -> Server.run(name, [at_once()], @patient) == {:ok, [at_once()]} end)
  end
end
