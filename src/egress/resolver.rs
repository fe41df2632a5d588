//! Looks up host names, with one look-up at a time for each name.
//!
//! The system's resolver blocks. On the runtime's few blocking threads, a slow name would hold up every other name and
//! every large request. Answers are not kept, so each new connection sees a change in DNS.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::watch;
use tower_service::Service;

/// The addresses, or why there are none.
type Addresses = Result<Vec<SocketAddr>, String>;
/// A look-up, which has its answer once it is over.
type LookUp = watch::Receiver<Option<Addresses>>;

/// A resolver whose clones share their look-ups.
#[derive(Clone)]
pub(super) struct Resolver {
    /// The latest look-up of each name. Only the config names hosts, so they are few.
    latest: Arc<Mutex<HashMap<Name, LookUp>>>,
    ask: Arc<dyn Fn(&str) -> Addresses + Send + Sync>,
}

impl Resolver {
    pub(super) fn of_system() -> Self {
        let ask = |name: &str| (name, 0).to_socket_addrs().map(Vec::from_iter).map_err(|error| error.to_string());
        Self { latest: Arc::default(), ask: Arc::new(ask) }
    }

    /// The look-up of `name` that is under way, or else a new one on a thread of its own.
    fn join_or_start(&self, name: Name) -> io::Result<LookUp> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = latest.get(&name).filter(|look_up| look_up.borrow().is_none()) {
            return Ok(running.clone());
        }
        let ((answer, look_up), ask, host) = (watch::channel(None), Arc::clone(&self.ask), name.clone());
        std::thread::Builder::new().name("dns".into()).spawn(move || answer.send_replace(Some(ask(host.as_str()))))?;
        latest.insert(name, look_up.clone());
        Ok(look_up)
    }
}

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let look_up = self.join_or_start(name);
        Box::pin(async move {
            let mut look_up = look_up?;
            let answer = look_up.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
            answer.unwrap_or(Ok(Vec::new())).map(Vec::into_iter).map_err(io::Error::other)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicU16, Ordering};

    use super::*;

    #[tokio::test]
    async fn slow_name_is_looked_up_once_for_all_who_wait_and_holds_up_no_other() {
        let (release, asked) = (Arc::new(Barrier::new(2)), AtomicU16::new(0));
        let released = Arc::clone(&release);
        // The port tells which look-up gave the answer.
        let ask = move |name: &str| {
            if name == "slow" {
                released.wait();
            }
            Ok(vec![([127, 0, 0, 1], asked.fetch_add(1, Ordering::Relaxed)).into()])
        };
        let mut resolver = Resolver { latest: Arc::default(), ask: Arc::new(ask) };
        let waiting: Vec<_> = (0..300).map(|_| resolver.call("slow".parse().unwrap())).collect();
        for port in [0, 1] {
            assert_eq!(resolver.call("fast".parse().unwrap()).await.unwrap().next().unwrap().port(), port);
        }
        release.wait();
        for answer in waiting {
            assert_eq!(answer.await.unwrap().next().unwrap().port(), 2);
        }
    }
}
