"""Runs a page's Python blocks in one namespace: driver.py END PAGE SOURCE..."""

import ast
import asyncio
import sys

if __name__ == "__main__":
    end, page, *sources = sys.argv[1:]
    namespace = {"__name__": "__main__"}
    with asyncio.Runner() as loop:
        for source in sources:
            code = compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if coroutine := eval(code, namespace):
                loop.run(coroutine)
            print(end)
