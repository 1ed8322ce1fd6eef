defmodule CixP1.JobTest do
  use CixP1.Case, async: true

  defp step(job, values) do
    :ok = Job.load_input(job, 0, f32(values))
    :ok = Job.infer(job)
    floats(ok!(Job.get_output(job, 0)))
  end

  test "an input stays until it is replaced" do
    job = ok!(Job.new(load("add")))
    :ok = Job.load_input(job, "b", f32([10, 20, 30, 40]))
    assert step(job, [1, 2, 3, 4]) == [11, 22, 33, 44]
    assert step(job, [0, 0, 0, 1]) == [10, 20, 30, 41]
    assert Job.get_outputs(job, as: :tensor) == {:ok, [Tensor.from_list([10, 20, 30, 41], :f32)]}
  end

  test "a borrowed input outlives its process, and an output the next run" do
    job = ok!(Job.new(transposer(20_000)))

    outputs =
      for byte <- 1..3 do
        :ok =
          Task.await(
            Task.async(fn -> Job.load_input(job, 0, :binary.copy(<<byte>>, 160_000)) end)
          )

        :ok = Job.infer(job, 30_000)
        ok!(Job.get_output(job, 0))
      end

    Job.close(job)
    assert outputs == for(byte <- 1..3, do: :binary.copy(<<byte>>, 160_000))
  end

  test "appending to a borrowed binary does not change the input" do
    job = ok!(Job.new(transposer(100)))
    input = for _ <- 1..800, into: <<>>, do: <<5>>
    :ok = Job.load_input(job, 0, input)
    grown = <<input::binary, 0::size(8_000_000)>>
    :ok = Job.infer(job)
    assert Job.get_output(job, 0) == {:ok, binary_part(grown, 0, 800)}
  end

  test "calls out of order and bad arguments leave the job usable" do
    job = ok!(Job.new(load("block")))
    assert_error(Job.get_output(job, 0), "invalid argument", ["no outputs"])
    assert {:error, "invalid " <> _} = Job.infer(job)

    :ok = Job.load_input(job, :input, block_bytes("input"))
    assert_error(Job.load_input(job, 0, "short"), "invalid input", ["504 bytes"])
    assert_error(Job.load_input(job, 0, 5), "invalid input")
    assert_error(Job.load_inputs(job, []), "invalid input")
    for index <- [1, -1], do: assert_error(Job.load_input(job, index, ""), "invalid argument")

    assert Job.infer(job) == :ok
    for index <- [1, -1], do: assert_error(Job.get_output(job, index), "invalid argument")
    assert_error(Job.profile(job), "invalid argument", ["profile"])
    assert Job.get_output(job, 0) == {:ok, block_bytes("output")}
    assert_empty_mailbox()
  end

  test "state lives in the job until reset, and run always starts afresh" do
    graph = load("accumulator")
    [job, other] = for _ <- 1..2, do: ok!(Job.new(graph))
    assert step(job, [1, 2, 3, 4]) == [1, 2, 3, 4]
    assert step(job, [1, 1, 1, 1]) == [2, 3, 4, 5]
    assert step(other, [1, 1, 1, 1]) == [1, 1, 1, 1]
    assert Job.reset(job) == :ok
    assert step(job, [5, 5, 5, 5]) == [5, 5, 5, 5]

    ones = f32([1, 1, 1, 1])
    for _ <- 1..3, do: assert(CixP1.run(graph, [ones]) == {:ok, [ones]})
  end

  test "the :state option feeds an output back, and hides the pair" do
    graph = load("state_pair", state: %{"state_in" => "state_out"})
    assert {Graph.input_count(graph), Graph.output_count(graph)} == {{:ok, 1}, {:ok, 1}}
    job = ok!(Job.new(graph))
    assert step(job, [1, 2, 3, 4]) == [2, 4, 6, 8]
    assert step(job, [1, 1, 1, 1]) == [4, 6, 8, 10]
  end

  test "a failed run leaves no stale outputs" do
    job = ok!(Job.new(load("endless")))
    assert step(job, [-1]) == [-1]
    :ok = Job.load_input(job, 0, forever())
    assert_error(Job.infer(job, timeout_ms: 5), "timeout")
    assert_error(Job.get_outputs(job), "invalid argument", ["no outputs"])
    assert step(job, [-2]) == [-2]
  end

  describe "while another process runs the job" do
    setup do
      job = ok!(Job.new(load("endless")))
      :ok = Job.load_input(job, 0, forever())
      test = self()
      %{job: job, runner: spawn_waiting(fn -> send(test, Job.infer(job, :infinity)) end)}
    end

    test "calls are errors, and cancel ends the run", %{job: job} do
      for result <- [
            Job.infer(job),
            Job.load_input(job, 0, at_once()),
            Job.get_outputs(job),
            Job.reset(job)
          ] do
        assert_error(result, "invalid argument", ["in use"])
      end

      assert Job.cancel(job) == :ok
      assert_receive {:error, "cancelled" <> _}
      assert step(job, [-3]) == [-3]
    end

    test "close ends the run", %{job: job} do
      assert Job.close(job) == :ok
      assert_receive {:error, "cancelled" <> _}
      assert_error(Job.get_outputs(job), "invalid argument", ["closed"])
    end

    test "its death frees the job", %{job: job, runner: runner} do
      Process.exit(runner, :kill)
      eventually(fn -> Job.reset(job) == :ok end)
      assert step(job, [-4]) == [-4]
    end
  end
end
