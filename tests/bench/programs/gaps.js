// Usage: node gaps.js DEPTH SECONDS. As gaps.c, under so many frames of JavaScript.
const GAP_MIN_NS = 1000;

function watch(seconds)
{
	const gaps = [];
	let last = performance.now() * 1e6;
	for (const end = last + seconds * 1e9; last < end;) {
		const now = performance.now() * 1e6;
		if (now - last > GAP_MIN_NS)
			gaps.push(last, now - last);
		last = now;
	}
	return gaps;
}

function descend(depth, seconds)
{
	return depth > 0 ? descend(depth - 1, seconds).slice() : watch(seconds);
}

const gaps = descend(Number(process.argv[2]), Number(process.argv[3]));
for (let i = 0; i < gaps.length; i += 2)
	console.log(`${Math.round(gaps[i])} ${Math.round(gaps[i + 1])}`);
