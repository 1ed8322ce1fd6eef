# Bumblebee's ResNet-18 through CixP1.Compiler, beside the same network as an .onnx file.
# It needs Nx, Axon and Bumblebee on the code path: mix run bench/nx.exs build/models/resnet18.onnx

alias CixP1.{Compiler, Context, Graph}

{:ok, _started} = Application.ensure_all_started(:nx)
[path] = System.argv()
sizes = [residual_block_type: :basic, hidden_sizes: [64, 128, 256, 512], depths: [2, 2, 2, 2]]

spec =
  Bumblebee.configure(
    Bumblebee.Vision.ResNet,
    [architecture: :for_image_classification, num_labels: 1000] ++ sizes
  )

model = spec |> Bumblebee.build_model() |> Axon.nx(& &1.logits)

{image, _key} =
  Nx.Defn.jit_apply(&Nx.Random.normal(&1, shape: {1, 224, 224, 3}), [Nx.Random.key(1)],
    compiler: Compiler
  )

inputs = %{"pixel_values" => image}
{init, predict} = Axon.build(model)
state = Nx.Defn.jit_apply(init, [inputs, Axon.ModelState.empty()], compiler: Compiler)

for threads <- [1, 2] do
  {:ok, context} = Context.new(threads: threads)
  {:ok, graph} = Graph.load(context, path)

  [frozen, unfrozen] =
    for freeze <- [[0], []] do
      compiled =
        Nx.Defn.compile(predict, [state, inputs],
          compiler: Compiler,
          context: context,
          freeze: freeze
        )

      fn -> compiled.(state, inputs) end
    end

  from_file = fn -> {:ok, _scores} = CixP1.run(graph, [Nx.to_binary(image)]) end
  time = fn work -> Enum.map(1..5, fn _run -> elem(:timer.tc(work), 0) / 1000 end) end
  rounds = for _round <- 1..7, do: Enum.map([from_file, frozen, unfrozen], time)

  [file, frozen, unfrozen] =
    Enum.zip_with(rounds, &(&1 |> Enum.concat() |> Enum.sort() |> Enum.at(17)))

  :io.format(
    "~b threads: .onnx ~.1f ms; frozen ~.1f ms, ~.2f times that; unfrozen ~.1f ms, ~.2f times frozen~n",
    [threads, file, frozen, frozen / file, unfrozen, unfrozen / frozen]
  )
end
