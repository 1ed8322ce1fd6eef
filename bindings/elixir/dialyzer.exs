# Runs Dialyzer over the application: mix run bindings/elixir/dialyzer.exs
#
# The table of known functions holds only the modules that ours call or take types from. That takes
# seconds to build, where all of Erlang and Elixir take minutes.

beams = Path.wildcard(Path.join(Mix.Project.compile_path(), "*.beam"))
ours = Application.spec(:cix_p1_tpu, :modules)

called =
  for beam <- beams,
      {:ok, {_module, imports: imports}} = :beam_lib.chunks(to_charlist(beam), [:imports]),
      {module, _function, _arity} <- imports,
      do: module

typed = [
  :elixir,
  Application,
  Enumerable,
  Inspect,
  Inspect.Opts,
  IO,
  IO.ANSI,
  Macro,
  Path,
  String
]

known = Enum.uniq(typed ++ called) -- ours
known_beams = for module <- Enum.sort(known), do: elem(:code.get_object_code(module), 2)

name = "dialyzer-#{:erlang.phash2({known_beams, System.version()})}.plt"
plt = to_charlist(Path.join(Mix.Project.build_path(), name))

Code.append_path(Path.join(:code.lib_dir(:dialyzer), "ebin"))

unless File.exists?(plt) do
  :dialyzer.run(analysis_type: :plt_build, output_plt: plt, files: known_beams)
end

warnings =
  :dialyzer.run(
    init_plt: plt,
    check_plt: false,
    files: Enum.map(beams, &to_charlist/1),
    warnings: [:error_handling, :unmatched_returns, :unknown]
  )

Enum.each(warnings, &IO.puts(:dialyzer.format_warning(&1, filename_opt: :fullpath)))
if warnings != [], do: Mix.raise("Dialyzer found #{length(warnings)} problems")
IO.puts("Dialyzer found no problems in #{length(beams)} modules")
