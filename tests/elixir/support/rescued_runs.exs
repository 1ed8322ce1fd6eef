# Runs among rescued exceptions, other messages and signals, in a VM of its own.
[model] = System.argv()
{:ok, context} = CixP1.Context.new()
{:ok, graph} = CixP1.Graph.load(context, model)
{:ok, job} = CixP1.Job.new(graph)
input = :binary.copy(<<0>>, 64)
:ok = CixP1.Job.load_input(job, 0, input)
:rand.seed(:exsss, 1)

rescued = fn call ->
  try do
    raise "it gave #{inspect(call.())}"
  rescue
    ArgumentError -> :ok
  end
end

empty_mailbox = fn again -> receive do: (_ -> again.(again)), after: (0 -> :ok) end

for _ <- 1..20_000 do
  case :rand.uniform(10) do
    1 -> send(self(), :other)
    2 -> :ok = CixP1.Job.infer(job)
    3 -> {:ok, _} = CixP1.run(graph, [input])
    4 -> spawn_monitor(fn -> :ok end)
    5 -> {:error, _} = CixP1.run(graph, [])
    6 -> :erlang.yield()
    7 -> if :rand.uniform(10) == 1, do: empty_mailbox.(empty_mailbox)
    8 -> rescued.(fn -> CixP1.run(%{graph | resource: :wrong}, [input]) end)
    _ -> rescued.(fn -> CixP1.Job.infer(%{job | resource: :wrong}) end)
  end
end

IO.puts("ended")
