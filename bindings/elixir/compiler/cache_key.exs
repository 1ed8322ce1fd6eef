defmodule CixP1.Build.CacheKey do
  @moduledoc false
  # Names what a configured folder would build, wherever the project is. It is taken from what CMake
  # has found, so that a toolchain file or a newly installed HDF5 counts as a flag does.

  alias CixP1.Build.{CMake, Files}

  # Compilers read these, and no command shows them.
  @search_paths ~w(CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH)

  @doc """
  Gives `nil` for a build that is not to be shared: with `NPU_PREFIX` only the NIF compiles,
  `-march=native` suits one CPU, and Xcode's commands cannot be read.
  """
  @spec compute() :: String.t() | nil
  def compute do
    commands = if CMake.prefix(), do: [], else: commands()

    if commands != [] and not Enum.any?(commands, &(&1 =~ ~r/ -m\w+=native\b/)) do
      tools = {compiler_versions(), Enum.map(@search_paths, &System.get_env/1)}
      dependencies = dependencies() |> Enum.map(&Files.content_digest/1) |> :lists.usort()
      Files.digest({Files.source_digest(), commands, tools, dependencies})
    end
  end

  # Those of the compilers, and those of the linker as Make or Ninja has them.
  defp commands do
    compile = scan("compile_commands.json", ~r/"command": (.*)/)
    link = scan("**/link.txt", ~r/(.+)/) ++ scan("build.ninja", ~r/^  (LINK_.*)/m)
    {folder, root} = {CMake.folder(), Files.root()}

    for [command] <- compile ++ link,
        do: command |> String.replace(folder, "BUILD") |> String.replace(root, "SOURCE")
  end

  # The program that CMake calls may be a wrapper, which stays the same through an upgrade.
  defp compiler_versions do
    setting = ~r/^set\(CMAKE_\w+_COMPILER "(.*)"\)\nset\(CMAKE_\w+_COMPILER_ARG1 "(.*)"\)/m

    for [program, args] <- scan("CMakeFiles/*/CMake*Compiler.cmake", setting),
        File.exists?(program),
        do: System.cmd(program, OptionParser.split(args) ++ ["--version"], env: [{"LC_ALL", "C"}])
  end

  # The tools and libraries that CMake has found, and the headers that are not the compiler's.
  defp dependencies do
    found = scan("CMakeCache.txt", ~r"^\w+:(?:FILEPATH|STRING|UNINITIALIZED)=(/.*)"m)

    Enum.filter(List.flatten(found), &File.regular?/1) ++
      Files.find(CMake.folder(), ["staged/**"]) ++
      Files.find(CMake.erts_headers(), ["erl_nif*.h"])
  end

  defp scan(pattern, regex) do
    for path <- Files.find(CMake.folder(), [pattern]),
        [_match | groups] <- Regex.scan(regex, File.read!(path)),
        do: groups
  end
end
