//! What a provider says that a reply has used, in terms that are the same for every API.

use super::json::Json;
use super::{Api, Dollars};

/// xAI gives its cost in these.
const TICKS_PER_DOLLAR: f64 = 1e10;
const MAX_TIER_BYTES: usize = 32;

/// What one model has read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input tokens, those read from a cache or written to it included.
    pub input: u64,
    /// Output tokens, reasoning included.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// Web searches that the provider ran.
    pub searches: u64,
}

impl Usage {
    /// With no cache and no search.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Input and output together.
    pub fn tokens(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input: with(self.input, other.input),
            output: with(self.output, other.output),
            cache_read: with(self.cache_read, other.cache_read),
            cache_write: with(self.cache_write, other.cache_write),
            cache_write_1h: with(self.cache_write_1h, other.cache_write_1h),
            searches: with(self.searches, other.searches),
        }
    }
}

/// All that a reply says about its cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    /// The model that says it answered. May be empty.
    pub model: String,
    /// The reply's own counts.
    pub usage: Usage,
    /// Where the provider ran several passes for the reply, such as a compaction or an advisor: all of them, each with
    /// its model if that is another. `usage` then covers only some.
    pub passes: Vec<(Option<String>, Usage)>,
    /// What the provider says that it charged.
    pub cost: Option<Dollars>,
    /// The service tier or speed at which it says that it answered, such as `priority`. May be empty.
    pub tier: String,
    /// The host that was asked, where that is known.
    pub host: String,
    /// The reply is an error, or ends in one.
    pub has_failed: bool,
}

impl Bill {
    /// Takes in the usage object of `api`. Streamed counts are running totals, and an event may leave one out.
    pub fn read(&mut self, api: Api, usage: Json<'_>) {
        let latest = (api.dialect().usage)(usage);
        // Gemini's first count of the prompt is a guess, which may be too high.
        let is_corrected = api == Api::Gemini && latest.usage.input > 0;
        self.usage = self.usage.combine(latest.usage, u64::max);
        if is_corrected {
            self.usage.input = latest.usage.input;
        }
        if !latest.passes.is_empty() {
            self.passes = latest.passes;
        }
        self.cost = latest.cost.or(self.cost);
        if !latest.tier.is_empty() {
            self.tier = latest.tier;
        }
    }

    /// Takes in a field that names the tier, if there is one.
    pub(super) fn read_tier(&mut self, tier: Option<Json<'_>>) {
        if let Some(tier) = tier.and_then(Json::as_str).filter(|tier| (1..=MAX_TIER_BYTES).contains(&tier.len())) {
            // Vertex writes ON_DEMAND_FLEX for flex.
            self.tier = tier.trim_start_matches("ON_DEMAND_").to_ascii_lowercase();
        }
    }

    /// The counts of all passes together.
    pub fn total(&self) -> Usage {
        let passes = self.passes.iter().fold(Usage::default(), |sum, pass| sum.combine(pass.1, u64::saturating_add));
        self.usage.combine(passes, u64::max)
    }
}

/// A count that may be absent. Some gateways and converters write it as `12.0` or `"12"`.
pub(super) fn count(number: Option<Json<'_>>) -> u64 {
    let text = number.map_or("", Json::raw).trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().unwrap_or(0)
}

/// Reads the usage of Chat Completions or Responses, which differ only in these three `names`.
pub(super) fn read_openai(usage: Json<'_>, [input, output, details]: [&str; 3]) -> Bill {
    let [input, output, details, total, cache_hits, cost, ticks] =
        usage.pick([input, output, details, "total_tokens", "prompt_cache_hit_tokens", "cost", "cost_in_usd_ticks"]);
    let [cached, written, audio] =
        details.map(|it| it.pick(["cached_tokens", "cache_write_tokens", "audio_tokens"])).unwrap_or_default();
    // Mistral leaves audio out of the count of input.
    let (text, audio) = (count(input), count(audio));
    let all_input = if audio > text { text.saturating_add(audio) } else { text };
    // xAI and Gemini count reasoning only in the total.
    let beyond_input = input.map_or(0, |_| count(total).saturating_sub(all_input));
    let counts = Usage {
        cache_read: count(cached).max(count(cache_hits)),
        cache_write: count(written),
        ..Usage::new(all_input, count(output).max(beyond_input))
    };
    let in_ticks = || Some(ticks?.as_f64()? / TICKS_PER_DOLLAR);
    let cost = cost.and_then(|cost| read_cost(cost, usage)).or_else(in_ticks);
    Bill { usage: counts, cost: cost.filter(|cost| *cost >= 0.0).map(Dollars::from), ..Bill::default() }
}

/// OpenRouter gives a number, which is only its fee where the caller brought a key. Perplexity gives an object.
fn read_cost(cost: Json<'_>, usage: Json<'_>) -> Option<f64> {
    let own = cost.get("total_cost").unwrap_or(cost).as_f64()?;
    let upstream = || usage.get("cost_details")?.get("upstream_inference_cost")?.as_f64();
    if usage.get("is_byok").is_some_and(Json::is_true) { Some(own + upstream()?) } else { Some(own) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn event_that_leaves_the_passes_out_does_not_erase_them() {
        let passes = r#"{"iterations":[{"type":"compaction","input_tokens":900,"output_tokens":50},
            {"type":"message","input_tokens":10,"output_tokens":5}]}"#;
        let mut bill = Bill::default();
        for usage in [passes, r#"{"output_tokens":5}"#] {
            bill.read(Api::Anthropic, Json::parse(usage.as_bytes()).unwrap());
        }
        assert_eq!(bill.total(), Usage::new(910, 55));
    }
}
