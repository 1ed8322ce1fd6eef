add_subdirectory(core)
add_subdirectory(noe)
add_subdirectory(c)
add_subdirectory(delegate)
