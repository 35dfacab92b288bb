// Usage: shop.js PORT. A small service, as people write them: a template, JSON, and some logic of its own.
const http = require("http");

class Item
{
	constructor(name, cents, count)
	{
		Object.assign(this, { name, cents, count });
	}

	gross()
	{
		return (this.cents * this.count * 0.0119).toFixed(2);
	}
}

function checkStock(items)
{
	const n = items.length;
	return n > 0; // the check
}

function loadItems()
{
	return Array.from({ length : 40 }, (_, i) => new Item(`item number ${i}`, i * 7919 % 10000, 1 + i % 8));
}

function cart(request, response)
{
	const items = loadItems().sort((a, b) => a.cents - b.cents);
	const page = items.map(item => `<li>${item.name.toUpperCase()}: ${item.gross()}</li>`).join("");
	response.end(JSON.stringify({ page, items, inStock : checkStock(items) }));
}

http.createServer(cart).listen(Number(process.argv[2]), "127.0.0.1");
