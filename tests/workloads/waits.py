"""Threads whose waits are known. Each function is named after its reason."""

import concurrent.futures
import os
import queue
import socket
import subprocess
import sys
import threading
import time

held = threading.Lock()
server = socket.create_server(("127.0.0.1", 0))


def lock_mutex():
    with held:
        pass


def lock_semaphore():
    threading.Semaphore(0).acquire()


def idle_queue():
    queue.Queue().get()


def idle_simple_queue():
    queue.SimpleQueue().get()


def idle_accept():
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(3600)
    listener.accept()


def network_reply():
    socket.create_connection(server.getsockname(), timeout=3600).recv(1)


def other_future():
    concurrent.futures.Future().result()


def sleep_long():
    time.sleep(3600)


def child_process():
    subprocess.run(["sleep", "3600"])


def child_thread():
    start(sleep_long).join()


def spin():
    while True:
        pass


def start(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


if sys.argv[1] == "every":
    held.acquire()
    pool = concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(int).result()
    for each in (lock_mutex, lock_semaphore, idle_queue, idle_simple_queue, idle_accept, network_reply):
        start(each)
    for each in (other_future, child_process, child_thread):
        start(each)
    time.sleep(0.2)
else:
    for _ in range(3):
        start(spin)
print(os.getpid(), flush=True)
sys.stdin.read()
os._exit(0)
