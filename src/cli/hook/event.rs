//! Serves one event: loads its run, puts it to the engine, and stores the run again.

use std::io::{self, Read as _};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue, Uri};

use super::transcript;
use crate::cli::{Failure, service};
use crate::config::{PolicyQuery, Snapshot, Source};
use crate::conversation::{Fingerprint, Moment};
use crate::engine::{Engine, HookedRun};
use crate::policy::Settings;
use crate::store::{self, Store, StoredRun};
use crate::telemetry::{self, Metrics};
use crate::wire::{Agent, Happening, HookAnswer, HookEvent};

/// In this, `loopfuse run` lists the agents that its proxy protects.
pub const PROXIED_VARIABLE: &str = "LOOPFUSE_RUN_PROTECTS";
/// The largest event that is read.
const MAX_EVENT_BYTES: u64 = 64 << 20;
/// Events of one run take turns. Runs share so many lock files.
const LOCKS: u64 = 64;
/// How long ago a turn may have begun, if the hook was not told of that.
const UNSEEN_TURN: Duration = Duration::from_mins(10);

/// Reads the event on standard input, and gives the answer.
pub fn serve(agent: Agent, config: Option<PathBuf>) -> Result<String, Failure> {
    let mut input = Vec::new();
    let read = io::stdin().take(MAX_EVENT_BYTES).read_to_end(&mut input);
    if read.map_err(|error| Failure::Io("cannot read the event", error))? as u64 == MAX_EVENT_BYTES {
        return Err(Failure::Usage("the event is larger than 64 MiB".into()));
    }
    let Some(event) = agent.read(&input).map_err(|why| Failure::Usage(why.into()))? else { return Ok(String::new()) };
    let snapshot = Source::new(config).load()?;
    Ok(event.written(service::block_on(answer(agent, &event, &snapshot))?))
}

async fn answer(agent: Agent, event: &HookEvent<'_>, snapshot: &Snapshot) -> Result<HookAnswer, Failure> {
    let (settings, metrics) = (&snapshot.settings, Metrics::new());
    let folder = settings.store.state_dir().ok_or(Failure::Usage("there is no state folder: set store.dir".into()))?;
    let id = Fingerprint::of(agent.name()).and(&*event.session).and(&*event.sub_agent);
    let turn = store::open_locked(&folder.join(format!("hook-locks/{}", id.0 % LOCKS)));
    let turn = turn.map_err(|error| Failure::Usage(format!("cannot write to {}: {error}", folder.display())))?;
    let store = Store::open_briefly(settings, &metrics).await?;
    let name = name_at_proxy(agent, event);
    store.load(&[store.tables.runs.key(id), store.proxied_key(&name)]).await;
    if store.tables.runs.missing(id).is_some() && !store.is_shared() {
        return Err(Failure::Usage(format!("cannot read the run's state in {}", folder.display())));
    }

    let (now, begins_turn) = (telemetry::now(), matches!(event.happening, Happening::Message(_)));
    let fresh = |turn_began| StoredRun { began: now, turn_began, ..StoredRun::default() };
    let mut stored = store.tables.runs.get(id).unwrap_or_else(|| fresh(now.before(UNSEEN_TURN)));
    let at = now.after(stored.at);
    let is_under_run = std::env::var(PROXIED_VARIABLE).is_ok_and(|all| all.split(',').any(|it| it == agent.name()));
    let is_proxied = is_under_run || store.is_proxied(&name, stored.turn_began);
    if is_proxied {
        stored = fresh(stored.turn_began);
    }
    if begins_turn {
        stored.turn_began = now;
    }
    // Whether a proxy serves a new turn shows only at its first request.
    let mut answer = HookAnswer::default();
    if !is_proxied || (begins_turn && !is_under_run) {
        let engine = Engine::new(settings, Arc::clone(&store), metrics);
        (stored, answer) = follow(&engine, agent, event, snapshot, stored, now).await;
    }
    store.tables.runs.replace(id, StoredRun { at, ..stored });
    if !store.save().await {
        answer.tell(&format!("The run is not protected: cannot write to {}.", folder.display()));
    }
    if let Some(why) = store.webhooks.on_halt.failure.get() {
        answer.tell(&format!("on_halt failed: {why}."));
    }
    drop(turn);
    store.close_briefly().await;
    Ok(answer)
}

/// Charges the run's new model calls, and then has the event judged.
async fn follow(
    engine: &Arc<Engine>,
    agent: Agent,
    event: &HookEvent<'_>,
    snapshot: &Snapshot,
    mut stored: StoredRun,
    now: Moment,
) -> (StoredRun, HookAnswer) {
    let bills = transcript::new_bills(agent, event, &mut stored, now);
    let logged_model = bills.as_ref().ok().and_then(|bills| Some(&*bills.last()?.model));
    if let Some(model) = [Some(&*event.model), logged_model].into_iter().flatten().find(|model| !model.is_empty()) {
        stored.model = telemetry::clip_name(model).to_owned();
    }
    let headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(agent.name()))]);
    let model = Some(&*stored.model).filter(|model| !model.is_empty());
    let policy =
        snapshot.policies.select(&PolicyQuery { route: "default", model, headers: &headers, credential: None });
    let Settings { budget, session_budget, owner_budget, .. } = &policy.settings;
    let has_budget = budget.needs_totals() || session_budget.is_set() || owner_budget.is_set();
    let mut run = HookedRun::new(engine, agent, event, policy, stored, now);
    run.keep_excerpts(snapshot.settings.incidents.excerpts);
    let of_prices = engine.store.with_records(|loaded| run.charge(bills.as_deref().unwrap_or_default(), loaded)).await;
    let mut answer = engine.store.with_records(|loaded| run.follow(&event.happening, loaded)).await;
    of_prices.inspect(|text| answer.tell(text));
    if let (Err(error), Happening::End(_), true) = (bills, &event.happening, has_budget) {
        answer.tell(&format!("This turn was not charged: cannot read the agent's transcript: {error}."));
    }
    (run.into_stored(), answer)
}

/// What a proxy would know the agent by. Gemini CLI sends it no session, so there it is the host in the base URL.
fn name_at_proxy(agent: Agent, event: &HookEvent<'_>) -> String {
    if agent != Agent::GeminiCli {
        return event.session.to_string();
    }
    let url = std::env::var("GOOGLE_GEMINI_BASE_URL").ok().and_then(|url| url.parse::<Uri>().ok());
    url.and_then(|url| Some(url.authority()?.to_string())).unwrap_or_default()
}
