//! Loading, routing and policy selection, from text to answers.
