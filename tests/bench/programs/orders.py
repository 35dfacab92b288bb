"""Parses, sums and compresses batches of orders for the given number of seconds."""

import collections
import dataclasses
import json
import random
import re
import sys
import time
import zlib

WORDS = "red green small large steel wooden chair table lamp shelf".split()


@dataclasses.dataclass
class Order:
    customer: str
    note: str
    prices: list


def make_order():
    note = " ".join(random.choices(WORDS, k=8))
    return Order(f"customer-{random.randrange(200)}", note, [random.randrange(10000) for _ in range(5)])


def summarize(orders):
    totals, words = collections.Counter(), collections.Counter()
    for order in sorted(orders, key=lambda order: order.customer):
        totals[order.customer] += sum(price * 1.2 for price in order.prices)
        words.update(re.findall(r"\b[a-z]{5,}\b", order.note))
    return "\n".join(f"{key:<20}{value:12.2f}" for key, value in (totals + words).most_common())


deadline = time.monotonic() + float(sys.argv[1])
while time.monotonic() < deadline:
    text = json.dumps([dataclasses.asdict(make_order()) for _ in range(1000)])
    orders = json.loads(text, object_hook=lambda fields: Order(**fields))
    zlib.compress((text + summarize(orders)).encode())
