defmodule CixP1.WithNx.CompilerTest do
  use CixP1.Case

  import CixP1.NxCases

  alias CixP1.{Compiler, Expressions}

  defp jit(function, options \\ []), do: Nx.Defn.jit(function, [compiler: Compiler] ++ options)

  for {{name, _function, _arguments}, index} <- Enum.with_index(all()) do
    test name do
      {_name, function, arguments} = Enum.at(all(), unquote(index))

      {actual, expected} =
        {apply(jit(function), arguments), Nx.Defn.jit_apply(function, arguments)}

      assert Nx.to_template(actual) == Nx.to_template(expected)

      for {ours, theirs, tensor} <-
            Enum.zip([bytes([actual]), bytes([expected]), leaves([actual])]),
          do: assert(Expressions.agree?(ours, theirs, tensor.type))
    end
  end

  # Nx's own evaluator gets this wrong.
  test "a constant that Nx drops still gives the result its shape" do
    third = &Nx.multiply(&1, Nx.divide(Nx.broadcast(1.0, {3}), &2))
    assert jit(third).(Nx.f32(3), Nx.f32(2)) == Nx.f32([1.5, 1.5, 1.5])
    assert jit(&Nx.sum(third.(&1, &2))).(Nx.f32(3), Nx.f32(2)) == Nx.f32(4.5)
  end

  test "a function is traced once for each shape" do
    double = jit(fn x -> tap(Nx.add(x, x), fn _ -> send(self(), :traced) end) end)

    for size <- [2, 3, 2, 3],
        do: assert(double.(Nx.iota({size})) == Nx.multiply(Nx.iota({size}), 2))

    assert Process.info(self(), :messages) == {:messages, [:traced, :traced]}
    :ok = Compiler.clear_cache()
    double.(Nx.iota({2}))
    assert Process.info(self(), :messages) == {:messages, [:traced, :traced, :traced]}
  end

  test "frozen weights follow the arguments" do
    dot = jit(&Nx.dot(&2, &1.w), freeze: [0])

    for scale <- [1, 1, 2, 1],
        do: assert(dot.(%{w: Nx.f32([scale, 1])}, Nx.f32([3, 4])) == Nx.f32(3 * scale + 4))

    assert_raise ArgumentError, ~r/:freeze takes/, fn -> jit(&Nx.exp/1, freeze: [1]).(1) end
  end

  test "a compiled function runs in another process, and one with no tensors in its result does too" do
    compiled = Nx.Defn.compile(&draws/1, [Nx.Random.key(1)], compiler: Compiler)

    assert Task.await(Task.async(fn -> compiled.(Nx.Random.key(1)) end)) ==
             compiled.(Nx.Random.key(1))

    assert jit(fn _x -> {} end).(1) == {}
  end

  test "what cannot be compiled raises then, and is named" do
    for {function, options, message} <- [
          {&Nx.acos(Nx.complex(&1, &1)), [], ~r/acos of complex numbers/},
          {&unhandled_hook/1, [hooks: %{seen: & &1}], ~r/the hook :seen/},
          {&Nx.reduce(&1, 0, fn x, y -> Nx.sum(Nx.stack([x, y])) end), [], ~r/sum within/}
        ] do
      assert_raise ArgumentError, message, fn ->
        Nx.Defn.compile(function, [Nx.template({2}, :f32)], [compiler: Compiler] ++ options)
      end
    end
  end

  test "a run that fails or never ends raises" do
    assert_raise RuntimeError, ~r/^invalid input/, fn -> jit(&Nx.quotient/2).(1, 0) end

    assert_raise RuntimeError, ~r/^timeout/, fn ->
      jit(&collatz/2, timeout_ms: 20).(0, reals({4}))
    end
  end

  test "an exported function loads as any model does" do
    [x | weights] = [reals({2, 3, 8}), reals({8, 6}), reals({6}), reals({6})]
    model = Compiler.export(&layer/4, [Nx.to_template(x) | weights], freeze: [1, 2, 3])
    [y] = ok!(CixP1.run(ok!(Graph.load_binary(context(), model)), %{input_0: x}, as: :nx))
    assert y == apply(jit(&layer/4, freeze: [1, 2, 3]), [x | weights])

    assert_raise ArgumentError, ~r/needs cix_p1.Atan2/, fn ->
      Compiler.export(&Nx.atan2/2, [x, x])
    end
  end
end
