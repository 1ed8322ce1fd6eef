Code.require_file("support/tiny_project.exs", __DIR__)

defmodule CixP1.BuildCacheTest do
  use CixP1.Case, async: true

  import CixP1.TinyProject

  @moduletag :compiler
  @moduletag :full
  @moduletag timeout: 600_000
  @hit "Using the cached build"
  @miss "Compiling libnpu"

  setup do
    cache = Path.join(scratch_folder(), "not/there/yet")
    %{cache: cache, env: [NPU_CACHE_DIR: cache]}
  end

  for generator <- ["Unix Makefiles", "Ninja"] do
    test "a build with #{generator} shows its progress, and serves a project elsewhere",
         context do
      env = [CMAKE_GENERATOR: unquote(generator)] ++ context.env
      assert compile(create(), env) =~ ~r"Compiling libnpu: \d\d%"

      second = create()
      write(second, "core/.DS_Store", "")
      output = compile(second, env)
      assert output =~ @hit
      refute output =~ @miss
      assert number(second) == 1
      assert compile(second, env) == ""
      assert compile(second, env, ["--force"]) =~ @miss
      assert compile(create(), [LDFLAGS: "-s"] ++ env) =~ @miss
    end
  end

  test "other sources, flags, compilers and libraries make another build", %{env: env} do
    tools = scratch_folder()

    compiler = fn version, extra ->
      script = ~s(#!/bin/sh\n[ "$1" != --version ] || exec echo #{version}\nexec cc #{extra} "$@")
      File.chmod!(write(tools, "real", script), 0o755)
    end

    wrapper = write(tools, "wrapper", ~s(#!/bin/sh\nexec "#{tools}/real" "$@"))
    File.chmod!(wrapper, 0o755)
    env = [CC: wrapper, CMAKE_PREFIX_PATH: tools] ++ env

    built = fn project, more ->
      assert compile(project, more ++ env) =~ @miss
      number(project)
    end

    compiler.(1, "")
    assert built.(create(), []) == 1
    assert built.(create(2), []) == 2
    assert built.(create(), CPPFLAGS: "-DEXTRA=10") == 11
    toolchain = write(tools, "toolchain.cmake", "add_compile_definitions(EXTRA=20)")
    assert built.(create(), CMAKE_TOOLCHAIN_FILE: toolchain) == 21
    compiler.(2, "-DEXTRA=30")
    assert built.(create(), []) == 31
    write(tools, "lib/libnpu_optional.a", "")
    assert built.(create(), []) == 31
    assert compile(create(), env) =~ @hit
  end

  test "builds that may not suit others are not stored", %{cache: cache, env: env} do
    compile(create(), [CFLAGS: "-mtune=native"] ++ env)
    compile(create(), [NPU_PREFIX: scratch_folder()] ++ env)
    assert builds(cache) == []

    # Make misses this change, since the file is older than its object.
    project = create()
    compile(project, env)
    File.touch!(set_number(project, 2), {{2000, 1, 1}, {0, 0, 0}})
    compile(project, env)
    other = create(2)
    compile(other, env)
    assert number(other) == 2
  end

  test "a build whose source changes meanwhile is not stored", %{cache: cache, env: env} do
    project = create()
    {port, hold} = start_and_hold(project, env)
    set_number(project, 2)
    File.rm!(hold)
    assert_receive {^port, {:exit_status, 0}}
    assert builds(cache) == []
  end

  test "builds at the same time compile once", %{env: env} do
    {project, other} = {create(), create()}
    {first, hold} = start_and_hold(project, env)
    waiting = [start(other, env), start(project, [MIX_ENV: "test"] ++ env)]
    for port <- waiting, do: assert_receive({^port, {:data, {:eol, "Waiting for another" <> _}}})
    File.rm!(hold)

    for port <- waiting, do: assert_receive({^port, {:data, {:eol, @hit <> _}}})
    for port <- [first | waiting], do: assert_receive({^port, {:exit_status, 0}})
    assert {number(project), number(other)} == {1, 1}
  end

  test "a killed build leaves no lock and no half-written file in use", %{cache: cache, env: env} do
    project = create()
    {port, _hold} = start_and_hold(project, env)
    {:os_pid, pid} = Port.info(port, :os_pid)
    {_output, 0} = System.shell("kill -KILL #{pid}")
    assert_receive {^port, {:exit_status, 137}}
    assert builds(cache) == []

    [object] = CixP1.Build.Files.find(project, ["_build/**/main.c.o"])
    File.write!(object, "half")
    assert compile(project, env) =~ @miss
    assert number(project) == 1
    assert compile(create(), env) =~ @hit
  end

  test "a failed build shows the compiler's message", %{cache: cache, env: env} do
    assert {output, 1} = mix(create("no_such_name"), ["compile.npu"], env)
    assert output =~ ~r/error.*no_such_name/
    assert builds(cache) == []
  end

  test "a damaged entry is built again", %{cache: cache, env: env} do
    compile(create(), env)
    [path] = builds(cache)
    <<head::binary-size(500), byte, tail::binary>> = File.read!(path)

    for damaged <- [head, <<head::binary, byte + 1, tail::binary>>] do
      File.write!(path, damaged)
      assert compile(create(), env) =~ @miss
    end

    assert compile(create(), env) =~ @hit
  end

  # Permissions would not stop root.
  test "a cache that cannot be written costs only time" do
    project = create()
    output = compile(project, NPU_CACHE_DIR: Path.join(project, "mix.exs/cache"))
    assert output =~ "The build is not cached"
    assert number(project) == 1
  end

  test "the cache is in the user's folder, and keeps the 16 builds that were last used" do
    home = scratch_folder()
    env = [NPU_CACHE_DIR: nil, XDG_CACHE_HOME: nil, HOME: home]
    compile(create(), env)
    [used] = Path.wildcard("#{home}/**/npu/*.build", match_dot: true)
    cache = Path.dirname(used)

    old = fn name, year ->
      tap(write(cache, name, ""), &File.touch!(&1, {{year, 1, 1}, {0, 0, 0}}))
    end

    [oldest | others] =
      for n <- 1..15, do: old.(String.pad_leading("#{n}.build", 38, "0"), 2000 + n)

    abandoned = old.(Path.basename(used) <> ".1.partial", 2000)
    foreign = old.("mine.build", 2000)
    File.touch!(used, {{1999, 1, 1}, {0, 0, 0}})
    assert compile(create(), env) =~ @hit

    compile(create(2), env)
    assert Enum.all?([used, foreign | others], &File.exists?/1)
    refute Enum.any?([oldest, abandoned], &File.exists?/1)
  end

  defp builds(cache), do: Path.wildcard("#{cache}/*.build")

  # Returns once the source is compiled.
  defp start_and_hold(project, env) do
    hold = write(scratch_folder(), "hold", "")
    port = start(project, [HOLD: hold] ++ env)
    assert_receive {^port, {:data, {:eol, "Compiling libnpu: 77%"}}}
    {port, hold}
  end
end
