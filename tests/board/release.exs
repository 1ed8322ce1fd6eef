# Evaluated by a release in the Arm machine. The NIF and both helpers must have moved with it.
{:ok, _started} = Application.ensure_all_started(:cix_p1_tpu)
"/tmp/release/" <> _rest = Application.app_dir(:cix_p1_tpu)

input = File.read!("tests/data/block/input.bin")
output = File.read!("tests/data/block/output.bin")
{:ok, context} = CixP1.Context.new()
{:ok, local} = CixP1.Graph.load(context, "tests/data/block.tflite")
{:ok, [^output]} = CixP1.run(local, [input])

{:ok, isolated} = CixP1.Graph.load(context, "tests/data/block.tflite", isolated: true)
{:ok, [^output]} = CixP1.run(isolated, [input])
{:ok, worker} = CixP1.Graph.worker_pid(isolated)
true = is_integer(worker)

{:ok, %{metadata: %{"title" => "A sample"}}} = CixP1.NIR.read("examples/nir_sample.nir")
IO.puts("The release ran a model, the same in a worker, and read a NIR file")
