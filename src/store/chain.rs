//! Chain states: what the proxy knew at a reply whose history the provider holds, by the provider's id.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conversation::{Fingerprint, Scope};
use crate::policy::ChainState;
use crate::telemetry::Timestamp;

/// The version of the stored form.
const VERSION: u32 = 2;

/// The memory for chain states.
pub const CHAIN_BYTES: usize = 64 << 20;

/// A provider's id within one credential's scope. The id is hashed, since a client chooses its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChainKey {
    pub scope: Scope,
    pub id: Fingerprint,
}

impl ChainKey {
    pub fn new(scope: Scope, id: &str) -> Self {
        Self { scope, id: Fingerprint::of(id) }
    }
}

/// A state, and what is needed to choose between two versions of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredChain {
    version: u32,
    pub state: ChainState,
    /// Later replies overwrite it, maybe on another replica.
    pub mutable: bool,
    pub at: Timestamp,
}

impl StoredChain {
    pub fn new(state: ChainState, mutable: bool, at: Timestamp) -> Self {
        Self { version: VERSION, state, mutable, at }
    }

    /// Roughly the bytes that it keeps in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.state.weight()
    }

    /// Reads the stored form, which is JSON. One of a later version is as good as unknown.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut stored: Value = serde_json::from_slice(bytes).ok()?;
        if stored["version"] == 1 {
            upgrade_v1(stored.get_mut("state")?)?;
            stored["version"] = VERSION.into();
        }
        serde_json::from_value(stored).ok().filter(|chain: &Self| chain.version == VERSION)
    }
}

/// Version 1 had the fields of the outline and the splices side by side, and a flag for each effect of a call.
fn upgrade_v1(state: &mut Value) -> Option<()> {
    let fields = state.as_object_mut()?;
    let mut take = |key: &str| fields.remove(key).unwrap_or_default();
    let (mut ladder, released_at, mut pending) = (take("ladder"), take("released_at"), take("pending"));
    if !released_at.is_null() {
        ladder.as_object_mut()?.insert("operator_release".to_owned(), json!({"step": released_at, "count": 1}));
    }
    if let Some(reply) = pending.get_mut("reply") {
        reply.get_mut("calls")?.as_array_mut()?.iter_mut().for_each(upgrade_call_v1);
        reply.pointer_mut("/written/0").into_iter().for_each(upgrade_call_v1);
    }
    *state = json!({
        "outline": {
            "steps": take("steps"), "position_v1": take("history"), "opening": take("opening"), "style": take("style"),
            "turn_began": take("turn_began"),
        },
        "splices": {"notice_at": take("notice_at"), "hint_refused": take("hint_refused")},
        "ladder": ladder, "timeline": take("trail"), "detectors": take("detectors"), "pending": pending,
    });
    Some(())
}

fn upgrade_call_v1(call: &mut Value) {
    if call["writes"] == true {
        call["effect"] = "writes".into();
    } else if call["only_prints"] == true {
        call["effect"] = "only_prints".into();
    } else if call["is_bare"] == true && call["kind"] == "other" {
        call["effect"] = "hands_over".into();
    }
}
