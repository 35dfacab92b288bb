// Usage: node many-functions.js. Compiles enough functions for a perf map of over 40 MiB. After a line of input it
// keeps every thousandth of them hot in turn, from the first to the last.
const fs = require("fs");
const zlib = require("zlib");

const text = Buffer.from(Array.from({ length : 20000 }, (_, i) => i * i).join());
const padding = "x".repeat(1500);
const functions = [];

for (let i = 0; i <= 30000; i++) {
	functions.push(new Function(`return function made${i}${padding}(work) { work?.(); }`)());
	functions[i]();
}

function evenWork()
{
	zlib.deflateSync(text);
}
function oddWork()
{
	zlib.deflateSync(text);
}

console.log(0);
fs.readSync(0, Buffer.alloc(1));
for (let i = 0; i < functions.length; i += 1000)
	for (const start = process.cpuUsage(); process.cpuUsage(start).user < 3e4;)
		functions[i](i % 2000 ? oddWork : evenWork);
console.log(0);
fs.readSync(0, Buffer.alloc(1));
