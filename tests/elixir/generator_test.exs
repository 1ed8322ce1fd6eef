defmodule CixP1.GeneratorTest do
  use CixP1.Case, async: true

  alias CixP1.Generator

  defp decoder(name \\ "decoder", options \\ []),
    do: ok!(Graph.load(context(), fixture(name <> ".onnx"), options))

  defp answer(generator, tokens, options),
    do: generator |> Generator.generate(tokens, options) |> Enum.to_list()

  test "a stream computes only what is taken, and a later one continues the conversation" do
    generator = ok!(Generator.new(decoder()))
    stream = Generator.generate(generator, [1, 2])
    assert Generator.tokens(generator) == {:ok, []}
    assert Enum.take(stream, 2) == [3, 6]
    assert answer(generator, [5], stop: [8]) == [7, 4]
    assert Generator.tokens(generator) == {:ok, [1, 2, 3, 6, 5, 7, 4, 8]}
    :ok = Generator.rewind(generator, 2)
    assert answer(generator, [1], max_tokens: 2) == [4, 8]
  end

  test "an encoder's output starts a new conversation" do
    generator = ok!(Generator.new(decoder("decoder_with_encoder")))

    assert_raise RuntimeError, ~r/encoder_hidden_states.*has not been set/, fn ->
      answer(generator, [1], [])
    end

    for offset <- [2, 5] do
      output = Tensor.from_list([[[offset]]], :f32)
      assert answer(generator, [1], encoder_output: output, max_tokens: 1) == [offset + 1]
    end
  end

  test "a seed repeats the draws" do
    draws = &answer(ok!(Generator.new(decoder())), [1], temperature: 5.0, top_k: 9, seed: &1)
    assert draws.(1) == draws.(1)
    assert draws.(1) != draws.(2)
  end

  test "a deadline, a cancel and the context each end a stream" do
    generator = ok!(Generator.new(decoder()))
    endless = &Generator.generate(generator, [1], [max_tokens: 10 ** 9] ++ &1)
    assert_raise RuntimeError, ~r/^timeout/, fn -> Stream.run(endless.(timeout_ms: 20)) end

    assert_raise RuntimeError, ~r/^cancelled/, fn ->
      Enum.each(endless.([]), fn _ -> Task.await(Task.async(Generator, :cancel, [generator])) end)
    end

    short = ok!(Generator.new(decoder(), context_length: 3))
    assert_raise RuntimeError, ~r/^limit.*context is 3/, fn -> answer(short, [1, 2], []) end
    assert Generator.tokens(short) == {:ok, [1, 2, 3, 6]}
  end

  test "a job's cache is read, set and rewound" do
    graph = decoder("decoder", state: %{"past_key_values" => "present"})
    [job, other] = for _ <- 1..2, do: ok!(Job.new(graph))
    :ok = Job.load_inputs(job, [Tensor.from_list([[1, 2, 3]], :s64)])
    :ok = Job.infer(job)
    :ok = Job.set_state(other, ok!(Job.get_state(job)))
    :ok = Job.rewind(other, 2)
    assert Enum.map(ok!(Job.get_state(other)), &Tensor.to_flat_list/1) == [[1.0, 2.0]]
    assert Job.get_state(other, as: :binary) == {:ok, [f32([1, 2])]}
    assert {:ok, [%{shape: [1, 1, nil, 1]}]} = Graph.state_descriptors(job.graph)
    assert_error(Job.rewind(other, 3), "invalid argument")
    assert_error(Job.set_state(other, []), "invalid input")
  end
end
