use serde_json::{Value, json};

use super::*;

use crate::wire::Api;
use crate::wire::json::Json;

fn prices(has_dollar_cap: bool) -> Prices {
    let own = json!({
        "m*": {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 2, "cache_write_1h": 4, "searches": 10},
        "dated": {"input": 10, "output": 0, "tiers": {"fast": {"input": 30, "output": 0}},
            "from": {"2027-01-01": {"input": 20, "output": 0, "tiers": {"fast": {"input": 60, "output": 0}}}}},
        "m-advisor": {"input": 100, "output": 100},
        "nightly": {"input": 2, "output": 2, "off_peak_minutes": [[60, 120]], "off_peak": {"input": 1, "output": 1}},
        "tiered": {"input": 1, "output": 1, "long_above": 1000, "long": {"input": 2, "output": 3}},
    });
    Prices::new(&serde_json::from_value(own).unwrap(), has_dollar_cap).unwrap()
}

fn bill(api: Api, events: &[Value]) -> Bill {
    let mut bill = Bill::default();
    for usage in events {
        bill.read(api, Json::parse(usage.to_string().as_bytes()).unwrap());
    }
    bill
}

/// Tokens, and millionths of a dollar.
fn charged(api: Api, events: &[Value]) -> (u64, f64) {
    let charge = prices(false).charge(&bill(api, events), "m", None);
    (charge.usage.tokens(), (f64::from(charge.cost) * 1e6).round())
}

#[test]
fn one_use_costs_the_same_in_each_apis_way_of_counting() {
    let cached = json!({"cached_tokens": 1000});
    let cases = [
        (Api::Chat, json!({"prompt_tokens": 1200, "completion_tokens": 30, "prompt_tokens_details": cached})),
        (
            Api::Chat,
            json!({"prompt_tokens": 1200, "completion_tokens": 5, "total_tokens": 1230, "prompt_cache_hit_tokens": 1000}),
        ),
        (Api::Chat, json!({"prompt_tokens": 1200.0, "completion_tokens": "30", "prompt_tokens_details": cached})),
        (
            Api::Chat,
            json!({"prompt_tokens": 50, "completion_tokens": 30, "total_tokens": 1230,
                   "prompt_tokens_details": {"cached_tokens": 1000, "audio_tokens": 1150}}),
        ),
        (Api::Responses, json!({"input_tokens": 1200, "output_tokens": 30, "input_tokens_details": cached})),
        (Api::Anthropic, json!({"input_tokens": 200, "output_tokens": 30, "cache_read_input_tokens": 1000})),
        (
            Api::Gemini,
            json!({"promptTokenCount": 1150, "toolUsePromptTokenCount": 50, "cachedContentTokenCount": 1000,
                   "candidatesTokenCount": 10, "thoughtsTokenCount": 20}),
        ),
    ];
    for (api, usage) in cases {
        assert_eq!(charged(api, std::slice::from_ref(&usage)), (1230, 600.0), "{usage}");
    }
}

#[test]
fn cache_writes_and_searches_are_priced_apart_over_a_stream() {
    let start = json!({"input_tokens": 1, "output_tokens": 1, "cache_creation_input_tokens": 30,
                       "cache_creation": {"ephemeral_1h_input_tokens": 10}});
    let end = json!({"output_tokens": 7, "server_tool_use": {"web_search_requests": 2}});
    assert_eq!(charged(Api::Anthropic, &[start, end]), (38, 1.0 + 40.0 + 40.0 + 70.0 + 20_000.0));
}

#[test]
fn each_iteration_is_priced_by_its_own_model() {
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "iterations": [
        {"type": "compaction", "input_tokens": 500, "output_tokens": 20},
        {"type": "advisor_message", "model": "m-advisor", "input_tokens": 3, "output_tokens": 2},
        {"type": "message", "input_tokens": 10, "output_tokens": 1},
    ]});
    assert_eq!(charged(Api::Anthropic, &[usage]), (536, 700.0 + 500.0 + 20.0));
}

