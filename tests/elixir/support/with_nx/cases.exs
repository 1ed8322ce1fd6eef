defmodule CixP1.NxCases do
  @moduledoc "Functions for the compiler, with their arguments. Nx's own evaluator gives the right results."

  import Nx.Defn

  defn collatz(n, table) do
    {_n, steps, _table, total} =
      while {n, steps = 0, table, total = 0.0}, n != 1 do
        next = if rem(n, 2) == 0, do: div(n, 2), else: 3 * n + 1
        {next, steps + 1, table, total + table[rem(n, 4)]}
      end

    {steps, total}
  end

  defn guarded(a, b) do
    shared = a * 2

    cond do
      b == 0 -> {shared, -1}
      b < 0 -> {Nx.quotient(shared, b), 1}
      true -> {Nx.remainder(shared, b), b}
    end
  end

  defn guarded_twice(x, i) do
    {value, gradient} =
      value_and_grad(x, fn x -> if i < 3, do: Nx.take(x, i) ** 2, else: Nx.sum(x) end)

    {value, gradient}
  end

  defn loop_after_product(x) do
    {sum, _square} =
      while({sum = Nx.sum(x), square = Nx.dot(x, x)}, i <- 0..2, do: {sum + square[i][i], square})

    sum
  end

  defn nested_loops(x) do
    while x, i <- 0..2 do
      {x, _i} =
        while(
          {x, i},
          j <- 0..1,
          do: {Nx.put_slice(x, [i, j], Nx.reshape(x[i][j + 1] * 2, {1, 1})), i}
        )

      x
    end
  end

  defn layer(x, w, b, gain) do
    y = Nx.max(Nx.dot(x, w) + b, 0)
    centred = y - Nx.mean(y, axes: [-1], keep_axes: true)
    normal = gain * Nx.rsqrt(Nx.variance(y, axes: [-1], keep_axes: true) + 1.0e-3) * centred + b
    powers = Nx.exp(normal - Nx.reduce_max(normal, axes: [-1], keep_axes: true))
    powers / Nx.sum(powers, axes: [-1], keep_axes: true)
  end

  defn image_gradients(x, kernel) do
    grad({x, kernel}, fn {x, kernel} ->
      Nx.conv(x, kernel, strides: 2, padding: :same)
      |> Nx.tanh()
      |> Nx.window_max({1, 1, 2, 2}, padding: :same)
      |> Nx.pow(2)
      |> Nx.sum()
    end)
  end

  defn draws(key) do
    {uniform, key} = Nx.Random.uniform(key, shape: {3})
    {normal, key} = Nx.Random.normal(key, shape: {3})
    {whole, key} = Nx.Random.randint(key, -5, 90, shape: {3})
    {uniform, normal, whole, key}
  end

  defn(unhandled_hook(x), do: hook(x + 1, :seen) * 2)

  def reals(shape, type \\ :f32),
    do:
      shape
      |> Nx.iota(type: :f64)
      |> Nx.multiply(1.7)
      |> Nx.add(0.3)
      |> Nx.sin()
      |> Nx.as_type(type)

  def wholes(shape, type),
    do:
      shape
      |> Nx.iota(type: :s64)
      |> Nx.pow(3)
      |> Nx.multiply(-2_654_435_761)
      |> Nx.add(77)
      |> Nx.as_type(type)

  def all, do: control() ++ by_type() ++ numbers() ++ movement() ++ layers()

  defp control do
    [
      {"while and if", &collatz/2, [Nx.s32(27), reals({4})]},
      {"a branch that is not taken does not divide", &guarded/2, [Nx.s32([7, -9]), Nx.s32(0)]},
      {"the last branch", &guarded/2, [Nx.s32([7, -9]), Nx.s32(4)]},
      {"two branches guard the same index", &guarded_twice/2, [reals({3}), Nx.s32(7)]},
      {"a product before a loop", &loop_after_product/1, [reals({3, 3})]},
      {"nested loops", &nested_loops/1, [reals({3, 3})]},
      {"random numbers", &draws/1, [Nx.Random.key(7)]},
      {"a hook that nobody handles", &unhandled_hook/1, [reals({2})]},
      {"containers", &%{sum: Nx.add(&1.a, elem(&1.b, 0)), same: {&1.a, &1.a}, number: 3},
       [%{a: reals({2}), b: {Nx.u8(1), Nx.u8(2)}}]},
      {"vectorized axes",
       &{Nx.dot(&1, &2), guarded(&1, Nx.subtract(Nx.multiply(Nx.argmax(&2), 2), 1))},
       [Nx.vectorize(wholes({2, 3}, :s16), :a), Nx.vectorize(wholes({4, 3}, :s8), :b)]},
      {"reduce",
       &{Nx.reduce(&1, 1, [axes: [0, 2]], fn x, sum -> Nx.subtract(x, Nx.divide(sum, 2)) end),
        Nx.window_reduce(&1, 0, {1, 2, 2}, fn x, y -> Nx.max(x, y) end)}, [reals({2, 3, 2})]}
    ]
  end

  defp by_type do
    integers =
      for type <- ~w(u2 s4 u8 s8 u16 s16 u32 s32 u64 s64)a do
        {"integers in #{type}",
         &{Nx.multiply(&1, &1), Nx.negate(&1), Nx.dot(&1, [1], &1, [1]), Nx.left_shift(&1, &2),
          Nx.right_shift(&1, &2), Nx.sum(&1, axes: [0]), Nx.reduce_max(&1),
          Nx.argmin(&1, axis: 1, tie_break: :high),
          Nx.argsort(&1, axis: 1, direction: :desc, stable: true),
          Nx.window_min(&1, {2, 2}, padding: :same), Nx.cumulative_sum(&1, axis: 1),
          Nx.as_type(&1, :s8), Nx.less(&1, Nx.reverse(&1))},
         [wholes({3, 4}, type), Nx.tensor([0, 1, 1, 0], type: type)]}
      end

    floats =
      for type <- ~w(f16 bf16 f32 f64)a do
        {"floats in #{type}",
         &{Nx.subtract(Nx.add(Nx.abs(&1), &2), &2), Nx.dot(&1, [0], &1, [0]), Nx.exp(&1),
          Nx.atan2(&1, Nx.negate(&1)), Nx.sort(&1, axis: 1),
          Nx.window_sum(&1, {1, 3},
            strides: [2, 1],
            window_dilations: [1, 2],
            padding: [{0, 0}, {2, 1}]
          ), Nx.cbrt(&1), Nx.erfc(Nx.multiply(&1, 5))},
         [reals({3, 4}, type), Nx.tensor(4096, type: type)]}
      end

    integers ++ floats
  end

  defp numbers do
    odd = Nx.f32([2.5, -2.5, 0.5, 300.0, -1.5, 5.0e9, :nan, :infinity, :neg_infinity])

    [
      {"casts",
       &{Nx.as_type(&1, :u8), Nx.as_type(&1, :s16), Nx.as_type(&1, :u64), Nx.as_type(&1, :bf16),
        Nx.bitcast(&1[0..5], :u32)}, [odd]},
      {"narrow floats", &{Nx.as_type(&1, :bf16), Nx.as_type(&1, :f8), Nx.as_type(&1, :f16)},
       [Nx.f32([1.0078, -2.7182, 1.376, 1.0e-4, 500.0, 65519.0, :nan, :neg_infinity])]},
      {"rounding", &{Nx.round(&1), Nx.floor(&1), Nx.remainder(&1, 2), Nx.clip(&1, -1, 1)},
       [odd[0..5]]},
      {"NaN",
       &{Nx.argmax(&1), Nx.argmin(&1), Nx.reduce_min(&1), Nx.max(&1, 0), Nx.sort(&1),
        Nx.is_nan(&1), Nx.not_equal(&1, &1), Nx.all(&1)}, [odd]},
      {"u64 beside signed numbers",
       &{Nx.greater(&1, &2), Nx.less_equal(&2, &1), Nx.equal(&1, &2), Nx.less(&1, 1)},
       [Nx.u64([2 ** 64 - 1, 0, 5, 2 ** 63]), Nx.s64([-1, -3, 5, 7])]},
      {"near zero", &{Nx.divide(Nx.expm1(&1), &1), Nx.divide(Nx.log1p(&1), &1)},
       [Nx.f32([1.0e-8, -3.0e-7, 0.01, -0.9, 20])]},
      {"Fourier in f64",
       &{Nx.fft(&1, length: 7), Nx.ifft(Nx.fft(&1, axis: 0), axis: 0, length: 2)},
       [reals({3, 5}, :f64)]},
      {"bits", &{Nx.population_count(&1), Nx.count_leading_zeros(&1), Nx.bitwise_not(&1)},
       [Nx.s16([0, 1, -1, 300, -32_768])]},
      {"mixed types",
       &{Nx.add(&1, &2), Nx.greater(&1, &2), Nx.divide(&1, &2), Nx.select(&1, &1, &2),
        Nx.concatenate([Nx.equal(&1, 0), &2])}, [Nx.u8([200, 0, 3]), Nx.s8([-100, 5, 3])]},
      {"complex numbers",
       &{Nx.fft(&1, length: 6), Nx.abs(&1), Nx.divide(Nx.exp(&1), &1),
        Nx.dot(&1, Nx.conjugate(&1)), Nx.sqrt(&1)},
       [Nx.complex(reals({4}), Nx.f32([1, -2, 0.5, 0]))]},
      {"linear systems",
       &{Nx.LinAlg.solve(&1, &2), Nx.LinAlg.determinant(&1),
        Nx.LinAlg.triangular_solve(&1, &2, lower: false)},
       [Nx.add(reals({4, 4}), Nx.multiply(Nx.eye(4), 3)), reals({4, 2})]}
    ]
  end

  defp movement do
    x = reals({3, 4, 2})

    [
      {"pads",
       &{Nx.pad(&1, &2, [{1, -1, 0}, {0, 2, 1}, {-1, 1, 2}]), Nx.reverse(&1, axes: [0, 2])},
       [x, Nx.f32(9)]},
      {"slices whose starts are clamped",
       &{Nx.slice(&1, [&2, 1, &3], [2, 3, 1], strides: [1, 2, 1]),
        Nx.put_slice(&1, [&2, &3, 0], &1[[0..1, 0..0]]),
        Nx.put_slice(&1, [1, 9, 1], Nx.iota({1, 2, 1}))}, [x, Nx.s32(5), Nx.s64(-2)]},
      {"indices",
       &{Nx.take(&1, &2, axis: 1), Nx.gather(&1, &2, axes: [0, 2]),
        Nx.indexed_add(&1, &2, Nx.iota({3, 4}), axes: [0, 2]),
        Nx.indexed_put(&1, &2, Nx.iota({3, 2}), axes: [0, 1]), Nx.top_k(&1, k: 1)},
       [x, Nx.s32([[2, 1], [0, 0], [2, 1]])]}
    ]
  end

  defp layers do
    options = [
      feature_group_size: 2,
      input_dilation: [2, 1],
      kernel_dilation: [1, 2],
      padding: [{1, -1}, {2, 0}],
      output_permutation: [0, 3, 1, 2]
    ]

    [
      {"a layer", &layer/4, [reals({2, 3, 8}), reals({8, 6}), reals({6}), reals({6})]},
      {"gradients of a convolution and a pool", &image_gradients/2,
       [reals({2, 2, 5, 6}), reals({3, 2, 3, 3})]},
      {"long windows",
       &{Nx.window_sum(&1, {1, 20}), Nx.window_product(Nx.as_type(&1, :f64), {2, 3}, strides: 2),
        Nx.window_min(&1, {2, 17}, window_dilations: [1, 2], strides: [1, 3])}, [reals({3, 40})]},
      {"batched products", &Nx.dot(&1, [3, 1], [0], &2, [1, 2], [0]),
       [reals({2, 3, 4, 5}), reals({2, 5, 3, 2})]}
    ] ++
      for type <- [:f32, :f64] do
        {"convolutions in #{type}",
         &{Nx.conv(&1, &2, options),
          Nx.conv(&1[[.., 0..1]], &2, batch_group_size: 2, strides: [2, 1])},
         [reals({2, 4, 4, 5}, type), reals({6, 2, 2, 2}, type)]}
      end
  end

  def leaves(containers), do: Nx.Defn.Composite.flatten_list(containers)

  def bytes(containers),
    do: for(tensor <- leaves(containers), do: tensor |> Nx.devectorize() |> Nx.to_binary())
end
