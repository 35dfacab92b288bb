"""Usage: threads.py SECONDS. Keeps two threads busy in turn. It needs no more than Debian's minimal Python has."""

import sys
import threading
import time


def spin(item):
    for _ in range(1000):
        pass
    return item


class Cart:
    def total(self):
        sorted(range(5), key=spin)


def repeat():
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        Cart().total()


repeat()
threading.Thread(target=repeat).start()
