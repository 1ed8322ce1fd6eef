# Holds the lock on the file LOCK until standard input ends. Erlang has no file locks of its own.
file(LOCK "${LOCK}" RESULT_VARIABLE status TIMEOUT 0)
if(status MATCHES "^Timeout")
  message(waiting)
  file(LOCK "${LOCK}")
endif()
message(held)
execute_process(COMMAND cat)
