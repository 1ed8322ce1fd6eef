defmodule CixP1.WithNx.BumblebeeTest do
  use CixP1.Case

  import CixP1.NxCases

  alias CixP1.Expressions

  @ours [compiler: CixP1.Compiler]
  @small [
    vocab_size: 60,
    max_positions: 32,
    hidden_size: 16,
    num_blocks: 2,
    num_attention_heads: 2,
    intermediate_size: 32,
    initializer_scale: 0.3
  ]

  defp build(module, options, inputs) do
    spec = Bumblebee.configure(module, options)
    model = Bumblebee.build_model(spec)
    {init, _predict} = Axon.build(model, [seed: 1] ++ @ours)
    {spec, model, init.(inputs, Axon.ModelState.empty())}
  end

  defp check_logits(module, options, inputs) do
    {_spec, model, state} = build(module, options, inputs)
    expected = Nx.to_binary(Axon.predict(model, state, inputs).logits)

    for frozen <- [[], [0]] do
      actual = Axon.predict(model, state, inputs, [freeze: frozen] ++ @ours).logits
      assert Expressions.agree?(Nx.to_binary(actual), expected, {:f, 32}, 5.0e-5)
    end
  end

  test "ResNet" do
    sizes = [
      architecture: :for_image_classification,
      embedding_size: 4,
      hidden_sizes: [8, 16],
      depths: [1, 2]
    ]

    check_logits(Bumblebee.Vision.ResNet, sizes, %{"pixel_values" => reals({1, 24, 24, 3})})
  end

  test "BERT" do
    inputs = %{
      "input_ids" => Nx.u32([[5, 9, 44, 2, 0, 0]]),
      "attention_mask" => Nx.u32([[1, 1, 1, 1, 0, 0]])
    }

    check_logits(
      Bumblebee.Text.Bert,
      [architecture: :for_sequence_classification] ++ @small,
      inputs
    )
  end

  test "generation with GPT-2" do
    inputs = %{"input_ids" => Nx.u32([[5, 9, 44]]), "attention_mask" => Nx.u32([[1, 1, 1]])}

    {spec, model, state} =
      build(Bumblebee.Text.Gpt2, [architecture: :for_causal_language_modeling] ++ @small, inputs)

    for strategy <- [%{type: :greedy_search}, %{type: :multinomial_sampling, top_k: 8}] do
      settings = [max_new_tokens: 8, pad_token_id: 0, eos_token_id: 1, strategy: strategy]

      generate =
        Bumblebee.Text.Generation.build_generate(
          model,
          spec,
          Bumblebee.configure(Bumblebee.Text.GenerationConfig, settings)
        )

      arguments = [state, Map.put(inputs, "seed", Nx.s64([3]))]
      expected = Nx.Defn.jit_apply(generate, arguments)

      for frozen <- [[], [0]],
          do:
            assert(Nx.Defn.jit_apply(generate, arguments, [freeze: frozen] ++ @ours) == expected)
    end
  end
end
