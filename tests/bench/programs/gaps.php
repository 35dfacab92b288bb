<?php

// Usage: gaps.php DEPTH SECONDS. As gaps.c, below so many PHP frames, each of another method.

namespace Gaps;

function watch(float $seconds): array
{
    $gaps = [];
    $last = hrtime(true);
    for ($end = $last + $seconds * 1e9; $last < $end; $last = $now) {
        $now = hrtime(true);
        if ($now - $last > 2000) {
            $gaps[] = "$last " . ($now - $last) . "\n";
        }
    }
    return $gaps;
}

$callee = '\Gaps\watch';
for ($level = 0; $level < $argv[1]; $level++) {
    $method = "static function handle_$level(\$seconds) { return $callee(\$seconds); }";
    eval("namespace Vendor\\Library\\Component; class Layer$level { $method }");
    $callee = "\\Vendor\\Library\\Component\\Layer$level::handle_$level";
}
$callee(0.5);
echo implode($callee((float) $argv[2]));
