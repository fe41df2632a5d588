//! The metrics of spend.

use super::Metrics;
use super::labels::Spent;
use crate::policy::{Charge, Mode};

impl Metrics {
    /// Counts what one reply cost its `owner`.
    pub fn cost(&self, owner: Option<&str>, mode: Mode, model: &str, charge: &Charge, spent: Spent) {
        let (owner, model) = (self.owner_label(owner), self.models.admit(model));
        let counter = self.money.cost.with_label_values(&[owner, mode.as_str(), model, spent.as_str()]);
        if counter.get() == 0.0 {
            for spent in Spent::LABELS {
                self.money.cost.with_label_values(&[owner, mode.as_str(), model, spent]);
            }
        }
        counter.inc_by(charge.cost.into());
        if charge.is_estimate {
            self.money.estimated.with_label_values(&[model]).inc();
        }
    }

    /// Counts a reply from a model with no price. True for the model's first.
    pub fn unpriced(&self, model: &str) -> bool {
        let counter = self.money.unpriced.with_label_values(&[self.models.admit(model)]);
        counter.inc();
        counter.get() == 1
    }
}
