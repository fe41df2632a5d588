//! Everything that a policy can set, and the compiled form that requests are judged by.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::budget::{self, Budget, OwnerBudget, SessionBudget};
use super::period::Calendar;
use super::prices::{Price, Prices};
use super::review::ReviewerSettings;
use super::wording::Wording;
use crate::conversation::{
    CommandProfile, ConversationId, Knowledge, MessagePatterns, NoiseSettings, ResultPhrases, ToolProfile,
    can_name_a_tool,
};
use crate::detect;

/// The most replies that one rule may withhold from one request.
const MAX_ATTEMPTS: u32 = 10;
/// The longest name that can be a metric's label.
const MAX_OWNER_BYTES: usize = 96;

/// Whether verdicts are acted on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Warn, redirect and halt.
    #[default]
    Enforce,
    /// Reach, count and log the same verdicts, and change no byte.
    Observe,
}

impl Mode {
    /// The name used in config, metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Observe => "observe",
        }
    }
}

/// How a halt reaches the client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HaltForm {
    /// A final assistant message where text stops the client, and an error elsewhere.
    #[default]
    Auto,
    /// Always an error, so that the agent exits with a failure.
    Error,
}

/// When a loop is rewound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RewindFrom {
    /// With the first note, and again with the second.
    Warn,
    /// With the second note.
    Redirect,
    /// Never.
    Off,
}

impl RewindFrom {
    pub(super) fn holds_at(self, rung: detect::Rung) -> bool {
        self == Self::Warn || (self == Self::Redirect && rung >= detect::Rung::Redirect)
    }
}

/// The settings of one policy. The top level of the config file holds those of the default policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Whether loops are acted on, or only recorded.
    pub mode: Mode,
    /// The team or person that pays, as metrics and incidents name it.
    pub owner: Option<String>,
    /// The detectors of loops. Set a halting threshold to 0 to get only warnings from it.
    pub detectors: detect::Settings,
    /// Profiles of tools, by name or glob.
    pub tools: BTreeMap<String, ToolProfile>,
    /// Profiles of shell commands, by glob, whichever tool runs them.
    pub commands: BTreeMap<String, CommandProfile>,
    /// Further parts of results that are ignored when results are compared.
    pub noise: NoiseSettings,
    /// Further phrases by which a result says what happened.
    pub results: ResultPhrases,
    /// More patterns of user-role text that no human wrote.
    pub messages: MessagePatterns,
    /// A model that reads runs which look stuck. Turn it on with `use_caller`, or with `url` and `model`.
    pub reviewer: ReviewerSettings,
    /// What each rung does.
    pub ladder: LadderSettings,
    /// The text of notes, notices and halts.
    pub wording: Wording,
    /// Limits per conversation.
    pub budget: Budget,
    /// Limits per session, over all its sub-agents, compactions and restarts.
    pub session_budget: SessionBudget,
    /// Limits on all of one owner's traffic in each period.
    pub owner_budget: OwnerBudget,
    /// Prices by model name or glob, which win over the built-in ones.
    pub prices: BTreeMap<String, Price>,
    /// Blocks one call made several times in quick succession, whatever its results.
    pub burst: Burst,
    /// The guards that watch each reply as it is written.
    pub guards: detect::GuardSettings,
}

impl Settings {
    /// Whether any budget depends on the usage of replies.
    pub fn caps_usage(&self) -> bool {
        let (budget, session) = (&self.budget, &self.session_budget);
        budget.cost.or(session.cost).is_some()
            || budget.tokens.or(session.tokens).is_some()
            || self.owner_budget.is_set()
    }

    /// What is valid, but cannot do what it seems to.
    pub fn profile_warnings(&self) -> impl Iterator<Item = String> {
        self.tools.keys().filter(|pattern| !can_name_a_tool(pattern)).map(|pattern| {
            format!("tools.{pattern:?} cannot match any tool's name; a shell command goes under [commands.\"PATTERN\"]")
        })
    }

