//! The values that labels take: fixed sets as enums, and a cap on the names that clients choose.

use std::sync::{PoisonError, RwLock};

use ahash::AHashSet;
use prometheus::core::{MetricVec, MetricVecBuilder};

/// The label of a name that is past the cap, too long or not printable.
pub(super) const OTHER: &str = "other";
/// The label of an absent API, model or tool.
pub(super) const NONE: &str = "none";
/// The longest name that becomes a label, in bytes.
const MAX_NAME_BYTES: usize = 96;
pub(super) const MODES: &[&str] = &["enforce", "observe"];

/// Makes a series at zero for each combination of the `labels`' values, since `increase()` cannot see a first value.
pub(super) fn declare(family: &MetricVec<impl MetricVecBuilder>, labels: &[&[&str]]) {
    let mut series = vec![Vec::new()];
    for values in labels {
        series =
            series.iter().flat_map(|start| values.iter().map(move |last| [start, &[*last][..]].concat())).collect();
    }
    for values in series {
        family.with_label_values(&values);
    }
}

/// Declares an enum whose variants are the values of one label.
macro_rules! label {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident => $value:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            /// Every value of the label, in the order of the variants.
            pub(super) const LABELS: &[&str] = &[$($value),+];

            /// The name used in metrics and logs.
            pub fn as_str(self) -> &'static str {
                Self::LABELS[self as usize]
            }
        }
    };
}

label! {
    /// How an exchange ended.
    Outcome {
        /// Relayed, with no intervention.
        Ok => "ok",
        /// The model got a note.
        Warned => "warned",
        /// The model got a firmer note, and its reply was held.
        Redirected => "redirected",
        /// Answered with a halt.
        Halted => "halted",
        /// A guard ended the reply.
        Cut => "cut",
        /// The upstream answered with an error status.
        UpstreamError => "upstream_error",
        /// The proxy had no route, or the upstream was unreachable, silent or broke off.
        ProxyError => "proxy_error",
        /// The client went away first.
        ClientLeft => "client_left",
        /// Refused or ended by the emergency stop.
        Stopped => "stopped",
    }
}

label! {
    /// How a loop ended.
    LoopEnd {
        /// The agent made progress again.
        Recovered => "recovered",
        /// The ladder reached its last rung.
        Halted => "halted",
    }
}

label! {
    /// Whether a loop's conversation was helped.
    RescueGroup {
        /// It got notes, the rewind and re-asks.
        Treated => "treated",
        /// It got nothing but the halt.
        Control => "control",
    }
}

label! {
    /// How far a loop has come.
    RescueStage {
        Began => "began",
        Recovered => "recovered",
        Halted => "halted",
    }
}

label! {
    /// What tokens were spent on.
    Spent {
        /// A reply outside any loop.
        Healthy => "healthy",
        /// A reply to a conversation that was in a loop.
        InLoop => "in_loop",
        /// A reply that was withheld, so that the model was asked again.
        Discarded => "discarded",
        /// A reply to a caller whose steps cannot be followed.
        Unseen => "unseen",
    }
}

label! {
    /// Why the model was asked again.
    Reask {
        /// The reply repeated the loop.
        Redirect => "redirect",
        /// The reply was empty.
        Vacuous => "vacuous",
        /// The provider refused the request with its notes.
        Refused => "refused",
    }
}

label! {
    /// What became of a review.
    ReviewResult {
        /// The reviewer found the run stuck.
        Stuck => "stuck",
        /// It did not.
        Healthy => "healthy",
        /// It did not answer in time.
        Timeout => "timeout",
        /// It could not be reached, or answered with an error.
        Failed => "failed",
        /// Its reply was not the JSON that was asked for.
        Nonsense => "nonsense",
        /// It was not asked, because of a cap.
        Capped => "capped",
        /// It has not passed its check.
        Untrusted => "untrusted",
    }
}

label! {
    /// What became of a webhook.
    Delivery {
        /// The receiver accepted it.
        Sent => "sent",
        /// Every attempt failed.
        Failed => "failed",
        /// The queue was full.
        Dropped => "dropped",
    }
}

label! {
    /// What became of a checkpoint.
    Write {
        /// It is on disk.
        Saved => "saved",
        /// It could not be written.
        Failed => "failed",
        /// The queue was full.
        Dropped => "dropped",
    }
}

/// The client-chosen names that have series of their own: the first `cap` to be admitted.
pub(super) struct LabelCap {
    admitted: RwLock<AHashSet<Box<str>>>,
    cap: usize,
}

impl LabelCap {
    pub(super) fn new(cap: usize) -> Self {
        Self { admitted: RwLock::default(), cap }
    }

    /// The label for `name`, which takes a free place if it is new.
    pub(super) fn admit<'a>(&self, name: &'a str) -> &'a str {
        let label = self.known(name);
        if label != OTHER || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) || self.is_full() {
            return label;
        }
        let mut admitted = self.admitted.write().unwrap_or_else(PoisonError::into_inner);
        if admitted.len() < self.cap {
            admitted.insert(name.into());
        }
        if admitted.contains(name) { name } else { OTHER }
    }

    /// The label for `name`, without giving it a place.
    pub(super) fn known<'a>(&self, name: &'a str) -> &'a str {
        if name.is_empty() {
            return NONE;
        }
        let admitted = self.admitted.read().unwrap_or_else(PoisonError::into_inner);
        if name.len() <= MAX_NAME_BYTES && admitted.contains(name) { name } else { OTHER }
    }

    fn is_full(&self) -> bool {
        self.admitted.read().unwrap_or_else(PoisonError::into_inner).len() >= self.cap
    }
}
