<?php

// A small application, as people write them: Twig, Markdown, JSON, and some logic of its own.

namespace Shop;

require '/usr/share/php/Twig/autoload.php';
require '/usr/share/php/League/CommonMark/autoload.php';

const PAGE = '{% for item in items %}<li>{{ item.name|title }}: {{ item.gross }}</li>{% endfor %}{{ terms }}';
const TERMS = "# Terms\n\nWe ship *within* **two days**. See [details](/terms).\n\n- No returns\n- `No` refunds\n\n";

class Item
{
    public function __construct(public string $name, public int $cents, public int $count)
    {
    }

    public function gross(): string
    {
        return number_format($this->cents * $this->count * 0.0119, 2);
    }
}

function check_stock(array $items): bool
{
    return count($items) > 0; // the check
}

function load_items(int $seed): array
{
    mt_srand($seed);
    return array_map(fn ($i) => new Item("item number $i", mt_rand(0, 9999), mt_rand(1, 8)), range(0, 39));
}

function cart(int $number): string
{
    $items = load_items($number);
    usort($items, fn ($a, $b) => $a->cents <=> $b->cents);
    check_stock($items);
    $twig = new \Twig\Environment(new \Twig\Loader\ArrayLoader(['page' => PAGE]), ['cache' => __DIR__ . '/cache']);
    $terms = (string) (new \League\CommonMark\CommonMarkConverter())->convert(str_repeat(TERMS, 3));
    return json_encode(['page' => $twig->render('page', ['items' => $items, 'terms' => $terms]), 'items' => $items]);
}

echo cart(1);