#[test]
fn a_reported_cost_wins() {
    let upstream = json!({"upstream_inference_cost": 0.2});
    for mut usage in [
        json!({"cost": 0.25, "cost_details": upstream}),
        json!({"cost": 0.05, "is_byok": true, "cost_details": upstream}),
        json!({"cost": {"total_cost": 0.25}}),
        json!({"cost_in_usd_ticks": 2_500_000_000_u64}),
    ] {
        usage["prompt_tokens"] = 9.into();
        assert_eq!(charged(Api::Chat, &[usage]), (9, 250_000.0));
    }
}

#[test]
fn a_long_prompt_moves_the_whole_call_to_the_long_rates() {
    let cost =
        |input| prices(false).charge(&Bill { usage: Usage::new(input, 10), ..Bill::default() }, "tiered", None).cost;
    assert_eq!((cost(1000), cost(1001)), (0.001_010.into(), 0.002_032.into()));
}

#[test]
fn a_built_in_price_is_found_under_each_spelling_but_not_for_another_version() {
    let known = table::find("claude-sonnet-4-5", "").unwrap();
    for name in [
        "claude-sonnet-4-5-20250929",
        "anthropic/claude-sonnet-4.5",
        "claude-sonnet-4-5@20250929",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ] {
        assert!(std::ptr::eq(table::find(name, "").unwrap(), known), "{name}");
    }
    assert!(table::find("gpt-5-2025-08-07", "").is_some() && table::find("models/gemini-2.5-pro", "").is_some());
    assert!(
        table::find("gpt-5.9", "").is_none()
            && table::find("gpt-5-huge", "").is_none()
            && table::find("", "").is_none()
    );
}

#[test]
fn a_model_with_no_price_is_marked_and_is_charged_only_under_a_cap() {
    let bill = Bill { usage: Usage::new(1_000_000, 1_000_000), ..Bill::default() };
    let [free, capped] = [false, true].map(|has_cap| prices(has_cap).charge(&bill, "unheard-of", None));
    assert_eq!((free.is_unpriced, free.cost), (true, Dollars::ZERO));
    assert_eq!((free.penalty, capped.cost, capped.penalty), (Dollars::ZERO, Dollars::ZERO, 90.0.into()));
}

#[test]
fn counts_that_a_reply_lacks_are_estimated() {
    let estimate = |usage, is_whole| {
        let guess = Guess { sizes: Sizes { request: 400, reply: 80 }, ..Guess::default() };
        let charge = prices(false).charge_or_guess(Bill { usage, ..Bill::default() }, is_whole, "m", 0, guess);
        (charge.usage, charge.is_estimate)
    };
    assert_eq!(estimate(Usage::default(), true), (Usage::new(100, 20), true));
    assert_eq!(estimate(Usage::new(7, 1), false), (Usage::new(7, 20), true));
    assert_eq!(estimate(Usage::new(7, 1), true), (Usage::new(7, 1), false));
}

