//! What a loop has used.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;

/// The processes that get a share of their own in one incident. Further ones add to the first share.
const MAX_SHARES: usize = 32;

/// Tokens and US dollars. `None` means unknown: no reply was seen, or the model has no price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    /// The part of `cost` that came after the point at which observe mode would have halted.
    pub avoidable_cost: Option<f64>,
    /// Some tokens were estimated from sizes, because the provider gave no count.
    #[serde(default)]
    pub estimated: bool,
}

impl Spend {
    /// The sum of what is known on either side.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add, |a, b| a + b)
    }

    #[must_use]
    pub fn rounded(self) -> Self {
        Self { cost: self.cost.map(round_dollars), avoidable_cost: self.avoidable_cost.map(round_dollars), ..self }
    }

    fn combine(self, other: Self, tokens: fn(u64, u64) -> u64, dollars: fn(f64, f64) -> f64) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).reduce(tokens),
            cost: self.cost.into_iter().chain(other.cost).reduce(dollars),
            avoidable_cost: self.avoidable_cost.into_iter().chain(other.avoidable_cost).reduce(dollars),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// Without the stray last digits that sums of floats have.
pub fn round_dollars(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9
}

/// What each process has counted. A share only grows, so replicas can merge theirs in any order and count nothing twice.
/// Past [`MAX_SHARES`] processes, later ones add to the first share, and what two of them add at once counts only once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shares(BTreeMap<String, Spend>);

impl Shares {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn add(&mut self, process: Fingerprint, spend: Spend) {
        let own = process.to_string();
        let has_room = self.0.len() < MAX_SHARES || self.0.contains_key(&own);
        let share = if has_room { Some(self.0.entry(own).or_default()) } else { self.0.values_mut().next() };
        if let Some(share) = share {
            *share = share.plus(spend);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (process, theirs) in other.0 {
            let ours = self.0.entry(process).or_default();
            *ours = ours.combine(theirs, u64::max, f64::max);
        }
    }

    pub(super) fn total(&self) -> Spend {
        self.0.values().copied().fold(Spend::default(), Spend::plus).rounded()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: Spend = Spend { tokens: Some(100), cost: Some(0.25), avoidable_cost: None, estimated: false };

    #[test]
    fn replicas_that_count_side_by_side_lose_and_double_nothing() {
        let mut one = Shares::default();
        one.add(Fingerprint(1), REPLY);
        let mut other = one.clone();
        one.add(Fingerprint(1), REPLY);
        other.add(Fingerprint(2), REPLY);
        one.merge(other.clone());
        one.merge(other);
        assert_eq!(one.total(), Spend { tokens: Some(300), cost: Some(0.75), ..REPLY });
    }

    #[test]
    fn processes_past_the_bound_are_still_counted() {
        let mut shares = Shares::default();
        (0..100).for_each(|process| shares.add(Fingerprint(process), REPLY));
        assert_eq!((shares.len(), shares.total().tokens), (MAX_SHARES, Some(10_000)));
    }
}
