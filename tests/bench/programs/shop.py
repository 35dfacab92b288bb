"""A small Flask application, as people write them: routes, templates, JSON, and some logic of its own."""

import dataclasses
import decimal
import random

import flask

app = flask.Flask(__name__)

PAGE = app.jinja_env.from_string(
    "<ul>{% for item in items %}<li>{{ item.name|title }}: {{ item.gross() }}</li>{% endfor %}</ul>{{ total }}"
)


@dataclasses.dataclass
class Item:
    name: str
    cents: int
    count: int

    def gross(self):
        return (decimal.Decimal(self.cents * self.count) * decimal.Decimal("0.0119")).quantize(decimal.Decimal("0.01"))


def check_stock(items):
    return all(item.count > 0 for item in items)  # the check


def load_items(seed):
    chance = random.Random(seed)
    return [Item(f"item number {i}", chance.randrange(10000), chance.randrange(1, 9)) for i in range(40)]


@app.route("/cart/<int:number>")
def cart(number):
    items = sorted(load_items(number), key=lambda item: item.cents)
    check_stock(items)
    page = flask.render_template(PAGE, items=items, total=sum(item.gross() for item in items))
    return flask.jsonify(page=page, items=[dataclasses.asdict(item) for item in items])
