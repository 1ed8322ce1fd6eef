defmodule CixP1.AsyncTest do
  use CixP1.Case, async: true

  defp start_forever(graph), do: CixP1.async(graph, [forever()], timeout_ms: :infinity)

  test "results can be awaited in any order, once" do
    graph = transposer(1)
    runs = for value <- 1..20, do: {value, ok!(CixP1.async(graph, [<<value::64>>]))}

    for {value, run} <- Enum.reverse(runs) do
      assert CixP1.await(run) == {:ok, [<<value::64>>]}
      assert_error(CixP1.await(run), "invalid argument", ["already"])
    end
  end

  test "the result is a plain message too" do
    %CixP1.Run{ref: ref} = ok!(CixP1.async(transposer(1), [<<7::64>>]))
    :erlang.garbage_collect()
    assert_receive {^ref, {:ok, [<<7::64>>]}}
  end

  test "the owner's cancel leaves no message, whether or not the run had ended" do
    graph = load("endless")
    ended = ok!(CixP1.async(graph, [at_once()]))
    eventually(fn -> Process.info(self(), :messages) != {:messages, []} end)

    for run <- [ended, ok!(start_forever(graph))] do
      assert CixP1.cancel(run) == :ok
      assert CixP1.cancel(run) == :ok
      assert_empty_mailbox()
      assert_error(CixP1.await(run), "cancelled")
    end

    assert CixP1.run(graph, [at_once()]) == {:ok, [at_once()]}
  end

  test "another process may cancel, but not await" do
    run = ok!(start_forever(load("endless")))
    other = Task.async(fn -> {CixP1.await(run), CixP1.cancel(run)} end)
    assert {refusal, :ok} = Task.await(other)
    assert_error(refusal, "invalid argument", ["owner"])
    assert_error(CixP1.await(run), "cancelled")
  end

  test "either timeout ends the run, and leaves no message" do
    graph = load("endless")
    assert_error(CixP1.await(ok!(CixP1.async(graph, [forever()], timeout_ms: 5))), "timeout")
    assert_error(CixP1.await(ok!(start_forever(graph)), 5), "timeout")
    assert CixP1.run(graph, [at_once()]) == {:ok, [at_once()]}
    assert_empty_mailbox()
  end

  test "a full queue refuses async, while run waits for room within its timeout" do
    graph = load("endless", context: context(threads: 1, queue: 2))

    # The first run may still be in the queue when the queue first fills.
    fill = fn ->
      Stream.repeatedly(fn -> start_forever(graph) end)
      |> Stream.take(100)
      |> Enum.take_while(&match?({:ok, _}, &1))
    end

    runs = fill.()
    assert_error(CixP1.run(graph, [at_once()], timeout_ms: 50), "timeout")
    runs = runs ++ fill.()
    assert_error(start_forever(graph), "limit")

    test = self()
    spawn_waiting(fn -> send(test, CixP1.run(graph, [at_once()], timeout_ms: :infinity)) end)
    for {:ok, run} <- runs, do: CixP1.cancel(run)
    assert_receive result
    assert result == {:ok, [at_once()]}
  end

  test "a caller's death cancels its run" do
    graph = load("endless", context: context(threads: 1))
    Task.await(Task.async(fn -> ok!(start_forever(graph)) end))
    caller = spawn_waiting(fn -> CixP1.run(graph, [forever()], timeout_ms: :infinity) end)
    Process.exit(caller, :kill)

    assert CixP1.run(graph, [at_once()], timeout_ms: 30_000) == {:ok, [at_once()]}
    eventually(fn -> ok!(Graph.memory(graph)).arenas == 0 end)
  end

  test "closing the graph and its context does not disturb a run" do
    graph = load("block")
    runs = for _ <- 1..50, do: ok!(CixP1.async(graph, [block_bytes("input")]))
    Graph.close(graph)
    Context.close(graph.context)
    for run <- runs, do: assert(CixP1.await(run) == {:ok, [block_bytes("output")]})
  end

  test "waiting runs hold no dirty scheduler" do
    graph = load("endless", context: context(threads: 1))
    run = fn -> CixP1.run(graph, [forever()], timeout_ms: :infinity) end
    count = :erlang.system_info(:dirty_cpu_schedulers) + :erlang.system_info(:dirty_io_schedulers)
    callers = for _ <- 0..count, do: spawn_waiting(run)

    assert Tensor.quantize([1], %{data_type: :u8}).data == <<1>>
    assert {:ok, _memory} = Graph.memory(graph)
    Enum.each(callers, &Process.exit(&1, :kill))
  end
end
