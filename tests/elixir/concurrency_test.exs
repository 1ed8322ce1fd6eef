defmodule CixP1.ConcurrencyTest do
  use CixP1.Case

  test "1,000 processes get their own answers while other callers are killed and time out" do
    :rand.seed(:exsss, 1)
    graph = load("block", context: context(threads: 2, queue: 64))
    slow = load("slow", context: graph.context)
    slow_input = slow_input()

    inputs = for _ <- 1..1000, do: :rand.bytes(504)
    alone = load("block", context: context(threads: 1))
    answers = for input <- inputs, do: ok!(CixP1.run(alone, [input]))
    assert length(Enum.uniq(answers)) == 1000

    callers =
      for {input, answer} <- Enum.zip(inputs, answers) do
        Task.async(fn ->
          victim = spawn(fn -> run_until_killed(graph, input) end)

          for _ <- 1..3 do
            assert CixP1.run(graph, [input], timeout_ms: :infinity) == {:ok, answer}

            case CixP1.run(graph, [input], timeout_ms: 1) do
              {:ok, outputs} -> assert outputs == answer
              error -> assert_error(error, "timeout")
            end

            Process.exit(victim, :kill)
          end

          assert_error(CixP1.run(slow, [slow_input], timeout_ms: 1), "timeout")
          assert_empty_mailbox()
        end)
      end

    Task.await_many(callers, :infinity)
    eventually(fn -> ok!(Graph.memory(graph)).arenas == 0 end)
  end

  test "processes that fight over one job get errors or its answer" do
    graph = load("block")
    {input, output} = {block_bytes("input"), block_bytes("output")}

    for _round <- 1..20 do
      job = ok!(Job.new(graph))

      calls = [
        fn -> Job.load_input(job, 0, :binary.copy(input)) end,
        fn -> Job.infer(job) end,
        fn -> Job.get_output(job, 0) end,
        fn -> Job.reset(job) end,
        fn -> Job.cancel(job) end
      ]

      tasks = for call <- calls, do: Task.async(fn -> for _ <- 1..200, do: call.() end)
      Process.sleep(1)
      Job.close(job)

      for result <- tasks |> Task.await_many(:infinity) |> Enum.concat() |> Enum.uniq() do
        case result do
          {:error, message} -> assert message =~ ~r/^(invalid argument|invalid input|cancelled): /
          success -> assert success in [:ok, {:ok, output}]
        end
      end
    end
  end

  defp run_until_killed(graph, input) do
    CixP1.run(graph, [input], timeout_ms: :infinity)
    run_until_killed(graph, input)
  end
end
