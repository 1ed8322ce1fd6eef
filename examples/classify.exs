# Classifies 8x8 images of digits: mix run classify.exs digits.tflite digits/3.pgm ...

[model | paths] = System.argv()
{:ok, context} = CixP1.Context.new()
{:ok, graph} = CixP1.Graph.load(context, model)

for path <- paths do
  # A binary PGM file ends with its pixels.
  file = File.read!(path)
  pixels = binary_part(file, byte_size(file), -64)
  image = for <<pixel <- pixels>>, into: <<>>, do: <<pixel / 255::float-32-native>>

  # The model is int8. With `quantize: true` a run takes and gives real values.
  {:ok, [output]} = CixP1.run(graph, [image], quantize: true)
  scores = for <<score::float-32-native <- output>>, do: score
  {score, digit} = scores |> Enum.with_index() |> Enum.max()
  IO.puts("#{path}: #{digit} (#{Float.round(100 * score, 1)}%)")
end
