<?php

// Functions whose true stacks are known. Each line of the input names one, and the CPU seconds to repeat it for.

namespace Shop;

function spin(int $n): int
{
    $sum = 0;
    for ($i = 0; $i < $n; $i++) {
        $sum = ($sum * 31 + $i) % 1000003;
    }
    return $sum;
}

function compute(): void
{
    spin(20000);
}

class Cart
{
    public function total(int $size): int
    {
        return spin(3 * $size) + 1;
    }

    public static function tax(int $size): int
    {
        return spin($size) + 1;
    }

    public function discount(): callable
    {
        return fn (): int => spin(20000) + 1; // the closure
    }

    public function __get(string $name): int
    {
        return spin(20000) + 1;
    }
}

class Receipt
{
    public function __destruct()
    {
        spin(20000);
    }
}

// A turn of a fixed length can keep step with the samples.
function shares(): void
{
    $size = mt_rand(5000, 15000);
    (new Cart())->total($size);
    Cart::tax($size);
}

// Nothing here makes the evaluator write down where it is.
function lines(): void
{
    for ($round = 0, $a = 1, $b = 1; $round < 5000; $round++) {
        $a = (((($a * 3 + 1) * 5 + 2) * 7 + 3) * 9 + 4) * 11 + $round & 0xffff; // the heavy line
        $b = ($b * 3 + 1) * 5 & 0xffff; // the light line
    }
}

function closure(): void
{
    (new Cart())->discount()();
}

function magic(): int
{
    return (new Cart())->missing;
}

function destruct(): void
{
    new Receipt();
}

function produce(): \Generator
{
    for ($i = 0; $i < 5; $i++) {
        yield spin(4000);
    }
}

function consume(): void
{
    foreach (produce() as $ignored) {
    }
}

function delegate(): \Generator
{
    yield from produce();
}

function delegate_twice(): \Generator
{
    yield from delegate();
}

function delegation(): void
{
    iterator_to_array(delegate());
    iterator_to_array(delegate_twice());
}

function handle_warning(): bool
{
    return spin(20000) >= 0;
}

// The compiler has moved the evaluator's code for this out of the way.
function warning(array $empty = [])
{
    set_error_handler('Shop\handle_warning');
    $sum = $undefined + $empty[3];
    restore_error_handler();
}

function in_fiber(): void
{
    spin(10000);
    \Fiber::suspend();
    spin(10000);
}

function fibers(): void
{
    $fiber = new \Fiber('Shop\in_fiber');
    $fiber->start();
    $fiber->resume();
}

function compare($a, $b): int
{
    spin(3000);
    return 0;
}

function callback(): void
{
    static $libc;
    $libc ??= \FFI::cdef('void qsort(void *, size_t, size_t, int (*)(const void *, const void *));', 'libc.so.6');
    $libc->qsort($libc->new('int[200]'), 200, 4, 'Shop\compare');
}

function first_key(int $x): int
{
    return $x + 1;
}

function second_key(int $x): int
{
    return $x + 2;
}

function first_values(): \Generator
{
    for ($i = 0; $i < 20; $i++) {
        yield $i;
    }
}

function map_by_first(): void
{
    array_map('Shop\first_key', iterator_to_array(first_values()));
}

function map_by_second(): void
{
    array_map('Shop\second_key', range(0, 20));
}

function keys(): void
{
    for ($i = 0; $i < 100; $i++) {
        map_by_first();
        map_by_second();
    }
}

function hashing(): void
{
    md5(str_repeat('x', 100000)); // the builtin's line
}

function recurse(int $depth): int
{
    return ($depth === 0 ? spin(20000) : recurse($depth - 1)) + 1;
}

function deep(): void
{
    recurse(40);
}

function too_deep(): void
{
    recurse(600);
}

for ($n = 0; $n < 10; $n++) {
    eval("namespace Shop; function callee_$n() { return spin(2000) + 1; }");
}

// The class, the name and the line each tell which function is called. PHP frees no function that has a name.
function churn(): void
{
    $n = mt_rand(0, 9);
    $made = eval(str_repeat("\n", $n) . "namespace Made$n; return function () { \\Shop\\callee_$n(); };");
    repeat($made, mt_rand(0, 999) < 3 ? 0.15 : 0.0003);
}

// The children stay, so that their own functions can be read however late.
function fork(): void
{
    for ($n = 0; $n < 2; $n++) {
        if (pcntl_fork() === 0) {
            eval("function only_in_child_$n() { Shop\\callee_$n(); }");
            repeat("only_in_child_$n", 0.6);
            posix_kill(getmypid(), SIGSTOP);
        }
    }
    pcntl_wait($status, WUNTRACED);
    pcntl_wait($status, WUNTRACED);
}

function cpu_seconds(): float
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function repeat(callable $function, float $seconds): void
{
    $end = cpu_seconds() + $seconds;
    do {
        $function();
    } while (cpu_seconds() < $end);
}

function main(): void
{
    repeat('Shop\compute', 0.1);
    for (echo_ready(); fscanf(STDIN, '%s %f', $name, $seconds) === 2; echo_ready()) {
        repeat("Shop\\$name", $seconds);
    }
}

function echo_ready(): void
{
    echo "0\n";
}

main();
