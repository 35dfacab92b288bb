'use strict';
// The page's data, as formats/html.c writes it: one or two subjects, such as CPU time and waits.
// The element "about" has an About. The others are lists of numbers, each led by the number of its entries:
// - "sites": for each a label, a file and a line.
// - "stacks-N", for subject N: a task; how many outer frames the stack shares with the one before; how many follow, and
//   their sites; how many counts follow, and for each its bucket, its samples and its weight in steps.
// Stacks come in the order of a walk through their call tree. The first of a process's box shares no frames.

/**
 * @typedef {{host: string, file: string, period: string, notes: string, seconds: number, askedSeconds: number,
 *     samples: number, noiseSamples: number, truncated: string, unnamed: string}} Side
 * @typedef {[name: string, kind: string, image: string]} Label A process has its pid in place of an image.
 * @typedef {{isTime: boolean, isTotal: boolean, hasWaits: boolean, scale: number, rateUnit: string, loadUnit: string,
 *     columnTitle: string, title: string}} Measure
 * @typedef {{begin: number, end: number, seconds: number, from: string, to: string}} Bucket
 * @typedef {[column: number, name: number, boxPid: number, pid: number, serial: number, tid: number, thread: string,
 *     unit: string, container: string, reason: string]} TaskRow
 * @typedef {{filter: string, widening: string, leftOut: string, event: string, isReduced: boolean, measure: Measure,
 *     step: number, sides: Side[], buckets: Bucket[], tasks: TaskRow[]}} Subject
 * @typedef {{subjects: Subject[], labels: Label[], files: string[]}} About
 * @typedef {'unit' | 'container' | 'program' | 'process' | 'thread' | 'reason'} Facet
 * @typedef {Record<Facet, string> & {column: number, label: number, pid: number}} Task A facet is "" if not known.
 */

/**
 * @param {string} id
 * @returns {any}
 */
function readData(id)
{
	return JSON.parse(element(id).textContent ?? '');
}

class Profile
{
	constructor()
	{
		const about = /** @type {About} */ (readData('about')), sites = Int32Array.from(readData('sites'));
		const column = (/** @type {number} */ i) =>
			new Int32Array(sites[0]).map((_, n) => sites[1 + 3 * n + i]);
		this.subjects = about.subjects;
		this.labels = about.labels;
		this.files = about.files;
		this.siteLabel = column(0);
		this.siteFile = column(1);
		this.siteLine = column(2);
		/** @type {Map<string, number>} The labels of the processes that have boxes of their own. */
		this.boxLabels = new Map();
		this.tasks = this.subjects.map(subject => this.readTasks(subject));
		/** @type {Tree[]} */
		this.trees = [];
	}

	/**
	 * @param {number} name A label.
	 * @param {number} pid
	 * @returns {number}
	 */
	boxLabel(name, pid)
	{
		const key = `${name} ${pid}`;
		const label = this.boxLabels.get(key) ?? this.labels.push([ this.labels[name][0], 'p', '' ]) - 1;
		this.boxLabels.set(key, label);
		return label;
	}

	/**
	 * @param {Subject} subject
	 * @returns {Task[]}
	 */
	readTasks(subject)
	{
		/** @type {Map<string, number[]>} The processes that have had one name and pid. */
		const serials = new Map();
		return subject.tasks.map(
			([ column, name, boxPid, pid, serial, tid, thread, unit, container, reason ]) => {
				const program = this.labels[name][0], title = `${program} [${pid}]`;
				const namesakes = serials.get(title) ?? [];
				if (!namesakes.includes(serial) && subject.sides.length === 1)
					serials.set(title, [...namesakes, serial ]);
				const rank = serials.get(title)?.indexOf(serial) ?? 0;
				return {
					column,
					label : boxPid ? this.boxLabel(name, boxPid) : name,
					pid,
					unit,
					container,
					program,
					process : pid ? title + (rank > 0 ? ` #${rank + 1}` : '') : '',
					thread : tid ? `${thread || program} [${tid}]` : '',
					reason : reason || (subject.event === 'wall' ? 'running' : ''),
				};
			});
	}

	/**
	 * A subject's stacks are read when it is first shown.
	 * @param {number} index
	 * @returns {Tree}
	 */
	tree(index)
	{
		this.trees[index] = this.trees[index] ?? new Tree(this, this.subjects[index], this.tasks[index],
								  readData(`stacks-${index}`));
		return this.trees[index];
	}
}
