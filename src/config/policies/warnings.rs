//! Finds policies that are valid one by one, and do something unexpected to a request that matches several.

use super::{CompiledRule, Conditions, Policies, compile};
use crate::config::values::{AnyOf, Glob};
use crate::policy::Mode;

/// The most pairs that are compiled in search of contradictions.
const MAX_PAIRS: usize = 5000;

impl Policies {
    pub(in crate::config) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, later) in self.entries.iter().enumerate() {
            let undone = self.before(index).filter(|earlier| later.turns_off_enforcement_of(earlier));
            let names: Vec<_> = undone.map(|earlier| format!("`{}`", earlier.alone.name)).collect();
            if !names.is_empty() {
                warnings.push(format!(
                    "policy `{}` turns off the enforcement of {} for requests that match both. To keep it, set \
                     `final = true` on the earlier policy; if this is meant, put `{0}` first",
                    later.alone.name,
                    names.join(", "),
                ));
            }
        }
        let mut pairs = (self.entries.iter().enumerate())
            .flat_map(|(index, later)| self.before(index).map(move |earlier| (earlier, later)));
        warnings
            .extend(pairs.by_ref().take(MAX_PAIRS).filter_map(|(earlier, later)| self.contradiction(earlier, later)));
        if pairs.next().is_some() {
            warnings.push(format!("only the first {MAX_PAIRS} pairs of policies were checked for contradictions"));
        }
        warnings
    }

    /// A policy that observes every request, where the top level enforces and no later policy brings that back.
    pub(super) fn ends_all_enforcement(&self) -> Option<String> {
        let observes = |entry: &&CompiledRule| entry.alone.settings.mode == Mode::Observe;
        let from_last = self.entries.iter().rev().filter(|entry| entry.overrides.contains_key("mode"));
        let last = from_last.take_while(observes).find(|entry| entry.conditions.is_empty())?;
        (self.default.settings.mode == Mode::Enforce).then(|| {
            format!(
                "policy `{}` has no `match`, so its `mode = \"observe\"` turns off enforcement for every request that \
 reaches it. Give it a `match`, or set `mode` at the top level",
                last.alone.name
            )
        })
    }

    /// The policies that may apply to a request before the one at `index` does.
    fn before(&self, index: usize) -> impl Iterator<Item = &CompiledRule> {
        let later = &self.entries[index].conditions;
        self.entries[..index].iter().filter(|earlier| !earlier.is_final && earlier.conditions.may_overlap(later))
    }

    fn contradiction(&self, earlier: &CompiledRule, later: &CompiledRule) -> Option<String> {
        let (first, second) = (&earlier.alone.name, &later.alone.name);
        let trees = [&self.base, &earlier.overrides, &later.overrides];
        let problem = compile(second, trees, Some(&self.default), &self.entries).err()?;
        Some(format!(
            "policies `{first}` and `{second}` contradict each other ({problem}), so `{second}` applies alone to \
             requests that match both"
        ))
    }
}

impl CompiledRule {
    fn turns_off_enforcement_of(&self, earlier: &Self) -> bool {
        let observes = self.overrides.contains_key("mode") && self.alone.settings.mode == Mode::Observe;
        // A policy that only names an owner enforces nothing of its own.
        let has_rules = earlier.overrides.keys().any(|key| key != "owner");
        observes && has_rules && earlier.alone.settings.mode == Mode::Enforce
    }
}

impl Conditions {
    fn is_empty(&self) -> bool {
        let Self { route, model, header, user_agent, credential } = self;
        route.is_none() && model.is_none() && header.is_empty() && user_agent.is_none() && credential.is_none()
    }

    /// False only where no request can meet both, given one value for each header.
    fn may_overlap(&self, other: &Self) -> bool {
        let headers_overlap = self.header.iter().all(|(name, ours)| {
            let theirs = other.header.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name));
            AnyOf::may_overlap(Some(ours), theirs.map(|(_, globs)| globs), Glob::may_overlap)
        });
        headers_overlap
            && AnyOf::may_overlap(self.route.as_ref(), other.route.as_ref(), PartialEq::eq)
            && AnyOf::may_overlap(self.credential.as_ref(), other.credential.as_ref(), PartialEq::eq)
            && AnyOf::may_overlap(self.model.as_ref(), other.model.as_ref(), Glob::may_overlap)
            && AnyOf::may_overlap(self.user_agent.as_ref(), other.user_agent.as_ref(), Glob::may_overlap)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Snapshot;

    fn warnings(earlier: &str, later: &str) -> Vec<String> {
        let toml = format!("policies = [{{ name = 'first', {earlier} }}, {{ name = 'second', {later} }}]");
        Snapshot::from_toml(&toml).unwrap().warnings()
    }

    #[test]
    fn a_later_policy_that_observes_is_named_only_if_a_request_can_match_both() {
        let cases = [
            ("match.model = 'gpt-*'", "match.header.x-team = 'a'", 1),
            ("match.model = 'gpt-*'", "match.model = '*-mini'", 1),
            ("match.model = 'gpt-*'", "match.model = 'GPT-5'", 1),
            ("match.model = 'gpt-*'", "match.model = 'claude-*'", 0),
            ("match.model = '*-max'", "match.model = '*-mini'", 0),
            ("match.header.X-Team = 'b'", "match.header.x-team = 'a'", 0),
            ("final = true", "match.model = 'any'", 0),
        ];
        for (earlier, later, count) in cases {
            let found = warnings(&format!("{earlier}, budget.steps = 9"), &format!("{later}, mode = 'observe'"));
            assert_eq!(found.len(), count, "{earlier} and {later}");
            assert!(found.iter().all(|text| text.starts_with("policy `second` turns off the enforcement of `first`")));
        }
        assert_eq!(warnings("mode = 'observe'", "mode = 'enforce'"), [""; 0]);
    }

    #[test]
    fn a_policy_that_observes_everything_is_named_wherever_it_stands() {
        for (earlier, later) in
            [("mode = 'observe'", "match.model = 'a'"), ("mode = 'observe'", "match.model = 'a', mode = 'observe'")]
        {
            let found = warnings(earlier, later);
            assert!(matches!(&found[..], [only] if only.starts_with("policy `first` has no `match`")), "{found:?}");
        }
    }

    #[test]
    fn a_contradiction_names_both_policies_and_the_key() {
        let found = warnings("detectors.repeat = { warn = 10, halt = 14 }", "detectors.repeat.halt = 6");
        let [only] = &found[..] else { panic!("{found:?}") };
        assert!(only.starts_with("policies `first` and `second` contradict each other (detectors.repeat"), "{only}");
    }
}
