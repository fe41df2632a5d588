use std::sync::Arc;

use super::{load, refusal};
use crate::config::{PolicyQuery, Snapshot, credential};
use crate::policy::{Mode, Policy};

/// The SHA-256 of `abc`.
const ABC: &str = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";

fn policy(snapshot: &Snapshot, route: &str, model: &str, headers: &[(&str, &str)]) -> Arc<Policy> {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let credential = credential(&headers, None);
    snapshot.policies.select(&PolicyQuery { route, model: Some(model), headers: &headers, credential })
}

#[test]
fn each_matcher_selects_its_policy() {
    let snapshot = load(&format!(
        "upstreams.lab = 'http://lab'
         routes = [{{ prefix = '/lab', upstream = 'lab' }}]
         policies = [
           {{ name = 'route', match.route = 'lab' }},
           {{ name = 'model', match.model = ['small-*', 'tiny-?'] }},
           {{ name = 'header', match.header = {{ X-Team = 'batch*', x-tier = '2' }} }},
           {{ name = 'agent', match.user_agent = 'codex*' }},
           {{ name = 'key', match.credential = '{ABC}' }},
         ]"
    ));
    let name = |route, model, headers| policy(&snapshot, route, model, headers).name.clone();

    assert_eq!(name("lab", "big", &[]), "route");
    assert_eq!(name("default", "tiny-1", &[]), "model");
    assert_eq!(name("default", "big", &[("x-team", "batch-7"), ("x-tier", "2")]), "header");
    assert_eq!(name("default", "big", &[("user-agent", "Codex/1")]), "agent");
    assert_eq!(name("default", "big", &[("authorization", "Bearer abc")]), "key");
    assert_eq!(name("default", "big", &[("x-team", "batch-7"), ("x-api-key", "abd")]), "default");
}

const LAYERED: &str = "
    budget = { steps = 10, tokens = 100 }
    policies = [
      { name = 'locked', match.model = 'locked', final = true },
      { name = 'all', mode = 'observe', budget.steps = 20 },
      { name = 'long', match.model = 'long', budget.steps = 30 },
    ]";

#[test]
fn matches_apply_in_order_key_by_key() {
    let long = policy(&load(LAYERED), "default", "long", &[]);
    assert_eq!(long.name, "long");
    assert_eq!(long.settings.mode, Mode::Observe);
    assert_eq!((long.settings.budget.steps, long.settings.budget.tokens), (Some(30), Some(100)));
}

#[test]
fn nothing_later_loosens_a_final_policy() {
    let locked = policy(&load(LAYERED), "default", "locked", &[]);
    assert_eq!(locked.name, "locked");
    assert_eq!((locked.settings.mode, locked.settings.budget.steps), (Mode::Enforce, Some(10)));
}

#[test]
fn a_combination_is_compiled_once() {
    let snapshot = load(LAYERED);
    assert!(Arc::ptr_eq(&policy(&snapshot, "default", "long", &[]), &policy(&snapshot, "default", "long", &[])));
}

#[test]
fn a_policy_that_cannot_work_is_refused_at_load() {
    let cases = [
        ("name = 'a'", "name: `a` is already a policy's name"),
        ("name = 'b+c'", "name: expected 1 to 64 letters, digits, dots, hyphens or underscores"),
        ("name = 'b'\nfinl = true", "finl: unknown key; did you mean `final`?"),
        ("name = 'b'\nbudget.step = 1", "budget.step: unknown key; did you mean `steps`?"),
        ("name = 'b'\ndetectors.repeat.warn = 1", "detectors.repeat.warn: must be 2 or more"),
        ("name = 'b'\nmatch.modle = 'm'", "match.modle: unknown key; did you mean `model`?"),
        ("name = 'b'\nmatch.route = 'lab'", "match.route: unknown route; expected one of `default`"),
        ("name = 'b'\nmatch.header.x-tier = 2", "match.header.x-tier: expected text in quotes, or a list of such"),
    ];
    for (keys, message) in cases {
        assert_eq!(
            refusal(&format!("[[policies]]\nname = 'a'\n[[policies]]\n{keys}")),
            format!("policies[1].{message}")
        );
    }
}

#[test]
fn of_policies_that_contradict_each_other_the_last_applies_alone() {
    let snapshot =
        load("policies = [{ name = 'a', detectors.repeat.warn = 7 }, { name = 'b', detectors.repeat.halt = 5 }]");
    let repeat = &snapshot.shown(&policy(&snapshot, "default", "m", &[]))["detectors"]["repeat"];
    assert_eq!((&repeat["warn"], &repeat["halt"]), (&3.into(), &5.into()));
}

#[test]
fn a_preset_lies_under_the_values_beside_it_and_over_those_above() {
    let snapshot = load(
        "preset = 'lenient'
         detectors.repeat.halt = 99
         policies = [{ name = 'a', preset = 'strict', detectors.repeat.warn = 2 }]",
    );
    let thresholds = |snapshot: &Snapshot, policy: &Policy| {
        let repeat = &snapshot.shown(policy)["detectors"]["repeat"];
        (repeat["warn"].as_u64().unwrap(), repeat["halt"].as_u64().unwrap())
    };
    let [lenient, strict] = ["lenient", "strict"].map(|name| {
        let preset = load(&format!("preset = '{name}'"));
        thresholds(&preset, preset.default_policy())
    });

    assert_eq!(thresholds(&snapshot, snapshot.default_policy()), (lenient.0, 99));
    assert_eq!(thresholds(&snapshot, &policy(&snapshot, "default", "m", &[])), (2, strict.1));
}

#[test]
fn the_owner_is_the_policys_then_the_headers_then_the_top_levels() {
    let snapshot = load(
        "owner = 'platform'
         clients.owner_header = 'X-Team'
         policies = [{ name = 'batch', match.model = 'batch', owner = 'data' }, { name = 'all', budget.steps = 9 }]",
    );
    let owner = |model, team: &str| {
        let headers = [(http::HeaderName::from_static("x-team"), team.parse().unwrap())].into_iter().collect();
        snapshot.owner(&policy(&snapshot, "default", model, &[]), &headers).unwrap().to_owned()
    };
    assert_eq!([owner("batch", "web"), owner("big", "web"), owner("big", "")], ["data", "web", "platform"]);
    assert!(refusal("owner = ''").contains("owner: expected a name"));
    assert!(refusal("clients.owner_header = 'x team'").contains("expected a header's name"));
}

#[test]
fn reviewers_key_is_not_inherited_by_a_policy_with_another_server() {
    let snapshot = load(
        "reviewer = { url = 'http://a/v1', model = 'm', api_key = 'for-a' }
         policies = [
           { name = 'same', match.model = 'same', reviewer.model = 'n' },
           { name = 'other', match.model = 'other', reviewer.url = 'http://b/v1' },
           { name = 'own', match.model = 'own', reviewer = { url = 'http://b/v1', api_key = 'for-b' } },
         ]",
    );
    let key =
        |model| policy(&snapshot, "", model, &[]).settings.reviewer.api_key.as_ref().map(|key| key.expose().to_owned());
    assert_eq!(["same", "other", "own"].map(key), [Some("for-a".to_owned()), None, Some("for-b".to_owned())]);
}
