# What the Elixir binding adds to a run, beside its targets: mix run bench/elixir.exs

defmodule Bench do
  alias CixP1.{Builder, Context, Graph, Job, Tensor, Typespec}

  @megabyte 1024 * 1024

  @spec main() :: :ok
  def main do
    {:ok, context} = Context.new()
    {:ok, info} = Context.info(context)

    IO.puts(
      "Elixir #{System.version()}, OTP #{System.otp_release()}, #{info.isa}, #{info.threads} threads"
    )

    row("call on a one-operator graph, median", call_cost(context), 20, "µs")
    row("cancel inside one huge operator, worst of 20", cancel_latency(context), 10, "ms")
    row("longest schedule with 64 MB tensors (0: under 1)", longest_schedule(context), 2, "ms")
    row("resident growth over 100,000 runs", growth_over_runs(context), 2, "MB")
    row("resident growth over 1,000 load-and-drop cycles", growth_over_loads(), 2, "MB")
  end

  defp row(what, value, target, unit) do
    figure = :erlang.float_to_binary(value / 1, decimals: 2)
    verdict = if value <= target, do: "met", else: "MISSED"

    IO.puts(
      "#{String.pad_trailing(what, 50)}#{String.pad_leading(figure, 8)} #{unit}" <>
        "   at most #{String.pad_leading("#{target}", 2)} #{unit}   #{verdict}"
    )
  end

  defp call_cost(context) do
    run = adder(context)
    batches = for _ <- 1..21, do: microseconds(fn -> repeat(2000, run) end) / 2000
    batches |> Enum.sort() |> Enum.at(10)
  end

  defp cancel_latency(context) do
    graph = load(context, "tests/data/slow.tflite")
    image = Tensor.new(:binary.copy(<<0::32>>, 2048 * 2048), :f32, {1, 2048, 2048, 1})

    # Else the first cancel would also time the VM loading this module.
    Code.ensure_loaded!(CixP1.Run)

    latencies =
      for round <- 1..20 do
        {:ok, run} = CixP1.async(graph, [image], timeout_ms: :infinity)
        Process.sleep(2 * round)
        {:messages, []} = Process.info(self(), :messages)
        microseconds(fn -> CixP1.cancel(run) end) / 1000
      end

    Enum.max(latencies)
  end

  # The inputs start on a word, on an odd byte and inside a byte. They are made beforehand, and a
  # fresh process uses them, so that every long schedule of that process is the binding's.
  defp longest_schedule(context) do
    size = 64 * @megabyte
    bytes = :binary.copy(<<1, 2, 3, 4>>, div(size, 4) + 1)

    inputs =
      for offset <- [0, 8, 3] do
        <<_::size(offset), input::binary-size(size), _::bitstring>> = bytes
        input
      end

    :erlang.system_monitor(self(), long_schedule: 1, long_gc: 1)
    task = Task.async(fn -> Enum.each(inputs, &use_large_tensor(context, &1)) end)
    Task.await(task, :infinity)
    :erlang.system_monitor(:undefined)
    longest_report(task.pid, 0)
  end

  defp use_large_tensor(context, input) do
    count = div(byte_size(input), 4)

    for shape <- [{count}, {nil}] do
      {:ok, builder} = Builder.new()
      {:ok, x} = Builder.input(builder, Typespec.tensor(:f32, shape))
      {:ok, y} = Builder.op(builder, :relu, [x])
      {:ok, graph} = Builder.build(builder, context, [y])
      {:ok, [_output]} = CixP1.run(graph, [input], timeout_ms: :infinity)

      {:ok, job} = Job.new(graph)
      :ok = Job.load_input(job, 0, input)
      :ok = Job.infer(job, timeout_ms: :infinity)
      {:ok, _output} = Job.get_output(job, 0)
      Tensor.quantize(input, %{data_type: :s8, scale: 0.5})
      :erlang.garbage_collect()
    end
  end

  defp longest_report(pid, longest) do
    receive do
      {:monitor, ^pid, _kind, info} -> longest_report(pid, max(longest, info[:timeout]))
      {:monitor, _other, _kind, _info} -> longest_report(pid, longest)
    after
      50 -> longest
    end
  end

  defp growth_over_runs(context), do: growth(100_000, adder(context))

  defp growth_over_loads do
    growth(1000, fn ->
      {:ok, context} = Context.new()
      graph = load(context, "examples/digits.tflite")
      {:ok, [_scores]} = CixP1.run(graph, [<<0::512>>])
    end)
  end

  defp growth(count, action) do
    repeat(div(count, 5), action)
    before = resident_megabytes()
    repeat(count, action)
    resident_megabytes() - before
  end

  # The VM keeps freed segments for up to ten seconds, so wait until the figure stops falling.
  defp resident_megabytes(previous \\ nil) do
    :erlang.garbage_collect()
    Process.sleep(1200)
    {kilobytes, 0} = System.cmd("ps", ["-o", "rss=", "-p", System.pid()])
    now = String.to_integer(String.trim(kilobytes)) / 1024
    if previous != nil and now > previous - 0.1, do: now, else: resident_megabytes(now)
  end

  defp adder(context) do
    graph = load(context, "tests/data/add.tflite")
    inputs = [<<0::128>>, <<0::128>>]
    fn -> {:ok, [_sum]} = CixP1.run(graph, inputs) end
  end

  defp load(context, path) do
    {:ok, graph} = Graph.load(context, Path.expand("../" <> path, __DIR__))
    graph
  end

  defp repeat(count, action), do: Enum.each(1..count, fn _ -> action.() end)
  defp microseconds(action), do: elem(:timer.tc(action), 0)
end

Bench.main()