    /// Refuses values of the ladder, the budgets and the burst rule that cannot work.
    fn check(&self) -> Result<(), String> {
        budget::check("budget", self.budget.limits())?;
        budget::check("session_budget", self.session_budget.limits())?;
        budget::check("owner_budget", self.owner_budget.limits())?;
        let (ladder, burst) = (&self.ladder, &self.burst);
        let is_label = |name: &str| (1..=MAX_OWNER_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        let faults = [
            (!self.owner.as_deref().is_none_or(is_label), "owner: expected a name of 1 to 96 bytes, on one line"),
            (ladder.blocked_attempts > MAX_ATTEMPTS, "ladder.blocked_attempts: must be 10 at most"),
            (!(0.0..=2.0).contains(&ladder.temperature_step), "ladder.temperature_step: must be between 0 and 2"),
            (ladder.fallback_model.as_deref() == Some(""), "ladder.fallback_model: is empty; leave it out for none"),
            (
                ladder.fallback_steps > 0 && ladder.fallback_model.is_none(),
                "ladder.fallback_steps: needs ladder.fallback_model",
            ),
            (!(0.0..=1.0).contains(&ladder.control_share), "ladder.control_share: must be between 0 and 1"),
            (!(2..=64).contains(&burst.calls), "burst.calls: must be between 2 and 64"),
            (!(1..=MAX_ATTEMPTS).contains(&burst.halt_after), "burst.halt_after: must be between 1 and 10"),
        ];
        faults.iter().find(|(faulty, _)| *faulty).map_or_else(|| self.wording.validate(), |(_, why)| Err((*why).into()))
    }
}

/// What each rung of the ladder does.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LadderSettings {
    /// Add a line for the user to a warned reply, once per turn.
    #[default(true)]
    pub notice: bool,
    /// Withheld replies after which a redirected conversation is halted. With 0 nothing is withheld.
    #[default(3)]
    pub blocked_attempts: u32,
    /// Added to the temperature after each withheld reply, if the client sent one and reasoning is off.
    #[default(0.3)]
    pub temperature_step: f64,
    /// The model to ask after a reply is withheld.
    pub fallback_model: Option<String>,
    /// The further steps that the fallback model serves once it has broken a loop.
    pub fallback_steps: u32,
    /// The rung from which a loop's repeats are removed from what the model is sent.
    #[default(RewindFrom::Redirect)]
    pub rewind: RewindFrom,
    /// The control group: the share of conversations, from 0 to 1, that get only the halt.
    pub control_share: f64,
    /// How a halt reaches the client.
    pub halt_form: HaltForm,
    /// How often a new message may let a halted loop's call run again. As many further messages allow only other work.
    #[default(3)]
    pub max_releases: u32,
    /// A repeated turn that comes after this much silence is taken for a scheduled job, not a loop.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(20))]
    pub idle_gap: Duration,
    /// Add `wording.hint` to every system prompt.
    pub prevention_hint: bool,
}

/// The burst rule.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Burst {
    /// Turn the rule on.
    pub enabled: bool,
    /// Block a call that was made this often in the span `within`.
    #[default(3)]
    pub calls: u32,
    /// The span over which calls are counted.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(30))]
    pub within: Duration,
    /// Halt after this many blocks in one turn.
    #[default(3)]
    pub halt_after: u32,
}

/// Settings that were checked and compiled.
#[derive(Debug)]
pub struct Policy {
    /// The name in metrics and incidents.
    pub name: String,
    /// The name of every policy that matched. A stop on any of them holds.
    pub members: Vec<String>,
    /// What the policy was compiled from.
    pub settings: Settings,
    /// Tool profiles, masks and message patterns: the built-in ones and the policy's own.
    pub knowledge: Knowledge,
    pub prices: Prices,
    /// The periods in which owners' use is counted: that of its own `owner_budget`, and then other policies'.
    pub calendars: Vec<Calendar>,
}

impl Policy {
    /// Whether `conversation` is in the control group. Its id is a hash, so every replica draws the same lot.
    pub fn is_in_control_group(&self, conversation: ConversationId) -> bool {
        (conversation.0.0 as f64) < self.settings.ladder.control_share * 2_f64.powi(64)
    }

    /// The name of the policy for requests that match no other.
    pub const DEFAULT: &str = "default";

    /// Has this policy's traffic count towards owners' budgets that run by `others` too.
    pub fn count_in(&mut self, others: &[Calendar]) {
        for other in others {
            if self.calendars.iter().all(|own| own.period != other.period) {
                self.calendars.push(other.clone());
            }
        }
    }

    pub fn is_default(&self) -> bool {
        self.name == Self::DEFAULT
    }

    /// Compiles `settings`. An error begins with the key at fault.
    /// A noise pattern that one of the `others` has is not compiled again.
    pub fn new(name: &str, settings: Settings, others: &[&Self]) -> Result<Self, String> {
        settings.guards.check()?;
        settings.reviewer.check()?;
        settings.check()?;
        settings.detectors.check()?;
        let others: Vec<_> = others.iter().map(|other| &other.knowledge).collect();
        let knowledge =
            Knowledge::new(&settings.tools, &settings.noise, &settings.results, &settings.messages, &others)?
                .with_commands(&settings.commands)?;
        let of_owner = &settings.owner_budget;
        let calendar = of_owner.is_set().then(|| Calendar::new(of_owner.period, of_owner.time_zone.as_deref()));
        let calendars = calendar.into_iter().collect::<Result<_, _>>()?;
        let has_dollar_cap = settings.budget.cost.or(settings.session_budget.cost).or(of_owner.cost).is_some();
        let prices = Prices::new(&settings.prices, has_dollar_cap)?;
        Ok(Self { name: name.to_owned(), members: vec![name.to_owned()], settings, knowledge, prices, calendars })
    }
}
