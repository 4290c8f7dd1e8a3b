//! Putting equal things from different ranks together.

use crate::RankSet;
use std::collections::HashMap;
use std::hash::Hash;

/// Each rank's items stay in the order in which they were added.
pub struct Merged<T> {
    /// A rank has at most one item in each.
    layers: Vec<Layer<T>>,
}

struct Layer<T> {
    ranks: RankSet,
    items: HashMap<T, RankSet>,
}

impl<T> Default for Merged<T> {
    fn default() -> Self {
        Self { layers: Vec::new() }
    }
}

impl<T: Eq + Hash> Merged<T> {
    pub fn add(&mut self, ranks: &RankSet, item: T) {
        let last_used = self.layers.iter().rposition(|layer| layer.ranks.meets(ranks));
        let index = last_used.map_or(0, |index| index + 1);
        if index == self.layers.len() {
            self.layers.push(Layer { ranks: RankSet::default(), items: HashMap::new() });
        }
        let layer = &mut self.layers[index];
        layer.ranks.add(ranks);
        layer.items.entry(item).or_default().add(ranks);
    }

    /// The most items that any rank has.
    pub fn depth(&self) -> usize {
        self.layers.len()
    }

    pub fn has(&self, ranks: &RankSet) -> bool {
        self.layers.iter().any(|layer| layer.ranks.meets(ranks))
    }

    /// The lowest ranks come first, as far as each rank's own order allows.
    pub fn take(&mut self) -> Vec<(RankSet, T)> {
        let mut all = Vec::new();
        for layer in self.layers.drain(..) {
            let start = all.len();
            all.extend(layer.items.into_iter().map(|(item, ranks)| (ranks, item)));
            all[start..].sort_by_key(|(ranks, _)| ranks.first());
        }
        all
    }
}

impl<T: Eq + Hash> FromIterator<(RankSet, T)> for Merged<T> {
    fn from_iter<I: IntoIterator<Item = (RankSet, T)>>(items: I) -> Self {
        let mut merged = Self::default();
        items.into_iter().for_each(|(ranks, item)| merged.add(&ranks, item));
        merged
    }
}

/// The latest value of each rank that has one.
pub struct ByRank<T>(Vec<(RankSet, T)>);

impl<T> Default for ByRank<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Eq> ByRank<T> {
    pub fn set(&mut self, ranks: &RankSet, value: T) {
        self.0.retain_mut(|(owners, _)| {
            owners.remove(ranks);
            !owners.is_empty()
        });
        match self.0.iter_mut().find(|(_, known)| *known == value) {
            Some((owners, _)) => owners.add(ranks),
            None => self.0.push((ranks.clone(), value)),
        }
        self.0.sort_by_key(|(owners, _)| owners.first());
    }

    pub fn iter(&self) -> impl Iterator<Item = &(RankSet, T)> {
        self.0.iter()
    }

    /// The values of some ranks only.
    pub fn among(&self, ranks: &RankSet) -> impl Iterator<Item = (RankSet, &T)> {
        let clipped = self.0.iter().map(|(owners, value)| (owners.within(ranks), value));
        clipped.filter(|(owners, _)| !owners.is_empty())
    }

    pub fn ranks_where(&self, is_wanted: impl Fn(&T) -> bool) -> RankSet {
        self.0.iter().filter(|(_, value)| is_wanted(value)).map(|(owners, _)| owners).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_loses_nothing_and_keeps_each_ranks_order() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let said: Vec<(u32, u8)> = (0..30).map(|_| (random.u32(..5), random.u8(..3))).collect();
            let items = said.iter().map(|&(rank, item)| (RankSet::one(rank), item));
            let merged = items.collect::<Merged<_>>().take();
            for rank in 0..5 {
                let before = said.iter().filter(|it| it.0 == rank).map(|it| it.1);
                assert!(merged.iter().filter(|it| it.0.contains(rank)).map(|it| it.1).eq(before));
            }
        }
    }

    #[test]
    fn equal_answers_become_one() {
        let answers = (0..64).rev().map(|rank| (RankSet::one(rank), rank == 17));
        let merged = answers.collect::<Merged<_>>().take();
        let expected = [("0-16 18-63".parse().unwrap(), false), (RankSet::one(17), true)];
        assert_eq!(merged, expected);
    }
}