#[test]
fn an_image_is_not_estimated_as_a_million_bytes_of_text() {
    assert_eq!(text_size(format!(r#"{{"a":"{}"}}"#, "QUJD".repeat(250_000)).as_bytes()), 6008);
}

#[test]
fn each_attachment_is_found_wherever_it_begins() {
    for lead in [0, 1, 5_999, 6_000, 6_001, 13_000] {
        let body = [" ".repeat(lead), "A".repeat(6_001), "B".repeat(5_999), "C".repeat(6_000), "D".repeat(20_000)];
        assert_eq!(text_size(body.join(",").as_bytes()), lead + 6_000 + 5_999 + 6_000 + 6_000 + 4, "{lead}");
    }
}

#[test]
fn off_peak_rates_hold_within_their_span_of_each_day() {
    let bill = Bill { usage: Usage::new(1_000_000, 0), ..Bill::default() };
    let cost = |minute: u64| prices(false).charge(&bill, "nightly", Some((3 * 24 * 60 + minute) * 60)).cost;
    assert_eq!([59, 60, 119, 120].map(cost), [2.0, 1.0, 1.0, 2.0].map(Dollars::from));
}

#[test]
fn geminis_last_count_of_the_prompt_stands() {
    let chunks =
        [json!({"promptTokenCount": 150}), json!({"promptTokenCount": 80, "candidatesTokenCount": 2}), json!({})];
    assert_eq!(charged(Api::Gemini, &chunks), (82, 100.0));
}

#[test]
fn guess_starts_from_the_runs_last_counts_and_cached_share() {
    let earlier = Some(Reported { usage: Usage { cache_read: 900, ..Usage::new(1000, 50) }, request: 2000 });
    let guessed = |request, is_chained| {
        let guess = Guess { sizes: Sizes { request, reply: 0 }, earlier, is_chained };
        let usage = prices(false).charge_or_guess(Bill::default(), false, "m", 0, guess).usage;
        [usage.input, usage.cache_read, usage.output]
    };
    assert_eq!(guessed(2400, false), [1100, 990, 50]);
    assert_eq!(guessed(1000, false), [500, 450, 50]);
    assert_eq!(guessed(200, true), [1100, 990, 50]);
}

#[test]
fn base64_is_an_attachment_in_each_spelling_and_escaped_prose_is_not() {
    for piece in ["QU-_", r"QU\/", r"QUJD\n", r"QU\u002B"] {
        assert_eq!(text_size(piece.repeat(10_000).as_bytes()), 6000, "{piece}");
    }
    assert_eq!(text_size(r"\u4e2d".repeat(10_000).as_bytes()), 60_000);
}

#[test]
fn date_and_tier_choose_the_rates() {
    let cost = |model, tier: &str, day: &str| {
        let seconds = format!("{day}T12:00:00Z").parse::<Timestamp>().unwrap().as_second().cast_unsigned();
        let bill = Bill { usage: Usage::new(100_000, 0), tier: tier.into(), ..Bill::default() };
        f64::from(prices(false).charge(&bill, model, Some(seconds)).cost) * 10.0
    };
    let costs = [("", "2026-12-31"), ("auto", "2027-01-01"), ("fast", "2026-12-31"), ("fast", "2027-02-01")];
    assert_eq!(costs.map(|(tier, day)| cost("dated", tier, day)).to_vec(), vec![10.0, 20.0, 30.0, 60.0]);
    assert!(cost("gemini-3.8-flash", "", "2027-01-01") > 1.9 * cost("gemini-3.8-flash", "", "2026-12-31"));
    assert!(cost("gpt-6-sol", "priority", "2026-12-31") > 1.9 * cost("gpt-6-sol", "default", "2026-12-31"));
}

#[test]
fn open_model_has_its_hosts_price_and_some_price_elsewhere() {
    let at = |host| table::find("openai/gpt-oss-120b", host).unwrap();
    assert!(!std::ptr::eq(at("api.groq.com"), at("api.together.xyz")));
    assert!(at("gateway.example").output < 1.0);
    for name in
        ["gemini-3.1-pro-preview-customtools", "global.openai.gpt-5.6-luna", "qwen3-coder", "us.amazon.nova-pro-v1:0"]
    {
        assert!(table::find(name, "").is_some(), "{name}");
    }
    assert!(table::find("gemini-2.5-flash-image", "").is_none() && table::find("team-default", "").is_none());
}

#[test]
fn reported_cost_of_nothing_yields_only_to_the_operators_price() {
    let bill = Bill { usage: Usage::new(1_000_000, 0), cost: Some(Dollars::ZERO), ..Bill::default() };
    assert_eq!(["m", "gpt-5"].map(|model| prices(true).charge(&bill, model, None).cost), [1.0.into(), Dollars::ZERO]);
}
