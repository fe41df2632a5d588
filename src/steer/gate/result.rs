//! What became of a reply in the gate.

use bytes::Bytes;

use crate::detect::Finding;
use crate::wire::ModelReply;

/// What became of a reply.
#[derive(Debug, Default)]
pub struct GateResult {
    /// What the client is still owed: the whole reply if it was held.
    pub rest: Bytes,
    /// Some bytes have left already.
    pub delivered: bool,
    pub change: Alteration,
    pub reading: ReplyRead,
    /// What the runaway and flood guards found, whether or not they could act.
    pub findings: Vec<Finding>,
}

/// How all the output differs from the input, from the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alteration {
    #[default]
    None,
    /// It has a notice.
    Revised,
    /// A guard took something away.
    Cut,
}

/// What the reply said, as the client gets it but without notices.
#[derive(Debug, Default)]
pub struct ReplyRead {
    /// `None` if it could not be read.
    pub reply: Option<ModelReply>,
    pub conclusion: Conclusion,
    /// The output has a last event, be it an error, so nothing may be added.
    pub ended: bool,
    /// Reading it panicked, and from there on it was relayed.
    pub panicked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conclusion {
    /// It broke off, or ended in an error.
    #[default]
    Unfinished,
    Complete,
    /// It is complete and says nothing.
    Vacuous,
}

impl GateResult {
    pub fn is_untouched(&self) -> bool {
        self.change == Alteration::None
    }

    pub fn is_cut(&self) -> bool {
        self.change == Alteration::Cut
    }

    pub fn is_complete(&self) -> bool {
        self.reading.conclusion != Conclusion::Unfinished
    }

    /// Whether the model said nothing. What a guard has cut may have been much.
    pub fn is_vacuous(&self) -> bool {
        self.reading.conclusion == Conclusion::Vacuous && !self.is_cut()
    }
}
