defmodule CixP1.WithNx.AxonTest do
  use CixP1.Case

  import CixP1.NxCases

  alias CixP1.Expressions

  defp assert_agree(actual, expected) do
    for {ours, theirs, tensor} <-
          Enum.zip([bytes([actual]), bytes([expected]), leaves([expected])]),
        do: assert(Expressions.agree?(ours, theirs, tensor.type, 2.0e-5))
  end

  defp check(model, x) do
    {init, predict} = Axon.build(model, seed: 1)
    state = init.(x, Axon.ModelState.empty())
    {our_init, _predict} = Axon.build(model, seed: 1, compiler: CixP1.Compiler)
    assert_agree(our_init.(x, Axon.ModelState.empty()), state)

    for frozen <- [[], [0]] do
      {_init, ours} = Axon.build(model, compiler: CixP1.Compiler, freeze: frozen)
      assert_agree(ours.(state, x), predict.(state, x))
    end
  end

  defp mlp,
    do:
      Axon.input("x")
      |> Axon.dense(16, activation: :relu)
      |> Axon.layer_norm()
      |> Axon.dense(3, activation: :softmax)

  defp cnn do
    Axon.input("x")
    |> Axon.conv(4, kernel_size: 3, padding: :same)
    |> Axon.batch_norm()
    |> Axon.relu()
    |> Axon.max_pool(kernel_size: 2)
    |> Axon.depthwise_conv(2, kernel_size: 2, activation: :gelu)
    |> Axon.conv_transpose(3, kernel_size: 2, strides: 2)
    |> Axon.global_avg_pool()
    |> Axon.dense(3, activation: :softmax)
  end

  test("an MLP", do: check(mlp(), reals({4, 10})))
  test("a CNN", do: check(cnn(), reals({2, 8, 8, 2})))

  test "an LSTM" do
    for unroll <- [:static, :dynamic] do
      {sequence, _state} = Axon.lstm(Axon.input("x"), 8, unroll: unroll, seed: 3)
      check(Axon.dense(sequence, 2), reals({2, 5, 4}))
    end
  end

  test "steps of training" do
    for {model, x} <- [{mlp(), reals({3, 10})}, {cnn(), reals({3, 8, 8, 2})}] do
      batch = {x, Nx.eye(3, type: :f32)}

      sgd = Polaris.Optimizers.sgd(learning_rate: 0.1)
      {init, step} = Axon.Loop.train_step(model, :categorical_cross_entropy, sgd, seed: 1)
      start = Nx.Defn.jit(init).(batch, Axon.ModelState.empty())

      train = fn options ->
        Enum.reduce(1..2, start, fn _, state -> Nx.Defn.jit(step, options).(batch, state) end)
      end

      trained = train.(compiler: CixP1.Compiler)
      assert trained.model_state != start.model_state
      assert_agree(trained, train.([]))
    end
  end
end
