//! Files, environment and flags into one validated, immutable snapshot.
