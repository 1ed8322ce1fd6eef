defmodule CixP1.TinyProject do
  @moduledoc """
  The real Mix compiler in a project whose native code is one line of C, so that a build takes a
  second. Its program prints a number plus the macro `EXTRA`. While the file `$HOLD` exists, its
  build waits at 77%, between compiling and linking.
  """

  import CixP1.Case

  @unset ~w(MIX_BUILD_PATH MIX_BUILD_ROOT NPU_PREFIX NPU_PRECOMPILED NPU_CMAKE_ARGS CC CFLAGS
            CMAKE_GENERATOR CMAKE_TOOLCHAIN_FILE)

  def create(number \\ 1) do
    folder = Path.join(scratch_folder(), "a project [é]")
    write(folder, "capi/include/npu.h", for(n <- 1..3, do: "#define NPU_VERSION_X #{n}\n"))
    File.cp!(Path.join(root(), "mix.exs"), Path.join(folder, "mix.exs"))
    File.mkdir_p!(Path.join(folder, "bindings/elixir"))

    for path <- ~w(bindings/elixir/compiler.exs bindings/elixir/compiler),
        do: File.cp_r!(Path.join(root(), path), Path.join(folder, path))

    write(folder, "core/hold.sh", ~s(while [ -e "$HOLD" ]; do echo "[ 77%]"; sleep 0.1; done))

    write(folder, "CMakeLists.txt", """
    cmake_minimum_required(VERSION 3.25)
    project(tiny C)
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
    find_library(OPTIONAL_LIBRARY npu_optional)
    add_library(objects OBJECT core/main.c)
    add_custom_target(hold sh core/hold.sh WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    add_executable(program $<TARGET_OBJECTS:objects>)
    add_dependencies(hold objects)
    add_dependencies(program hold)
    install(TARGETS program DESTINATION .)
    """)

    set_number(folder, number)
    folder
  end

  def set_number(folder, number) do
    write(folder, "core/main.c", """
    #include <stdio.h>
    #ifndef EXTRA
    #define EXTRA 0
    #endif
    int main(void) { printf("%d", #{number} + EXTRA); }
    """)
  end

  def write(folder, name, content) do
    path = Path.join(folder, name)
    File.mkdir_p!(Path.dirname(path))
    File.write!(path, content)
    path
  end

  def priv(folder), do: Path.join(folder, "_build/dev/lib/cix_p1_tpu/priv")

  def number(folder) do
    {output, 0} = System.cmd(Path.join(priv(folder), "program"), [])
    String.to_integer(output)
  end

  def mix(folder, args, variables),
    do: System.cmd("mix", args, cd: folder, env: environment(variables), stderr_to_stdout: true)

  def compile(folder, variables, args \\ []) do
    {output, status} = mix(folder, ["compile.npu" | args], variables)
    if status != 0, do: ExUnit.Assertions.flunk(output)
    output
  end

  @doc "Starts to compile, and gives the port."
  def start(folder, variables) do
    env = for {name, value} <- environment(variables), do: {~c"#{name}", !!value && ~c"#{value}"}
    options = [:binary, :exit_status, :stderr_to_stdout, line: 1000, cd: folder, env: env]

    Port.open(
      {:spawn_executable, System.find_executable("mix")},
      [args: ["compile.npu"]] ++ options
    )
  end

  defp environment(variables) do
    @unset
    |> Map.new(&{&1, nil})
    |> Map.put("MIX_ENV", "dev")
    |> Map.merge(Map.new(variables, fn {name, value} -> {"#{name}", value} end))
  end
end
