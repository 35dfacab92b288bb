"""Usage: shapes.py. Each line of input names a function to repeat, and for how many seconds of CPU time.
It prints a number when it is ready for the next. Until the first, it keeps busy for a moment, so as to be noticed."""

import asyncio
import ctypes
import gc
import os
import random
import sys
import threading
import time
import zlib


def spin(n):
    total = 0
    for i in range(n):
        total += i * i
    return total


class Cart:
    size = 2000

    def total(self):
        return spin(3 * self.size)  # the call in total

    def tax(self):
        return spin(self.size)


def shares(choose=random.Random(1)):
    """A turn of a fixed length can keep step with the samples."""
    cart = Cart()
    cart.size = 1000 + int(2000 * choose.random())
    cart.total()
    cart.tax()


def lines(choose=random.Random(1)):
    n = choose.randrange(5000, 15000)
    sum(range(3 * n))  # the heavy line
    sum(range(n))  # the light line


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    spin(500)
    return 0


def callback(libc=ctypes.CDLL(None), items=(ctypes.c_int * 16)()):
    libc.qsort(items, len(items), 4, compare)


def first_key(item):
    return item


def second_key(item):
    return -item


def sort_by_first(items):
    return sorted(items, key=first_key)


def sort_by_second(items):
    return sorted(items, key=second_key)


def keys(items=list(range(200))):
    """The evaluator is entered and left all the time."""
    for _ in range(20):
        sort_by_first(items)
        sort_by_second(items)


def compress(data=random.Random(1).randbytes(200000)):
    zlib.compress(data)


def compute():
    spin(50000)


def threads():
    workers = [threading.Thread(target=repeat, args=(work, 0.2, time.thread_time)) for work in (compress, compute)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def produce():
    while True:
        yield spin(1000)


def consume(source=produce()):
    next(source)


async def handle():
    await asyncio.sleep(0)
    spin(20000)


async def serve():
    await asyncio.gather(*(handle() for _ in range(20)))


def coroutines():
    asyncio.run(serve())


class Built:
    def __init__(self):
        spin(1000)


def construct():
    for _ in range(20):
        Built()


def größe_計算():
    spin(5000)


def recurse(depth):
    return recurse(depth - 1) if depth else spin(100000)


def deep():
    recurse(40)


def too_deep():
    recurse(900)


def collect(garbage=[[] for _ in range(50000)]):
    gc.collect()


def define(name, file, body):
    scope = dict(globals())
    exec(compile(f"def {name}():\n{body}\n", file, "exec"), scope)
    return scope.pop(name)


def in_child(n):
    # Each child's function gets the same address.
    made = define(f"only_in_child_{n}", "<child>", f"    callee_{n}()")
    repeat(made, 0.7)


def fork():
    for n in range(2):
        if os.fork() == 0:
            in_child(n)
            os._exit(0)
    for _ in range(2):
        os.wait()
    repeat(compute, 0.05)


def become_nobody():
    if os.fork() == 0:
        os.setuid(65534)
        repeat(shares, 0.7)
        os._exit(0)
    os.wait()
    repeat(compute, 0.05)


def execute_as_nobody():
    os.setuid(65534)
    os.execv(sys.executable, sys.orig_argv)


for number in range(10):
    globals()[f"callee_{number}"] = define(f"callee_{number}", "<callee>", "    spin(1000)")


def churn(choose=random.Random(1)):
    """The name, the file and the line each tell which function is called. Some live long enough to be read."""
    n = choose.randrange(10)
    made = define(f"made_{n}", f"<made {n}>", "\n" * n + f"    callee_{n}()")
    repeat(made, 0.15 if choose.random() < 0.003 else 0.0003)


def twins(pair=[define("work", f"/srv/{app}/views.py", "    spin(5000)") for app in ("shop", "blog")]):
    pair[0]()
    pair[0]()
    pair[1]()


def repeat(function, seconds, clock=time.process_time):
    end = clock() + seconds
    while clock() < end:
        function()


def main():
    repeat(compute, 0.1)
    while True:
        print(0, flush=True)
        words = sys.stdin.readline().split()
        if not words:
            return
        repeat(globals()[words[0]], float(words[1]))


main()
