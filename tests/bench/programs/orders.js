// Parses, sums and compresses batches of orders from the event loop, for the given number of seconds.
"use strict";

const zlib = require("zlib");
const gzip = require("util").promisify(zlib.gzip);

const WORDS = "red green small large steel wooden chair table lamp shelf".split(" ");
const below = limit => Math.floor(Math.random() * limit);
const times = (length, make) => Array.from({ length }, make);

function makeOrder()
{
	const note = times(8, () => WORDS[below(WORDS.length)]).join(" ");
	return { customer : `customer-${below(200)}`, note, prices : times(5, () => below(10000)) };
}

function summarize(orders)
{
	const totals = new Map();
	const add = (key, value) => totals.set(key, (totals.get(key) ?? 0) + value);
	for (const order of orders) {
		add(order.customer.replace(/-(\d+)$/, (_, id) => id.padStart(6, "0")),
		    order.prices.reduce((a, b) => a + b));
		order.note.match(/\b[a-z]{5,}\b/g)?.forEach(word => add(word, 1));
	}
	return [...totals ]
		.sort((a, b) => b[1] - a[1])
		.map(([ key, total ]) => `${key} ${total.toFixed(2)}`)
		.join("\n");
}

async function main(seconds)
{
	const deadline = Date.now() + seconds * 1000;
	// Batches that outlive a few scavenges give the old generation's collector work too.
	const recent = [];
	for (let round = 0; Date.now() < deadline; round++) {
		const orders = JSON.parse(JSON.stringify(times(1000, makeOrder)));
		recent[round % 50] = orders;
		zlib.gunzipSync(await gzip(summarize(orders)));
	}
}

main(Number(process.argv[2]));
