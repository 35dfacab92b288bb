"""Usage: summary.py JUNIT.XML... Prints the number of retries and a line of totals, and fails if any test did."""

import collections
import sys
import xml.etree.ElementTree as ElementTree

counts = collections.Counter()
for path in sys.argv[1:]:
    for case in ElementTree.parse(path).iter("testcase"):
        outcomes = {child.tag for child in case}
        counts["failed" if outcomes & {"failure", "error"} else "skipped" if "skipped" in outcomes else "passed"] += 1
        counts["retries"] += sum(int(item.get("value")) for item in case.iterfind("*/property[@name='retries']"))
print(f"Retries of a count of samples: {counts['retries']}")
print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
sys.exit(counts["failed"] > 0 or counts["passed"] == 0)
