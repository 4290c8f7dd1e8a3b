//! Sets of ranks, kept as runs, so that 10,000 neighbours cost no more than one.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Ranks are below this.
pub const MOST_RANKS: u32 = 1 << 24;

/// The runs are half-open and in order, with a gap between each two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u32, u32)>")]
pub struct RankSet(Vec<(u32, u32)>);

impl TryFrom<Vec<(u32, u32)>> for RankSet {
    type Error = &'static str;

    fn try_from(runs: Vec<(u32, u32)>) -> Result<Self, Self::Error> {
        let are_valid = runs.iter().all(|&(start, end)| start < end && end <= MOST_RANKS);
        let are_apart = runs.windows(2).all(|pair| pair[0].1 < pair[1].0);
        if are_valid && are_apart { Ok(Self(runs)) } else { Err("not a set of ranks") }
    }
}

impl RankSet {
    pub fn one(rank: u32) -> Self {
        Self(vec![(rank, rank + 1)])
    }

    /// All the ranks of a job of this size.
    pub fn below(size: u32) -> Self {
        if size == 0 { Self::default() } else { Self(vec![(0, size)]) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    pub fn first(&self) -> Option<u32> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(start, end)| start..end)
    }

    pub fn runs(&self) -> impl Iterator<Item = std::ops::Range<u32>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    /// The runs that share a rank with `start..end`.
    fn touching(&self, start: u32, end: u32) -> &[(u32, u32)] {
        let first = self.0.partition_point(|run| run.1 <= start);
        let last = self.0.partition_point(|run| run.0 < end);
        &self.0[first..last]
    }

    pub fn contains(&self, rank: u32) -> bool {
        !self.touching(rank, rank.saturating_add(1)).is_empty()
    }

    pub fn meets(&self, other: &Self) -> bool {
        other.0.iter().any(|&(start, end)| !self.touching(start, end).is_empty())
    }

    pub fn add(&mut self, other: &Self) {
        for &(start, end) in &other.0 {
            let first = self.0.partition_point(|run| run.1 < start);
            let last = self.0.partition_point(|run| run.0 <= end);
            let joined = self.0[first..last]
                .iter()
                .fold((start, end), |all, run| (all.0.min(run.0), all.1.max(run.1)));
            self.0.splice(first..last, [joined]);
        }
    }

    pub fn remove(&mut self, other: &Self) {
        for &(start, end) in &other.0 {
            let first = self.0.partition_point(|run| run.1 <= start);
            let last = self.0.partition_point(|run| run.0 < end);
            if first < last {
                let ends = [(self.0[first].0, start), (end, self.0[last - 1].1)];
                self.0.splice(first..last, ends.into_iter().filter(|run| run.0 < run.1));
            }
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove(other);
        rest
    }

    pub fn within(&self, other: &Self) -> Self {
        let clipped = self.0.iter().flat_map(|&(start, end)| {
            other.touching(start, end).iter().map(move |run| (run.0.max(start), run.1.min(end)))
        });
        Self(clipped.collect())
    }
}

impl<'a> FromIterator<&'a RankSet> for RankSet {
    fn from_iter<I: IntoIterator<Item = &'a RankSet>>(sets: I) -> Self {
        let mut all = Self::default();
        sets.into_iter().for_each(|set| all.add(set));
        all
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut all = Self::default();
        ranks.into_iter().for_each(|rank| all.add(&Self::one(rank)));
        all
    }
}

/// As `[0-16, 18-63]`.
impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|&(start, end)| {
            if start + 1 == end { start.to_string() } else { format!("{start}-{}", end - 1) }
        });
        write!(f, "[{}]", runs.collect::<Vec<_>>().join(", "))
    }
}

/// Takes what [`fmt::Display`] writes, and the same without brackets or commas.
impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = Self::default();
        for word in text.split(['[', ']', ',', ' ']).filter(|word| !word.is_empty()) {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            match (first.parse::<u32>(), last.parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last < MOST_RANKS => {
                    all.add(&Self(vec![(first, last + 1)]))
                }
                _ => return Err(format!("\"{word}\" is not a rank, or a range such as 0-7.")),
            }
        }
        if all.is_empty() { Err("Which ranks?".into()) } else { Ok(all) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn runs_behave_as_plain_sets_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut some = || (0..random.usize(..20)).map(|_| random.u32(..24)).collect();
            let [a, b]: [BTreeSet<u32>; 2] = [some(), some()];
            let runs = |set: &BTreeSet<u32>| set.iter().copied().collect::<RankSet>();
            assert_eq!([runs(&a), runs(&b)].iter().collect::<RankSet>(), runs(&(&a | &b)));
            assert_eq!(runs(&a).without(&runs(&b)), runs(&(&a - &b)));
            assert_eq!(runs(&a).within(&runs(&b)), runs(&(&a & &b)));
            assert_eq!(runs(&a).meets(&runs(&b)), !a.is_disjoint(&b));
            assert!(runs(&a).iter().eq(a.iter().copied()));
            assert!(RankSet::try_from(runs(&a).0).is_ok());
        }
    }

    #[test]
    fn a_set_is_read_as_it_is_written() {
        let set: RankSet = "18-63 0-16,5".parse().unwrap();
        assert_eq!(set.to_string(), "[0-16, 18-63]");
        assert_eq!(set.to_string().parse(), Ok(set));
        for wrong in ["", "3-1", "x", "-1", "4294967295"] {
            assert!(wrong.parse::<RankSet>().is_err(), "{wrong}");
        }
        assert!(RankSet::try_from(vec![(4, 6), (0, 2)]).is_err());
    }
}
