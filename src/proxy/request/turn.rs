//! Keeps a call waiting while those in flight may use up its budget.

use std::time::Duration;

use crate::engine::{Intent, Missing, NotYet, Reservation, Who};
use crate::proxy::exchange::Exchange;
use crate::telemetry;

/// The pause before the engine is asked again, which doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LAST_PAUSE: Duration = Duration::from_millis(320);

/// Waits until the call of `who`, with `size` bytes of text, has its reservation, or the emergency stop comes on.
pub async fn reserve(exchange: &mut Exchange, who: &Who, size: usize) -> Reservation {
    let (policy, mut loaded, mut pause) = (exchange.policy(), Vec::new(), FIRST_PAUSE);
    while !exchange.is_stopped() {
        let (engine, model) = (&exchange.shared().engine, exchange.model.as_deref().unwrap_or_default());
        match engine.reserve(Intent { who, policy: &policy, model, size }, exchange.began, &loaded) {
            Ok(reservation) => return reservation,
            Err(NotYet::Missing(Missing(keys))) => {
                engine.store.load(&keys).await;
                loaded.extend(keys);
            }
            Err(NotYet::Busy) => {
                tokio::time::sleep(pause).await;
                pause = LAST_PAUSE.min(2 * pause);
                engine.forget_unfetched(telemetry::now());
            }
        }
    }
    Reservation::default()
}
