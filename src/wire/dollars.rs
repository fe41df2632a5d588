//! An amount of money.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

const NANOS: f64 = 1e9;

/// US dollars, as whole billionths, so that a sum is exact in any order. It is written as a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(u64);

impl Dollars {
    pub const ZERO: Self = Self(0);

    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<f64> for Dollars {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates, and NaN is 0")]
    fn from(dollars: f64) -> Self {
        Self((dollars * NANOS).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.0 as f64 / NANOS
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Dollars {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Dollars {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// In cents, or in hundredths of one for an amount below a cent.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let decimals = if dollars > 0.0 && dollars < 0.01 { 4 } else { 2 };
        write!(f, "${dollars:.decimals$}")
    }
}
