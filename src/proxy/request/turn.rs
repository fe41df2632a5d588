//! Keeps a call waiting while those in flight may use up its budget.

use std::time::Duration;

use crate::engine::{Intent, Reservation, Who};
use crate::proxy::exchange::Exchange;
use crate::telemetry;

/// The pause before the engine is asked again, which doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LAST_PAUSE: Duration = Duration::from_millis(320);

/// Waits until the call of `who`, with `size` bytes of text, has its reservation, or the emergency stop comes on.
pub async fn reserve(exchange: &mut Exchange, who: &Who, size: usize) -> Reservation {
    let (policy, mut pause) = (exchange.policy(), FIRST_PAUSE);
    while !exchange.is_stopped() {
        let (engine, model) = (&exchange.shared().engine, exchange.model.as_deref().unwrap_or_default());
        let call = Intent { who, policy: &policy, model, size };
        if let Some(reserved) = engine.store.with_records(|loaded| engine.reserve(call, exchange.began, loaded)).await {
            return reserved;
        }
        tokio::time::sleep(pause).await;
        pause = LAST_PAUSE.min(2 * pause);
        engine.forget_unfetched(telemetry::now());
    }
    Reservation::default()
}
