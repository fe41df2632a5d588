//! What a reply costs: the operator's prices, over a built-in table.

mod estimate;
mod price;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use wildmatch::WildMatch;

pub use self::estimate::{BYTES_PER_TOKEN, Guess, Reported, Sizes, said_size, text_size};
pub use self::price::Price;
pub use self::table::age_warning;
use crate::wire::{Bill, Dollars, Usage};

/// Characters quoted of a model's name.
const MODEL_NAME: usize = 96;

/// What a model with no price counts for under a dollar cap: more than nearly every model costs.
static HIGH_RATE: Price = Price {
    input: 15.0,
    output: 75.0,
    cache_read: Some(1.5),
    cache_write: Some(18.75),
    cache_write_1h: Some(30.0),
    searches: Some(10.0),
    long_above: None,
    long: None,
    off_peak_minutes: Vec::new(),
    off_peak: None,
    tiers: BTreeMap::new(),
    from: BTreeMap::new(),
};

impl Price {
    /// The rates for a reply in `tier`. Without a time, they are the peak rates on the day of the built-in table.
    fn rates(&self, tier: &str, unix_seconds: Option<u64>) -> &Self {
        let day = unix_seconds.map_or_else(table::written_on, day_of);
        let price = self.from.range(..=day).next_back().map_or(self, |(_, price)| price);
        price.tiers.get(tier).unwrap_or(price).at(unix_seconds)
    }

    fn at(&self, unix_seconds: Option<u64>) -> &Self {
        let minute = unix_seconds.map(|seconds| seconds / 60 % (24 * 60));
        let covers = |[from, until]: &[u64; 2]| minute.is_some_and(|minute| (*from..*until).contains(&minute));
        match &self.off_peak {
            Some(off_peak) if self.off_peak_minutes.iter().any(covers) => off_peak,
            _ => self,
        }
    }

    fn of(&self, usage: Usage) -> Dollars {
        if let (Some(above), Some(long)) = (self.long_above, &self.long)
            && usage.input > above
        {
            return long.of(usage);
        }
        let cache_write = self.cache_write.unwrap_or(self.input);
        let items = [
            (usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write), self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write.saturating_sub(usage.cache_write_1h), cache_write),
            (usage.cache_write_1h, self.cache_write_1h.unwrap_or(cache_write)),
            (usage.output, self.output),
        ];
        let for_tokens = items.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6;
        (for_tokens + usage.searches as f64 * self.searches.unwrap_or(0.0) / 1e3).into()
    }
}

fn day_of(unix_seconds: u64) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_second(unix_seconds.cast_signed()).unwrap_or_default()).date()
}

/// Tells the user how to give `model` a price, with a line for the top of the config file.
pub fn price_advice(model: &str) -> String {
    let name = serde_json::Value::from(super::excerpt(model, MODEL_NAME));
    format!("Add its dollars per million tokens to the config: prices.{name} = {{ input = 1, output = 5 }}")
}

/// What one reply is counted as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charge {
    pub usage: Usage,
    pub cost: Dollars,
    /// What a model with no price counts for under a dollar cap. It is no part of the cost.
    pub penalty: Dollars,
    /// Some of the counts come from sizes, because the provider gave none.
    pub is_estimate: bool,
    /// A model has no price.
    pub is_unpriced: bool,
}

/// The prices of one policy.
#[derive(Debug, Default)]
pub struct Prices {
    /// The operator's, the most specific first.
    own: Vec<(WildMatch, Price)>,
    /// Whether a model with no price counts at the high rate, or as nothing.
    pub charges_unpriced: bool,
}

impl Prices {
    /// Compiles the operator's prices, for a policy that `has_dollar_cap` or not. An error begins with the key at fault.
    pub fn new(own: &BTreeMap<String, Price>, has_dollar_cap: bool) -> Result<Self, String> {
        let mut own: Vec<_> = own.iter().collect();
        for (glob, price) in &own {
            price.check().map_err(|why| format!("prices: for `{glob}`, {why}"))?;
        }
        own.sort_by_key(|(glob, _)| std::cmp::Reverse(glob.chars().filter(|c| !"*?".contains(*c)).count()));
        let own = own.into_iter().map(|(glob, price)| (WildMatch::new_case_insensitive(glob), price.clone())).collect();
        Ok(Self { own, charges_unpriced: has_dollar_cap })
    }

    /// The charge for a reply with this `bill`, to a request that was sent to the model `asked`. Without a time, it is
    /// at peak rates.
    pub fn charge(&self, bill: &Bill, asked: &str, unix_seconds: Option<u64>) -> Charge {
        let mut charge = Charge { usage: bill.total(), ..Charge::default() };
        let names = [bill.model.as_str(), asked];
        // A gateway reports nothing for a model whose price it does not know.
        if let Some(cost) = bill.cost.filter(|cost| *cost > Dollars::ZERO || self.own(&names).is_none()) {
            return Charge { cost, ..charge };
        }
        let mut add = |price: Option<&Price>, usage| {
            charge.is_unpriced |= price.is_none();
            match price {
                Some(price) => charge.cost += price.rates(&bill.tier, unix_seconds).of(usage),
                None if self.charges_unpriced => charge.penalty += HIGH_RATE.of(usage),
                None => {}
            }
        };
        let price = self.find(&names, &bill.host);
        if bill.passes.is_empty() {
            add(price, bill.usage);
        } else {
            add(price, Usage { searches: bill.usage.searches, ..Usage::default() });
        }
        for (model, usage) in &bill.passes {
            add(model.as_deref().map_or(price, |model| self.find(&[model], &bill.host)), *usage);
        }
        charge
    }

    /// The operator's price for any of a model's `names`.
    fn own(&self, names: &[&str]) -> Option<&Price> {
        let matches = |glob: &WildMatch| names.iter().any(|name| !name.is_empty() && glob.matches(name));
        self.own.iter().find(|(glob, _)| matches(glob)).map(|(_, price)| price)
    }

    /// That, or else the built-in price at `host`.
    fn find(&self, names: &[&str], host: &str) -> Option<&Price> {
        self.own(names).or_else(|| names.iter().find_map(|name| table::find(name, host)))
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.find(&[model], "").is_some()
    }
}
