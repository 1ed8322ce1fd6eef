# Names what a raw RGB frame shows: mix run label_frame.exs MODEL LABELS FRAME WIDTH HEIGHT
[model, label_file, path, w, h] = System.argv()
frame = %{data: File.read!(path), width: String.to_integer(w), height: String.to_integer(h)}
{:ok, graph} = with {:ok, context} <- CixP1.Context.new(), do: CixP1.Graph.load(context, model)
{:ok, labels} = CixP1.Vision.labels(label_file)
{:ok, %{classes: [best | _]}} = CixP1.Vision.predict(graph, frame, labels: labels)
IO.puts("#{best.label} (#{round(100 * best.score)}%)")
