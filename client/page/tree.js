
// A subject's call tree in flat arrays, with its nodes in depth-first order. Its shape is fixed, and its weights are
// those of what the reader has chosen.
// A plain profile has one side, and a comparison two. Pairs are [before, after], and equal for a plain profile.
// Where the periods were widened to whole steps, a pair has two more weights: the part of each side's that is in its
// edges, the steps which lie partly outside the period that was asked for.

/**
 * @typedef {number[]} Pair
 * @typedef {'noise' | 'grew' | 'shrank' | 'undecided'} Verdict
 * @typedef {{label: number, self: Pair, total: Pair}} FunctionRow
 * @typedef {{file: string, line: number, self: Pair, total: Pair}} LineRow
 */

/** The share of a row that the edges may hide while its change is still called noise, as in comparison.c. */
const HIDDEN_SHARE_MAX = 0.05;

class Tree
{
	/**
	 * @param {Profile} profile
	 * @param {Subject} about
	 * @param {Task[]} tasks
	 * @param {number[]} numbers
	 */
	constructor(profile, about, tasks, numbers)
	{
		this.profile = profile;
		this.labels = profile.labels;
		this.about = about;
		this.tasks = tasks;
		this.numbers = numbers;
		this.isDiff = about.sides.length > 1;
		/** By stack: where it begins in the numbers, its innermost node, and its chosen weight. */
		this.stackAt = new Int32Array(numbers[0]);
		this.stackNode = new Int32Array(numbers[0]);
		this.stackWeight = new Float64Array(numbers[0]);
		this.label = new Int32Array(numbers.length);
		this.parent = new Int32Array(numbers.length);

		const count = this.readStacks(), nColumns = about.widening ? 4 : about.sides.length;
		this.label = this.label.subarray(0, count);
		/** The node after the last one below it. */
		this.end = new Int32Array(count);
		for (let node = count - 1; node >= 0; node--) {
			this.end[node] = this.end[node] || node + 1;
			this.end[this.parent[node]] = this.end[this.parent[node]] || this.end[node];
		}
		this.self = Array.from({ length : nColumns }, () => new Float64Array(count));
		this.total = this.self.map(() => new Float64Array(count));
		/** For each member of a pair, its column. */
		this.columns = this.isDiff ? this.self.map((_, column) => column) : [ 0, 0 ];

		/** Of the chosen tasks and time, whatever the zoom. Shares are of this. */
		this.whole = [ 0, 0 ];
		this.seconds = [ 1, 1 ];
		this.sideSamples = [ 0, 0 ];
		/** The chosen tasks' weight in each bucket, and each task's in the chosen time. */
		this.bucketWeights = new Float64Array(about.buckets.length);
		this.taskWeights = new Float64Array(tasks.length);
	}

	/** @returns {number} How many nodes there are. */
	readStacks()
	{
		const { numbers, label, parent } = this, siteLabel = this.profile.siteLabel;
		// Of the latest stack, by depth. The root is at 0 and the process at 1.
		const path = [ 0 ], labels = [ 0 ];
		let count = 1, length = 1;
		for (let stack = 0, at = 1; stack < numbers[0]; stack++) {
			const process = this.tasks[numbers[at]].label, nShared = numbers[at + 1],
			      nNew = numbers[at + 2];
			const newLength = 2 + nShared + nNew, nBoth = Math.min(length, newLength);
			let depth = length > 1 && labels[1] === process ? 2 + nShared : 1;
			labels[1] = process;
			for (let i = 0; i < nNew; i++)
				labels[2 + nShared + i] = siteLabel[numbers[at + 3 + i]];
			// Another line of the same function is the same node.
			while (depth < nBoth && label[path[depth]] === labels[depth])
				depth++;
			for (; depth < newLength; depth++) {
				label[count] = labels[depth];
				parent[count] = path[depth - 1];
				path[depth] = count++;
			}
			length = newLength;
			this.stackAt[stack] = at;
			this.stackNode[stack] = path[length - 1];
			at += 3 + nNew;
			at += 1 + 3 * numbers[at];
		}
		return count;
	}

