# Runs in a VM that cannot make a binary of 64 MiB, and prints what each call that needs one gives.
alias CixP1.{Builder, Compute, Context, Job, NIR, Tensor, Typespec, Vision}

side = 4096
{:ok, context} = Context.new(threads: 1)
line = :binary.copy(<<0::32>>, side)
{column, row} = {Tensor.new(line, :f32, {side, 1}), Tensor.new(line, :f32, {1, side})}

outer_sum = fn length ->
  {:ok, builder} = Builder.new()
  {:ok, a} = Builder.input(builder, Typespec.tensor(:f32, {length, 1}))
  {:ok, b} = Builder.input(builder, Typespec.tensor(:f32, {1, length}))
  {:ok, sum} = Builder.op(builder, :add, [a, b])
  {:ok, graph} = Builder.build(builder, context, [sum])
  graph
end

{fixed, open} = {outer_sum.(side), outer_sum.(nil)}
{:ok, job} = Job.new(open)
:ok = Job.load_inputs(job, [column, row])
pixel = %{data: <<0>>, width: 1, height: 1, format: :gray}

dequantize = fn ->
  try do
    Tensor.dequantize(:binary.copy(<<0>>, div(side * side, 4)), %{data_type: :u2})
  rescue
    error in ArgumentError -> {:error, error.message}
  end
end

for {:error, message} <- [
      CixP1.run(fixed, [column, row], timeout_ms: :infinity),
      CixP1.run(open, [column, row], timeout_ms: :infinity),
      Job.infer(job, timeout_ms: :infinity),
      Compute.gemm(column, row),
      Vision.prepare(pixel, %{data_type: :f32, shape: [1, side, side, 1]}, scaling: "0..1"),
      dequantize.(),
      NIR.read("long_text.nir")
    ],
    do: IO.puts(message)

:ok = Job.load_inputs(job, [<<1.0::float-32-native>>, <<2.0::float-32-native>>])
:ok = Job.infer(job, timeout_ms: :infinity)
{:ok, <<sum::float-32-native>>} = Job.get_output(job, 0)
IO.puts(sum)
