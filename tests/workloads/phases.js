// Usage: node phases.js. Each phase waits for a line of input, and then keeps one function hot for a second.
const fs = require("fs");
const zlib = require("zlib");

const text = Buffer.from(Array.from({ length : 20000 }, (_, i) => i * i).join());

function earlyCompress()
{
	return zlib.deflateSync(text).length;
}

function lateSum()
{
	let sum = 0;
	for (let i = 0; i < 1e6; i++)
		sum = (sum + i * i) % 1009;
	return sum;
}

// A generated function calls the helper of its own parity, so that a name from a reused address shows.
function evenHelper(n)
{
	return zlib.deflateSync(text.subarray(0, 2000 + n % 7)).length;
}
function oddHelper(n)
{
	return zlib.inflateSync(zlib.deflateSync(text.subarray(0, 1000 + n % 7))).length;
}

let serial = 0;

function generate()
{
	const parity = ++serial % 2 ? "odd" : "even";
	const source = `return function ${parity}Made${serial}() { for (let i = 0; i < 100; i++) helper(${serial}); }`;
	new Function("helper", source)(serial % 2 ? oddHelper : evenHelper)();
	if (serial % 10 === 0)
		global.gc?.();
}

for (const work of [earlyCompress, lateSum, generate]) {
	console.log(0);
	if (fs.readSync(0, Buffer.alloc(1)) === 0)
		break;
	for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1e6;)
		work();
}
