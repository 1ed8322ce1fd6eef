# Runs a page's Elixir blocks with one binding: elixir driver.exs -- END PAGE SOURCE...

["--", end_of_block, page | sources] = System.argv()
{:ok, _} = Application.ensure_all_started(:cix_p1_tpu)

evaluate = fn statement, {binding, env} ->
  {value, binding, env} = Code.eval_quoted_with_env(statement, binding, env)

  if match?({:error, _}, value) and not match?({:=, _, _}, statement),
    do: raise("#{Macro.to_string(statement)} gave #{inspect(value)}")

  {binding, env}
end

Enum.reduce(sources, {[], Code.env_for_eval(file: page)}, fn source, state ->
  statements =
    case Code.string_to_quoted!(source, file: page) do
      {:__block__, _, statements} -> statements
      statement -> [statement]
    end

  state = Enum.reduce(statements, state, evaluate)
  IO.puts(end_of_block)
  state
end)
