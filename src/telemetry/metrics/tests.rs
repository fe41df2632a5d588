use super::families::{MAX_MODELS, MAX_OWNERS, MAX_TOOLS};
use super::*;
use crate::detect::Cause;

fn repeat(rung: Rung, tool: Option<String>) -> Finding {
    Finding { tool, ..Finding::new(Cause::Loop("repeat".into()), rung, 1, String::new()) }
}

/// The value of the series with exactly this name and these labels.
fn value(metrics: &Metrics, series: &str) -> Option<String> {
    metrics.render().lines().find_map(|line| Some(line.strip_prefix(series)?.strip_prefix(' ')?.to_owned()))
}

fn requests(metrics: &Metrics, model: &str, outcome: &str) -> Option<String> {
    let labels = format!(r#"api="chat",model="{model}",outcome="{outcome}",policy="default""#);
    value(metrics, &format!("loopfuse_requests_total{{{labels}}}"))
}

#[test]
fn series_with_known_labels_start_at_zero() {
    let metrics = Metrics::new();
    metrics.config_loaded(Fingerprint(1), &["default"], &["repeat"]);
    for series in [
        r#"loopfuse_detections_total{action="halt",detector="repeat",mode="observe"}"#,
        r#"loopfuse_loops_ended_total{end="recovered",mode="enforce"}"#,
        r#"loopfuse_uninspected_total{reason="panic"}"#,
        r#"loopfuse_requests_total{api="none",model="none",outcome="ok",policy="default"}"#,
        r#"loopfuse_first_token_seconds_count{api="gemini"}"#,
    ] {
        assert_eq!(value(&metrics, series).as_deref(), Some("0"), "{series}");
    }
}

#[test]
fn first_request_of_a_model_makes_its_other_outcomes_at_zero() {
    let metrics = Metrics::new();
    metrics.request(Some(Api::Chat), "small", "default", Outcome::Ok);
    assert_eq!(requests(&metrics, "small", "ok").as_deref(), Some("1"));
    assert_eq!(requests(&metrics, "small", "halted").as_deref(), Some("0"));
}

#[test]
fn a_million_model_names_leave_the_series_bounded() {
    let metrics = Metrics::new();
    for n in 0..1_000_000 {
        metrics.request(Some(Api::Chat), &n.to_string(), "default", Outcome::Ok);
    }
    let series = metrics.render().lines().filter(|line| line.starts_with("loopfuse_requests_total")).count();
    assert_eq!(series, (MAX_MODELS + 1) * Outcome::LABELS.len());
    assert_eq!(requests(&metrics, "other", "ok"), Some((1_000_000 - MAX_MODELS).to_string()));
}

#[test]
fn tool_names_past_the_cap_are_counted_as_other() {
    let metrics = Metrics::new();
    for n in 0..MAX_TOOLS + 5 {
        metrics.detection(&repeat(Rung::Warn, Some(n.to_string())), None, Mode::Enforce);
    }
    let other = r#"loopfuse_tool_detections_total{action="warn",detector="repeat",mode="enforce",tool="other"}"#;
    assert_eq!(value(&metrics, other).as_deref(), Some("5"));
}

#[test]
fn long_and_unprintable_names_are_other_and_quotes_are_escaped() {
    let metrics = Metrics::new();
    for model in ["m".repeat(97).as_str(), "two\nlines", r#"a"} 1"#] {
        metrics.request(Some(Api::Chat), model, "default", Outcome::Ok);
    }
    assert_eq!(requests(&metrics, "other", "ok").as_deref(), Some("2"));
    assert_eq!(requests(&metrics, r#"a\"} 1"#, "ok").as_deref(), Some("1"));
}

#[test]
fn model_that_only_ever_failed_gets_no_series() {
    let metrics = Metrics::new();
    metrics.request(Some(Api::Chat), "real", "default", Outcome::Ok);
    metrics.request(Some(Api::Chat), "real", "default", Outcome::UpstreamError);
    metrics.request(Some(Api::Chat), "typo", "default", Outcome::UpstreamError);
    assert_eq!(requests(&metrics, "real", "upstream_error").as_deref(), Some("1"));
    assert_eq!(requests(&metrics, "other", "upstream_error").as_deref(), Some("1"));
    assert_eq!(requests(&metrics, "typo", "upstream_error"), None);
}

#[test]
fn latency_lands_under_its_own_api() {
    for api in Api::ALL {
        let metrics = Metrics::new();
        metrics.upstream_latency[api as usize].observe(2.0);
        let series = format!(r#"loopfuse_upstream_latency_seconds_sum{{api="{}"}}"#, api.as_str());
        assert_eq!(value(&metrics, &series).as_deref(), Some("2"));
    }
}

#[test]
fn only_the_config_in_force_has_a_series() {
    let metrics = Metrics::new();
    metrics.config_loaded(Fingerprint(1), &[], &[]);
    metrics.config_reload_failed();
    assert_eq!(value(&metrics, "loopfuse_config_last_reload_successful").as_deref(), Some("0"));
    metrics.config_loaded(Fingerprint(2), &[], &[]);
    assert_eq!(value(&metrics, "loopfuse_config_last_reload_successful").as_deref(), Some("1"));
    assert_eq!(value(&metrics, r#"loopfuse_config_info{hash="0000000000000001"}"#), None);
    assert_eq!(value(&metrics, r#"loopfuse_config_info{hash="0000000000000002"}"#).as_deref(), Some("1"));
}

#[test]
fn totals_keep_observed_loops_apart_from_enforced_ones() {
    let metrics = Metrics::new();
    metrics.request(None, "", "default", Outcome::Ok);
    metrics.request(Some(Api::Chat), "small", "default", Outcome::Halted);
    metrics.detection(&repeat(Rung::Warn, None), None, Mode::Enforce);
    metrics.detection(&repeat(Rung::Halt, Some("bash".into())), None, Mode::Observe);
    metrics.loop_ended(LoopEnd::Recovered, Mode::Enforce);
    metrics.charge(
        Api::Chat,
        "small",
        None,
        Mode::Enforce,
        &Charge { usage: Usage::new(100, 10), ..Charge::default() },
        Spent::Healthy,
    );
    metrics.charge(
        Api::Chat,
        "small",
        None,
        Mode::Enforce,
        &Charge { usage: Usage::new(20, 2), ..Charge::default() },
        Spent::Discarded,
    );
    let _open = counted_in(&metrics.open_streams);
    drop(counted_in(&metrics.open_streams));
    let expected = Totals {
        requests: 2,
        model_requests: 1,
        halted_requests: 1,
        warnings: 1,
        observed_halts: 1,
        recovered: 1,
        tokens: 132,
        loop_tokens: 22,
        open_streams: 1,
        ..Totals::default()
    };
    assert_eq!(metrics.totals(), expected);
}

#[test]
fn owners_past_the_bound_are_counted_together() {
    let metrics = Metrics::new();
    for team in 0..MAX_OWNERS + 10 {
        metrics.detection(&repeat(Rung::Halt, None), Some(&format!("team-{team}")), Mode::Enforce);
    }
    let text = metrics.render();
    assert_eq!(text.matches("loopfuse_owner_detections_total{").count(), MAX_OWNERS + 1);
    assert!(text.contains(r#"loopfuse_owner_detections_total{action="halt",mode="enforce",owner="other"} 10"#));
}
