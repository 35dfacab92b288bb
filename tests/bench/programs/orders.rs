//! Formats, parses and ranks batches of orders on several threads, for the given number of seconds.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

fn make_batch(seed: &mut u64) -> String {
    let mut next = |limit: u64| {
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        (*seed >> 33) % limit
    };
    (0..2000)
        .map(|_| format!("customer-{},{:.2}\n", next(500), next(9999) as f64 / 7.0))
        .collect()
}

fn rank(batch: &str) -> Vec<(String, f64)> {
    let mut prices: HashMap<String, Vec<f64>> = HashMap::new();
    for (customer, price) in batch.lines().filter_map(|line| line.split_once(',')) {
        let list = prices.entry(customer.to_uppercase()).or_default();
        list.push(price.parse().unwrap());
    }
    let mut totals: Vec<(String, f64)> = prices
        .into_iter()
        .map(|(customer, list)| (customer, list.iter().sum()))
        .collect();
    totals.sort_by(|a, b| b.1.total_cmp(&a.1));
    totals
}

fn main() {
    let seconds = std::env::args().nth(1).unwrap().parse().unwrap();
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    let (sender, rankings) = mpsc::sync_channel(4);
    for mut seed in 0..3 {
        let sender = sender.clone();
        thread::spawn(move || {
            while Instant::now() < deadline {
                sender.send(rank(&make_batch(&mut seed))).unwrap();
            }
        });
    }
    drop(sender);
    let mut totals = BTreeMap::new();
    for (customer, total) in rankings.into_iter().flatten() {
        *totals.entry(customer).or_insert(0.0) += total;
    }
    println!("{:?}", totals.iter().next());
}