	/**
	 * Weighs the tree anew, which undoes keep().
	 * @param {boolean[]} isTaskChosen
	 * @param {?boolean[]} isBucketChosen Null for the whole period.
	 */
	choose(isTaskChosen, isBucketChosen)
	{
		const { numbers } = this, { sides, buckets, measure } = this.about, samples = this.self.map(() => 0);
		for (const weights of [...this.self, this.stackWeight, this.bucketWeights, this.taskWeights])
			weights.fill(0);
		for (let stack = 0; stack < this.stackAt.length; stack++) {
			const task = numbers[this.stackAt[stack]], column = this.tasks[task].column;
			const first = this.stackAt[stack] + 4 + numbers[this.stackAt[stack] + 2];
			for (let at = first; at < first + 3 * numbers[first - 1]; at += 3) {
				const bucket = numbers[at], weight = numbers[at + 2];
				if (isTaskChosen[task] && bucket < buckets.length)
					this.bucketWeights[bucket] += weight;
				if (isBucketChosen && !isBucketChosen[bucket])
					continue;
				if (column < sides.length)
					this.taskWeights[task] += weight;
				if (isTaskChosen[task]) {
					this.stackWeight[stack] += weight;
					samples[column] += numbers[at + 1];
				}
			}
			this.self[column][this.stackNode[stack]] += this.stackWeight[stack];
		}
		this.addUp();
		this.whole = this.sum(this.total, [ 0 ]);
		this.sideSamples = samples;
		this.seconds = [ sides[0].seconds, sides[sides.length - 1].seconds ];
		if (isBucketChosen && !measure.isTotal)
			this.seconds.fill(
				buckets.reduce((sum, bucket, i) => sum + (isBucketChosen[i] ? bucket.seconds : 0), 0));
		this.namePids(isTaskChosen);
	}

	/**
	 * Gives each process's box the pid of what is now in it, or the number of those.
	 * @param {boolean[]} isTaskChosen
	 */
	namePids(isTaskChosen)
	{
		/** @type {Map<number, Set<number>>} */
		const pids = new Map();
		this.tasks.forEach(({ label, pid }, task) => {
			if (pid && isTaskChosen[task] && this.taskWeights[task] > 0 && !this.isDiff)
				pids.set(label, (pids.get(label) ?? new Set()).add(pid));
		});
		for (const [label, set] of pids)
			this.labels[label][2] =
				set.size > 1 ? `${formatCount(set.size)} processes` : `pid ${[...set][0]}`;
	}

	addUp()
	{
		const parent = this.parent;
		this.total.forEach((total, column) => {
			total.set(this.self[column]);
			for (let node = total.length - 1; node > 0; node--)
				total[parent[node]] += total[node];
		});
	}

	/**
	 * Leaves only the stacks that end in these nodes. Boxes that were made before are then out of date.
	 * @param {Uint8Array} isKept By node.
	 */
	keep(isKept)
	{
		for (const weights of this.self)
			for (let node = 0; node < weights.length; node++)
				weights[node] *= isKept[node];
		this.stackNode.forEach((node, stack) => this.stackWeight[stack] *= isKept[node]);
		this.addUp();
	}

	/**
	 * @param {number} node
	 * @returns {boolean}
	 */
	hasWeight(node)
	{
		return this.total[0][node] + this.total[this.columns[1]][node] > 0;
	}

	/**
	 * A line's total has what is called from it. In a recursion each line counts once.
	 * @param {number} label
	 * @returns {LineRow[]}
	 */
	lines(label)
	{
		const { numbers, columns } = this, { siteLabel, siteFile, siteLine, files } = this.profile;
		const zeroes = () => columns.map(() => 0), sites = [ 0 ];
		/** @type {Map<number, LineRow & {stack: number}>} */
		const rows = new Map();
		this.stackAt.forEach((at, stack) => {
			const nShared = numbers[at + 1], depth = nShared + numbers[at + 2],
			      weight = this.stackWeight[stack];
			for (let i = nShared; i < depth; i++)
				sites[i] = numbers[at + 3 + i - nShared];
			for (let i = depth - 1; i >= 0 && weight > 0; i--) {
				const site = sites[i];
				if (siteLabel[site] !== label || rows.get(site)?.stack === stack)
					continue;
				const row = rows.get(site) ?? {
					file : files[siteFile[site]],
					line : siteLine[site],
					self : zeroes(),
					total : zeroes(),
					stack
				};
				rows.set(site, row);
				row.stack = stack;
				columns.forEach((column, member) => {
					const part = column === this.tasks[numbers[at]].column ? weight : 0;
					row.total[member] += part;
					row.self[member] += i === depth - 1 ? part : 0;
				});
			}
		});
		return [...rows.values() ];
	}

	/**
	 * @param {Float64Array[]} weights
	 * @param {number[]} nodes
	 * @returns {Pair}
	 */
	sum(weights, nodes)
	{
		return this.columns.map(column => nodes.reduce((sum, node) => sum + weights[column][node], 0));
	}

