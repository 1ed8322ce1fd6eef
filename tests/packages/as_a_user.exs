# Installs the checkout that is named, and uses it from a copy of the examples folder.
Mix.install([{:cix_p1_tpu, path: hd(System.argv())}])

{:ok, context} = CixP1.Context.new()
"P5\n8 8\n255\n" <> pixels = File.read!("digits/7.pgm")
frame = %{data: pixels, width: 8, height: 8, format: :gray}

for isolated <- [false, true] do
  {:ok, graph} = CixP1.Graph.load(context, "digits.tflite", isolated: isolated)
  {:ok, %{classes: [%{index: 7} | _]}} = CixP1.Vision.predict(graph, frame)
end

{:error, _message} = CixP1.Graph.load_binary(context, "not a model")
{:ok, network} = CixP1.NIR.read("compressed.nir")
{:ok, ^network} = CixP1.NIR.read("nir_sample.nir")
