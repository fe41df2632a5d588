//! The replies that the proxy writes itself: errors, and final messages of plain text.

/// An error of the proxy's own, before it is put into an API's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault<'a> {
    /// The HTTP status.
    pub status: u16,
    /// A stable name for programs, such as `loop_detected`.
    pub code: &'a str,
    /// What happened, for people.
    pub message: &'a str,
}

/// What makes one synthetic reply differ from the next. The caller owns the clock and the randomness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Goes into the ids of the reply and its items.
    pub id: u64,
    /// When the reply was made.
    pub unix_seconds: u64,
}

/// The body of a reply that the proxy wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synthetic {
    /// The value of the `content-type` header.
    pub content_type: &'static str,
    /// The whole body.
    pub body: Vec<u8>,
}
