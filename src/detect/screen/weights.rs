//! The screen's weights, and the logistic model that makes a score with them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use figment::Figment;
use figment::providers::{Format, Toml};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Averages;
use super::signals::{FULL, SIGNALS, Signal};

/// The signals that a warning names.
const DRIVERS: usize = 2;

/// A test loads this, so it does not fail.
static BUILT_IN: LazyLock<Weights> = LazyLock::new(|| {
    let file = Figment::from(Toml::string(include_str!("../../../config/screen.toml")));
    file.extract_inner("detectors.stall.weights").unwrap_or_default()
});

/// The screen's weights, as `bench/fit.py` prints them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    /// The log-odds of being stuck when every signal has its usual value.
    bias: f64,
    /// By signal: the weight of its recent average, that of its longer one, and its usual value in a healthy run.
    signals: BTreeMap<String, [f64; 3]>,
}

impl Weights {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    /// An error begins with the key at fault.
    pub fn check(&self) -> Result<(), String> {
        match self.signals.keys().find(|name| SIGNALS.iter().all(|signal| signal.name != *name)) {
            Some(name) => Err(format!("weights.signals.{name}: is no signal of this version; fit the weights again")),
            None => Ok(()),
        }
    }

    /// How likely a run with these `averages` is stuck, in percent.
    pub(super) fn score(&self, averages: &[Averages]) -> u8 {
        let log_odds = self.bias + self.shares(averages).map(|(_, share)| share).sum::<f64>();
        // `exp` differs between systems in its last digits. Ten squarings are near enough, and the same everywhere.
        let odds = (0..10).fold(1.0 + log_odds.clamp(-30.0, 30.0) / 1024.0, |power, _| power * power);
        let percent = 100.0 * odds / (1.0 + odds);
        (0..=100).find(|whole| percent < f64::from(*whole) + 0.5).unwrap_or(0)
    }

    /// What the signals mean that add most to the score.
    pub(super) fn drivers(&self, averages: &[Averages]) -> Vec<&'static str> {
        let raising = self.shares(averages).filter(|(_, share)| *share > 0.0);
        let mut clauses: Vec<_> = raising.filter_map(|(signal, share)| Some((signal.clause?, share))).collect();
        clauses.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        clauses.into_iter().take(DRIVERS).map(|(clause, _)| clause).collect()
    }

    /// What each signal adds to the log-odds.
    fn shares(&self, averages: &[Averages]) -> impl Iterator<Item = (&'static Signal, f64)> {
        SIGNALS.iter().zip(averages).filter_map(|(signal, averages)| {
            let [recent_weight, longer_weight, usual] = self.signals.get(signal.name)?;
            let [recent, longer] = averages.map(|average| f64::from(average) / f64::from(FULL) - usual);
            Some((signal, recent_weight * recent + longer_weight * longer))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_weights_cover_exactly_the_signals() {
        assert_eq!((BUILT_IN.check(), BUILT_IN.signals.len()), (Ok(()), SIGNALS.len()));
    }

    #[test]
    fn score_is_the_logistic_function_and_drivers_come_from_the_strongest() {
        let signals = [(0, [1.0, 0.0, 0.5]), (2, [2.0, 2.0, 0.5]), (1, [1.0, 1.0, 1.0])];
        let weights =
            |bias| Weights { bias, signals: signals.map(|(at, it)| (SIGNALS[at].name.to_owned(), it)).into() };
        let averages = [[FULL; 2], [FULL / 2; 2], [FULL; 2]];
        assert_eq!([-1e9, -1.5, 0.5, 1e9].map(|bias| weights(bias).score(&averages)), [0, 50, 88, 100]);
        assert_eq!(weights(0.0).drivers(&averages), [2, 0].map(|at| SIGNALS[at].clause.unwrap()));
    }
}
