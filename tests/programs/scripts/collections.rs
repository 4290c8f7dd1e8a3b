// For rust-gdb's scripts.
use std::collections::{BTreeSet, HashMap};

fn main() {
    let text = String::from("owned");
    let borrowed = "borrowed";
    let numbers = vec![1, 2, 3];
    let squares = HashMap::from([(3, 9)]);
    let sorted = BTreeSet::from([5u64, 4]);
    println!("{:?}", (&text, &borrowed, &numbers, &squares, &sorted)); // @end
}
