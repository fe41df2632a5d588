//! Fuzzes the parsers that loopfuse has of its own. `FUZZ_TARGET` names the target; `run` is the way to start it.

#![no_main]

mod framing;
mod hook;
mod logs;
mod mutate;
mod pages;
mod reply;
mod request;
mod seeds;
mod splicer;
mod usage;

// The pure layers, compiled in as they are, so that the library need not export them. The proxy uses the rest of them.
#[allow(dead_code, unused_imports)]
#[path = "../../../src/conversation/mod.rs"]
mod conversation;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/detect/mod.rs"]
mod detect;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/policy/mod.rs"]
mod policy;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/steer/mod.rs"]
mod steer;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/wire/mod.rs"]
mod wire;

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};

use policy::{Policy, Settings};
use wire::Api;

#[derive(Clone, Copy)]
enum Target {
    Framing,
    Splicer,
    Logs,
    Hook,
    Pages,
    Usage,
    Reader(Api),
}

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
    "framing" => Target::Framing,
    "splicer" => Target::Splicer,
    "logs" => Target::Logs,
    "hook" => Target::Hook,
    "pages" => Target::Pages,
    "usage" => Target::Usage,
    name => Target::Reader(Api::ALL.into_iter().find(|api| api.as_str() == name).expect("FUZZ_TARGET names no target")),
});

/// Every edit and the reviewer's digest are on, and the guards act early enough for a small input to reach them.
static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let mut settings = Settings::default();
    settings.ladder.prevention_hint = true;
    settings.ladder.fallback_model = Some("other".into());
    settings.reviewer.use_caller = true;
    settings.guards.runaway.min_chars = 200;
    settings.guards.flood.call_copies = 3;
    settings.guards.flood.batch_copies = 2;
    Arc::new(Policy::new("fuzz", settings, &[]).expect("the settings are in range"))
});

/// The bytes before the body of every input: one that selects a mode, one of switches, and two chunk sizes.
const HEADER: usize = 4;

struct Input<'a> {
    mode: u8,
    switches: u8,
    sizes: [usize; 2],
    body: &'a [u8],
}

impl<'a> Input<'a> {
    fn new(data: &'a [u8]) -> Option<Self> {
        let (&[mode, switches, first, second], body) = data.split_first_chunk::<HEADER>()?;
        Some(Self { mode, switches, sizes: [first, second].map(|size| usize::from(size) + 1), body })
    }

    fn is_on(&self, switch: u8) -> bool {
        self.switches >> switch & 1 == 1
    }

    /// The body as the network might divide it.
    fn chunks(&self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.body;
        let next = move |size: usize| rest.split_off(..size.min(rest.len())).filter(|chunk| !chunk.is_empty());
        self.sizes.into_iter().cycle().map_while(next)
    }
}

/// The opinion of a parser that is not ours.
fn is_json(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

fuzz_target!(init: seeds::write(*TARGET), |data: &[u8]| {
    let Some(input) = Input::new(data) else { return };
    match *TARGET {
        Target::Framing => framing::check(&input),
        Target::Splicer => splicer::check(&input),
        Target::Logs => logs::check(&input),
        Target::Hook => hook::check(&input),
        Target::Pages => pages::check(&input),
        Target::Usage => usage::check(&input),
        Target::Reader(api) if input.mode == request::MODE => request::check(api, &input),
        Target::Reader(api) => reply::check(api, &input),
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    match mutate::by_structure(&data[..size], seed).filter(|mutant| mutant.len() <= max_size) {
        Some(mutant) => {
            data[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});
