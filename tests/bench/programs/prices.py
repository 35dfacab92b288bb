"""A Flask service that asks an upstream for prices, one request at a time. /upstream is that server."""

import os
import threading
import time
import urllib.request

import flask

app = flask.Flask(__name__)
cache_lock = threading.Lock()


def fetch_price():
    with urllib.request.urlopen(os.environ["UPSTREAM"], timeout=30) as reply:
        return reply.read()


def cached_price():
    with cache_lock:
        return fetch_price()


@app.get("/")
def product():
    return cached_price()


@app.get("/upstream")
def upstream():
    time.sleep(0.1 if os.path.exists(os.environ["SLOW_FLAG"]) else 0.001)
    return "42"