	/**
	 * Leaves out those below another, so that a recursion counts once.
	 * @param {(label: number) => boolean} isWanted
	 * @param {number[]} tops The nodes to look in and below.
	 * @returns {number[]}
	 */
	outermost(isWanted, tops = [ 0 ])
	{
		const nodes = [];
		for (const top of tops) {
			for (let node = top; node < this.end[top];) {
				const isEmpty = !this.hasWeight(node), isFound = !isEmpty && isWanted(this.label[node]);
				if (isFound)
					nodes.push(node);
				node = isFound || isEmpty ? this.end[node] : node + 1;
			}
		}
		return nodes;
	}

	/** @returns {FunctionRow[]} */
	functions()
	{
		const { columns } = this, zeroes = () => columns.map(() => 0);
		/** @type {FunctionRow[]} */
		const rows = this.labels.map((_, label) => ({ label, self : zeroes(), total : zeroes() }));
		const countedUntil = new Int32Array(rows.length);
		for (let node = 1; node < this.label.length; node++) {
			const row = rows[this.label[node]], isOutermost = node >= countedUntil[row.label];
			for (let i = 0; i < columns.length; i++) {
				row.self[i] += this.self[columns[i]][node];
				if (isOutermost)
					row.total[i] += this.total[columns[i]][node];
			}
			if (isOutermost)
				countedUntil[row.label] = this.end[node];
		}
		return rows.filter(row => row.total[0] + row.total[1] > 0 && this.labels[row.label][1] !== 'p');
	}

	/**
	 * In the measure's rateUnit, such as cores.
	 * @param {Pair} weights
	 * @returns {Pair}
	 */
	rates(weights)
	{
		return this.amounts(weights).map((amount, side) => amount / (this.seconds[side] || 1));
	}

	/**
	 * In seconds, or in events.
	 * @param {Pair} weights
	 * @returns {Pair}
	 */
	amounts(weights)
	{
		const scale = this.about.step / this.about.measure.scale;
		return [ weights[0] * scale, weights[1] * scale ];
	}

	/**
	 * @param {Pair} weights
	 * @param {'samples' | 'noiseSamples'} kind
	 * @returns {number}
	 */
	samples(weights, kind = 'samples')
	{
		return this.about.sides.reduce((n, side, i) => {
			const samples = this.sideSamples[i] * weights[i] / (this.whole[i] || 1);
			return n + samples * side[kind] / (side.samples || 1);
		}, 0);
	}

	/**
	 * The rates of the periods as they were asked for, where the edges make the change smallest and largest.
	 * @param {Pair} weights
	 * @returns {Pair[]}
	 */
	extremes(weights)
	{
		const { sides } = this.about;
		const asked = (/** @type {Pair} */ pair) =>
			this.rates(pair).map((rate, i) => rate * sides[i].seconds / sides[i].askedSeconds);
		const most = asked(weights), least = asked([ 0, 1 ].map(i => Math.max(weights[i] - weights[i + 2], 0)));
		return [ [ most[0], least[1] ], [ least[0], most[1] ] ];
	}

	/**
	 * As in the table that profctl prints: a change stands only if it does at both extremes.
	 * @param {Pair} weights
	 * @returns {Verdict}
	 */
	verdict(weights)
	{
		const { sides, widening } = this.about;
		const rates = this.rates(weights), seconds = sides.map(side => side.seconds);
		const nSamples = this.samples(weights, 'noiseSamples');
		const sampleWeight = (rates[0] * seconds[0] + rates[1] * seconds[1]) / nSamples;
		const verdict = verdictOn(rates, seconds, sampleWeight), asked = sides.map(side => side.askedSeconds);
		if (!widening)
			return verdict;
		const extremes = this.extremes(weights);
		const hidden = extremes.map(([ before, after ]) => Math.abs(after - before - (rates[1] - rates[0])));
		if (verdict === 'noise' && Math.max(...hidden) <= HIDDEN_SHARE_MAX * Math.max(rates[0], rates[1]))
			return verdict;
		if (extremes.some(pair => verdictOn(pair, asked, sampleWeight) !== verdict))
			return 'undecided';
		return verdict;
	}
}

/**
 * Noise is three standard errors of a Poisson process.
 * @param {Pair} rates
 * @param {Pair} seconds
 * @param {number} sampleWeight
 * @returns {Verdict}
 */
function verdictOn([ before, after ], [ first, second ], sampleWeight)
{
	const error = Math.sqrt((before * first + after * second) * sampleWeight / (first * second));
	if (!(error > 0) || Math.abs(after - before) < 3 * error)
		return 'noise';
	return after > before ? 'grew' : 'shrank';
}
